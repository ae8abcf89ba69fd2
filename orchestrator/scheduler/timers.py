"""Judges the signals that wait for a verdict, and fires the timers that are due."""

import anyio
from anyio.abc import TaskGroup

from orchestrator.lifecycle.commands import ApplyVerdict, FireTimers
from orchestrator.lifecycle.draft import Change, Stale
from orchestrator.lifecycle.phases import due_at, needs_verdict
from orchestrator.lifecycle.state import TicketState
from orchestrator.project import Project
from orchestrator.store.listeners import Alarm
from schemas.errors import BideError

_AT_A_TIME = 256


class Timers:
    def __init__(self, project: Project, tasks: TaskGroup) -> None:
        self.alarm = Alarm()
        self._project, self._tasks = project, tasks
        self._in_hand: set[int] = set()

    def see(self, change: Change) -> None:
        """A signal committed by this process is judged at once, with no trip to the database."""
        if change.is_superseded or due_at(ticket := change.ticket) is None:
            return
        if needs_verdict(ticket) and len(self._in_hand) < _AT_A_TIME:
            self._in_hand.add(ticket.id)
            self._tasks.start_soon(self._settle, ticket)
        else:
            self.alarm.ring()

    async def run_once(self) -> float | None:
        """Returns the seconds until the next timer."""
        timers = await self._project.store.queue.timers(_AT_A_TIME)
        now = self._project.clock().timestamp()
        due = [ticket for ticket, at in timers if at <= now and ticket not in self._in_hand]
        tickets = await self._project.store.reads.some(due)
        async with anyio.create_task_group() as tasks:
            for ticket in tickets:
                self._in_hand.add(ticket.id)
                tasks.start_soon(self._settle, ticket)
        if timers and timers[0][1] <= now:
            return 0 if due else 0.05
        return timers[0][1] - now if timers else None

    async def _settle(self, ticket: TicketState) -> None:
        store, number = self._project.store, ticket.id
        try:
            while command := await self._next(ticket):
                try:
                    ticket = (await store.apply(number, command)).ticket
                except Stale:
                    ticket = await store.reads.ticket(number)
        except BideError:
            # The store is failing, which the other jobs report. The ticket stays due.
            await anyio.sleep(1)
        finally:
            self._in_hand.discard(number)

    async def _next(self, ticket: TicketState) -> ApplyVerdict | FireTimers | None:
        judge, now = self._project.policy.judge, self._project.clock()
        if ticket.pending.signal and needs_verdict(ticket):
            return ApplyVerdict(ticket.revision, ticket.pending.signal, await judge(ticket.pending.signal))
        if (due := due_at(ticket)) is None or due > now:
            return None
        late = [wait for wait in ticket.pending.waits if wait.attention.deadline and wait.attention.deadline <= now]
        return FireTimers(ticket.revision, {wait.attention.number: await judge(wait.signal) for wait in late})
