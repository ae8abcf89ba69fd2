"""Gathers a turn's transcript, within the same cap as its output, until it is stored."""

from collections import deque

from orchestrator.lifecycle.masking import mask_text
from orchestrator.project import Project
from orchestrator.runner.output import CAP, TAIL
from orchestrator.runner.writer import TurnWriter
from schemas.errors import BideError
from schemas.text import middle_cut, repaired
from schemas.transcripts import Entry, EntryType

_LONGEST_ENTRY = 8000
_ENTRY_COST = 100
"""Each entry counts as this many characters against the cap, in addition to its text."""
_POSITIONS_IN_A_TURN = 100_000
"""The cap keeps a turn from having this many entries."""


class TurnTranscript:
    def __init__(self, project: Project, writer: TurnWriter) -> None:
        self._project, self._writer = project, writer
        self._unstored: list[Entry] = []
        self._room, self._position = CAP, writer.number * _POSITIONS_IN_A_TURN
        self._latest: deque[Entry] = deque()
        """The last of the entries that came after the cap was reached."""
        self._left_out = 0

    def add(self, type: EntryType, text: str, call: str | None = None, failed: bool = False) -> None:
        ticket = self._writer.ticket
        entry = Entry(
            ticket=ticket.id,
            position=0,
            turn=self._writer.number,
            at=self._project.clock(),
            type=type,
            text=repaired(middle_cut(mask_text(text, ticket.secrets), _LONGEST_ENTRY)),
            call=call and repaired(call)[:200],
            failed=failed,
        )
        if self._room > 0:
            self._room -= len(entry.text) + _ENTRY_COST
            self._keep(entry)
            return
        self._latest.append(entry)
        while sum(len(kept.text) + _ENTRY_COST for kept in self._latest) > TAIL:
            self._latest.popleft()
            self._left_out += 1

    def _keep(self, entry: Entry) -> None:
        self._position += 1
        self._unstored.append(entry.model_copy(update={"position": self._position}))

    def close(self) -> None:
        """Call this once the turn can add no more."""
        if self._left_out:
            gap = {"type": "text", "text": f"[{self._left_out:,} entries are left out]", "call": None, "failed": False}
            self._keep(self._latest[0].model_copy(update=gap))
        while self._latest:
            self._keep(self._latest.popleft())

    async def flush(self) -> None:
        entries, self._unstored = self._unstored, []
        if entries:
            try:
                await self._project.store.transcripts.add(entries)
            except BideError:
                self._unstored[:0] = entries
                raise
