"""The journal of an agent's ticket. It says which conversation to resume, and has notes to rebuild a lost one.

Each entry is a JSON object of one of these kinds:

- `{"session", "ticket"}`: a new conversation began for that ticket. With no session, the last one is of no more use.
- `{"spent"}`: so much of the ticket's cost came before this conversation.
- `{"note"}`: something happened that a recap should mention.
- `{"context", "model"}`: the model did something, and its conversation was then so many tokens.
- `{"limited"}`: a turn ended at a rate limit.
- `{"settled"}`: the agent exited cleanly, so its own history has all that came before this entry. In format 0001
  this also has the conversation's `cost`, and there is no `spent`.
"""

from typing import Any

from executors.agents import prompts
from executors.protocol import Turn
from schemas.actions import Actions
from schemas.text.cutting import beginning
from schemas.values import JsonObject

_LONGEST_NOTE = 30_000


class Memory:
    def __init__(self, turn: Turn) -> None:
        self._turn = turn
        self._unsaved: list[JsonObject] = []
        self._notes: list[str] = []
        self._notes_known: int | None = None
        """How many of the notes the conversation is sure to have. It is None if it may lack even the ticket."""
        self.session: str | None = None
        self.context, self.model = 0, ""
        self.limited = 0
        """How many turns in a row have ended at a rate limit."""
        self._spent_before = 0.0
        for entry in turn.journal:
            self._read(entry)
        about_money = [entry for entry in turn.journal if {"session", "spent", "cost"} & entry.keys()]
        if about_money and "cost" in about_money[-1]:
            # Format 0001 charged some conversations more than they cost. The excess is set apart, as if it came before.
            self._add(spent=turn.cost_so_far - about_money[-1]["cost"])

    def _read(self, entry: JsonObject) -> None:
        if "note" in entry:
            self._notes.append(entry["note"])
        elif "session" in entry:
            # A fork has its original's journal, and must not write in its conversation.
            self.session = entry["session"] if entry["ticket"] == self._turn.ticket.id else None
            self._notes_known, self.context = None, 0
        elif "spent" in entry:
            self._spent_before = entry["spent"]
        elif "context" in entry:
            self.context, self.model, self.limited = entry["context"], entry["model"], 0
        elif "limited" in entry:
            self.limited += 1
        elif "settled" in entry:
            self._notes_known = len(self._notes)

    def charged(self) -> float:
        """Return how much the ticket has been charged for the conversation, by the start of this turn."""
        return self._turn.cost_so_far - self._spent_before

    def _add(self, **entry: object) -> None:
        self._unsaved.append(entry)
        self._read(entry)

    def note(self, text: str) -> None:
        self._add(note=beginning(text, _LONGEST_NOTE))

    def record_session(self, session: str, spent: float) -> None:
        self._add(session=session, ticket=self._turn.ticket.id)
        self._add(spent=spent)

    def forget_session(self) -> None:
        self._add(session=None, ticket=self._turn.ticket.id)

    def record_progress(self, context: int, model: str) -> None:
        self._add(context=context, model=model)

    def record_limit(self) -> None:
        self._add(limited=True)

    def record_clean_exit(self) -> None:
        self._add(settled=True)

    def catch_up_prompt(self, instructions: str) -> str:
        """Return what the conversation may be missing: the opening prompt, a recap of notes, both or neither."""
        opening = prompts.opening(self._turn, instructions) if self._notes_known is None else ""
        return prompts.join([opening, prompts.recap(self._notes[self._notes_known :])])

    async def save(self, actions: Actions) -> None:
        entries, self._unsaved = self._unsaved, []
        await self._turn.checkpoint(append=entries, actions=actions)


def session_in(journal: list[Any], ticket: int) -> str | None:
    """Return the id of the ticket's latest conversation."""
    last = next((entry for entry in reversed(journal) if isinstance(entry, dict) and "session" in entry), None)
    return last["session"] if last and last["ticket"] == ticket else None
