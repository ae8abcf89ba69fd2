"""A running turn's link to the store. Every write carries the turn's number, so a turn that is over changes nothing."""

import time
from collections.abc import Awaitable, Callable
from typing import NoReturn, TypeVar

import anyio

from orchestrator.lifecycle.commands import Checkpoint, CutShort, Progress, RequestAction, SetWorktree
from orchestrator.lifecycle.draft import Change, Stale
from orchestrator.lifecycle.state import TicketState
from orchestrator.runner.output import NO_OUTPUT, OutputBuffer
from orchestrator.store.listeners import Alarm
from orchestrator.store.store import Store
from schemas.errors import BideError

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
