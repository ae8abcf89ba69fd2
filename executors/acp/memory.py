"""The journal of an agent's ticket. It says which conversation to resume, and has notes to rebuild a lost one.

Each entry is a JSON object of one of three kinds:

- `{"session", "ticket"}`: a new conversation began for that ticket.
- `{"note"}`: something happened that a recap should mention.
- `{"settled", "cost"}`: the agent exited cleanly, so its own history has all that came before this entry.
"""

from executors.agents import prompts
from executors.protocol import Turn
from schemas.actions import Actions
from schemas.values import JsonObject


class Memory:
    def __init__(self, turn: Turn) -> None:
        self._turn = turn
        self._unsaved: list[JsonObject] = []
        self._notes: list[str] = []
        self._notes_known: int | None = None
        """How many of the notes the conversation is sure to have. It is None if it may lack even the ticket."""
        self.session: str | None = None
        self.cost = 0.0
        for entry in turn.journal:
            self._read(entry)

    def _read(self, entry: JsonObject) -> None:
        if "note" in entry:
            self._notes.append(entry["note"])
        elif "session" in entry:
            # A fork has its original's journal, and must not write in its conversation.
            self.session = entry["session"] if entry["ticket"] == self._turn.ticket.id else None
            self._notes_known, self.cost = None, 0
        elif "settled" in entry:
            self._notes_known, self.cost = len(self._notes), entry["cost"]

    def _add(self, **entry: object) -> None:
        self._unsaved.append(entry)
        self._read(entry)

    def note(self, text: str) -> None:
        self._add(note=text)

    def record_session(self, session: str) -> None:
        self._add(session=session, ticket=self._turn.ticket.id)

    def record_clean_exit(self, cost: float) -> None:
        self._add(settled=True, cost=cost)

    def catch_up_prompt(self, instructions: str) -> str:
        """Return what the conversation may be missing: the opening prompt, a recap of notes, both or neither."""
        opening = prompts.opening(self._turn, instructions) if self._notes_known is None else ""
        return prompts.join([opening, prompts.recap(self._notes[self._notes_known :])])

    async def save(self, actions: Actions) -> None:
        entries, self._unsaved = self._unsaved, []
        await self._turn.checkpoint(append=entries, actions=actions)
