"""The journal of an agent's ticket: which conversation is its own, and notes from which to rebuild a lost one.

An entry is `{"session", "ticket"}`, `{"note"}`, or `{"settled", "cost"}`, which says that the agent left in good
order, and so has all that came before in its own history.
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
        self._known: int | None = None
        """How many of the notes the conversation is sure to have. None if not even the ticket."""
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
            self._known, self.cost = None, 0
        elif "settled" in entry:
            self._known, self.cost = len(self._notes), entry["cost"]

    def _add(self, **entry: object) -> None:
        self._unsaved.append(entry)
        self._read(entry)

    def note(self, text: str) -> None:
        self._add(note=text)

    def begin(self, session: str) -> None:
        self._add(session=session, ticket=self._turn.ticket.id)

    def settle(self, cost: float) -> None:
        self._add(settled=True, cost=cost)

    def missed(self, instructions: str) -> str:
        """What the conversation does not have, or may not."""
        opening = prompts.opening(self._turn, instructions) if self._known is None else ""
        return prompts.join([opening, prompts.recap(self._notes[self._known :])])

    async def save(self, actions: Actions) -> None:
        entries, self._unsaved = self._unsaved, []
        await self._turn.checkpoint(append=entries, actions=actions)
