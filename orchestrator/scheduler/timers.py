"""Judges the signals that wait for a verdict, and fires the timers that are due."""

import asyncio
from collections.abc import Sequence

import anyio
from anyio.abc import TaskGroup

from orchestrator.lifecycle.commands import ApplyVerdict, FireTimers
from orchestrator.lifecycle.draft import Change, Stale
from orchestrator.lifecycle.phases import due_at, needs_verdict
from orchestrator.lifecycle.state import TicketState
from orchestrator.project import Project
from orchestrator.store.writing.listeners import Alarm
from orchestrator.store.writing.writer import Request
from schemas.errors import BideError

_AT_A_TIME = 256
_MOST_PATHS_IN_A_COMMIT = 50
"""Work that changes more files takes too long to judge while the database is locked."""


class Timers:
    def __init__(self, project: Project, tasks: TaskGroup) -> None:
        self.alarm = Alarm()
        self._project, self._tasks = project, tasks
        self._in_progress: set[int] = set()

    def verdicts_for(self, changes: Sequence[Change | None]) -> list[Request]:
        """Judge the signals that a commit is about to store, so that it stores their verdicts too."""
        latest = [change.ticket for change in changes if change and not change.is_superseded]
        unjudged = [ticket for ticket in latest if needs_verdict(ticket)][:_AT_A_TIME]
        judge = self._project.policy.judge_of_the_moment() if unjudged else None
        requests = []
        for ticket in unjudged:
            signal = ticket.pending.signal
            if judge and signal and len(signal.paths) <= _MOST_PATHS_IN_A_COMMIT:
                requests.append(Request.to_apply(ticket.id, ApplyVerdict(ticket.revision, signal, judge(signal))))
                # If that fails, the signal stays, and is judged like any other.
                requests[-1].future.add_done_callback(asyncio.Future.exception)
        return requests

    def see(self, change: Change) -> None:
        """Start judging a signal that this process has just committed, without a read. For a timer, wake this job."""
        ticket = change.ticket
        if change.is_superseded or due_at(ticket) is None:
            return
        if needs_verdict(ticket) and len(self._in_progress) < _AT_A_TIME:
            self._in_progress.add(ticket.id)
            self._tasks.start_soon(self._settle, ticket)
        else:
            self.alarm.ring()

    async def run_once(self) -> float | None:
        """Deal with the tickets that are due. Return the seconds until the next one is, or None if none will be."""
        timers = await self._project.store.queue.timers(_AT_A_TIME)
        now = self._project.clock().timestamp()
        due = [ticket for ticket, at in timers if at <= now and ticket not in self._in_progress]
        tickets = await self._project.store.reads.some(due)
        async with anyio.create_task_group() as tasks:
            for ticket in tickets:
                self._in_progress.add(ticket.id)
                tasks.start_soon(self._settle, ticket)
        if timers and timers[0][1] <= now:
            return 0 if due else 0.05
        return timers[0][1] - now if timers else None

    async def _settle(self, ticket: TicketState) -> None:
        """Apply verdicts and fire timers until the ticket has nothing more that is due."""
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
            self._in_progress.discard(number)

    async def _next(self, ticket: TicketState) -> ApplyVerdict | FireTimers | None:
        """Return the command that is due for this ticket, with the verdicts that it needs, or None."""
        judge, now = self._project.judge, self._project.clock()
        if ticket.pending.signal and needs_verdict(ticket):
            return ApplyVerdict(ticket.revision, ticket.pending.signal, await judge(ticket.pending.signal))
        due = due_at(ticket)
        if due is None or due > now:
            return None
        late = [wait for wait in ticket.pending.waits if wait.attention.deadline and wait.attention.deadline <= now]
        return FireTimers(ticket.revision, {wait.attention.number: await judge(wait.signal) for wait in late})
