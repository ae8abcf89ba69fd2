"""A running turn's link to the store. Every write carries the turn's number, so a turn that is over changes nothing."""

import time
from collections import deque
from collections.abc import Awaitable, Callable
from typing import NoReturn, TypeVar

import anyio

from orchestrator.lifecycle.commands import Checkpoint, CutShort, Progress, RequestAction, SetWorktree
from orchestrator.lifecycle.draft import Change, Stale
from orchestrator.lifecycle.masking import for_people
from orchestrator.lifecycle.state import TicketState
from orchestrator.project import Project
from orchestrator.store.store import Store
from orchestrator.store.writing.listeners import Alarm
from orchestrator.turn.place.output import CAP, NO_OUTPUT, REACHED_THE_CAP, TAIL, OutputBuffer
from schemas.errors import BideError
from schemas.events import Entry, EntryType
from schemas.text.cutting import middle_cut, repaired

T = TypeVar("T")
_TAKEN_AWAY = CutShort("interrupted", "the turn was taken from this scheduler")


class TurnWriter:
    def __init__(self, store: Store, ticket: TicketState) -> None:
        assert ticket.run.turn is not None
        self.ticket = ticket
        """The ticket as this turn last saw it."""
        self.number = ticket.run.turn.number
        self.output = OutputBuffer()
        self.scope = anyio.CancelScope()
        """The turn's work runs inside this scope, so cancelling it stops the turn."""
        self.cut_short: CutShort | None = None
        """The first reason that was given for stopping the turn."""
        self.has_launched = False
        """Whether the executor has shown any sign that it is running."""
        self._store = store
        self._sleepers: list[Alarm] = []

    def see(self, ticket: TicketState) -> None:
        """Take note of a change to the ticket, whoever made it, and stop the turn if it is no longer live."""
        if ticket.revision > self.ticket.revision:
            self.ticket = ticket
            for alarm in self._sleepers:
                alarm.ring()
        if not self.ticket.is_live(self.number):
            self.cut(_TAKEN_AWAY)

    async def wait_while(self, condition: Callable[[TicketState], bool]) -> None:
        alarm = Alarm()
        self._sleepers.append(alarm)
        try:
            while condition(self.ticket):
                await alarm.sleep()
        finally:
            self._sleepers.remove(alarm)

    def cut(self, reason: CutShort) -> None:
        """Stop the turn from outside it."""
        self.cut_short = self.cut_short or reason
        self.scope.cancel()

    async def stop(self, reason: CutShort) -> NoReturn:
        """Stop the turn from inside it. This never returns, even to an executor that shields itself."""
        self.cut(reason)
        while True:
            await anyio.sleep_forever()

    async def stop_if(self, reason: CutShort | None) -> None:
        if reason:
            await self.stop(reason)

    def heard_from_the_executor(self) -> None:
        self.has_launched, self.output.heard_at = True, time.monotonic()

    async def flush(self) -> None:
        """Store what the turn has printed and used so far."""
        output = self.output.take()
        if output is NO_OUTPUT and not (self.has_launched and self.ticket.delivery()):
            return
        try:
            await self._store.apply(self.ticket.id, Progress(self.number, output, self.has_launched))
        except BideError:
            self.output.put_back(output)
            raise

    async def write(self, command: SetWorktree | Checkpoint | RequestAction) -> Change:
        """Apply the command. This returns only if the turn is still live."""
        self.output.heard_at = time.monotonic()

        async def apply() -> Change:
            try:
                return await self._store.apply(self.ticket.id, command)
            except BideError:
                if not isinstance(command, SetWorktree):
                    self.output.put_back(command.output)
                raise

        change = await self.from_the_store(apply())
        self.see(change.ticket)
        if not change.ticket.is_live(self.number):
            await self.stop(_TAKEN_AWAY)
        await anyio.lowlevel.checkpoint_if_cancelled()
        return change

    async def from_the_store(self, request: Awaitable[T]) -> T:
        """Await a request to the store. If the turn is stale or the store is failing, stop the turn."""
        try:
            return await request
        except Stale:
            await self.stop(_TAKEN_AWAY)
        except BideError as error:
            if error.code != "store_error":
                raise
            await self.stop(CutShort("interrupted", error.message))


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
            text=repaired(middle_cut(for_people(text, ticket.secrets), _LONGEST_ENTRY)),
            call=call and repaired(call)[:200],
            failed=failed,
        )
        if self._room > 0:
            self._room -= len(entry.text) + _ENTRY_COST
            self._keep(entry)
            if self._room <= 0:
                self._remark(entry, REACHED_THE_CAP)
            return
        self._latest.append(entry)
        while sum(len(kept.text) + _ENTRY_COST for kept in self._latest) > TAIL:
            self._latest.popleft()
            self._left_out += 1

    def _keep(self, entry: Entry) -> None:
        self._position += 1
        self._unstored.append(entry.model_copy(update={"position": self._position}))

    def _remark(self, beside: Entry, text: str) -> None:
        self._keep(beside.model_copy(update={"type": "text", "text": text, "call": None, "failed": False}))

    def close(self) -> None:
        """Call this once the turn can add no more."""
        if self._left_out:
            self._remark(self._latest[0], f"[{self._left_out:,} entries are left out]")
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
