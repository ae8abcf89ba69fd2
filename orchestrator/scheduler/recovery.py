"""Keeps the turns that the store records in step with the turns that are really running.

It shows this scheduler's turns what other processes did to their tickets, and ends the turns of
schedulers that are gone.
"""

from collections.abc import Callable
from contextlib import suppress

import anyio
from anyio.abc import TaskGroup

from orchestrator.lifecycle.commands import CutShort, EndTurn, Interrupt, TurnOutput
from orchestrator.lifecycle.draft import Stale
from orchestrator.lifecycle.state import TicketState
from orchestrator.processes.reaper import Reaper
from orchestrator.project import Project
from orchestrator.sandbox.sandbox import clear_up_after_a_crash
from orchestrator.scheduler.claims import Claims
from orchestrator.store.writing.listeners import Alarm
from schemas.errors import BideError

_DIED = "the scheduler died"


class Recovery:
    def __init__(
        self, project: Project, scheduler: str, claims: Claims, tasks: TaskGroup, stop: Callable[[], None]
    ) -> None:
        self.alarm = Alarm()
        self._folders, self._store, self._scheduler = project.folders, project.store, scheduler
        self._claims, self._tasks, self._stop = claims, tasks, stop
        self._recovering: set[int] = set()

    async def run_once(self) -> None:
        # Read the turns before the leases. A scheduler has its lease before it claims, so a turn without one is lost.
        running = await self._store.queue.running()
        leases = await self._store.leases.all()
        await self._update_own_turns({ticket: revision for ticket, _, revision in running})
        if any(lease.stopping for lease in leases if lease.scheduler == self._scheduler):
            self._stop()
        others = {lease.scheduler for lease in leases if lease.alive} - {self._scheduler}
        # Even our own turn can be lost, if its claim was stored but the connection broke before the answer came.
        lost = {
            ticket: revision
            for ticket, owner, revision in running
            if owner not in others and not self._is_running_here(ticket, owner)
        }
        for ticket in await self._store.reads.some(lost):
            if ticket.run.turn and ticket.revision == lost[ticket.id] and ticket.id not in self._recovering:
                self._recovering.add(ticket.id)
                self._tasks.start_soon(self._recover, ticket, ticket.run.turn.number)
        for lease in leases:
            if not lease.alive and lease.scheduler not in {self._scheduler, *(owner for _, owner, _ in running)}:
                await self._store.leases.release(lease.scheduler)

    def _is_running_here(self, ticket: int, owner: str) -> bool:
        return owner == self._scheduler and ticket in self._claims.claimed

    async def _update_own_turns(self, revisions: dict[int, int]) -> None:
        """Hand each of this scheduler's turns its ticket, if the stored revision differs from the turn's."""
        turns = dict(self._claims.turns)
        changed = [ticket for ticket, turn in turns.items() if revisions.get(ticket) != turn.ticket.revision]
        for ticket in await self._store.reads.some(changed):
            turns[ticket.id].writer.see(ticket)

    async def _recover(self, ticket: TicketState, turn: int) -> None:
        """Cancel a lost turn, end its processes, and store that it crashed.

        The turn is cancelled first, because its scheduler may only be frozen, and must be unable to write if it
        wakes.
        """
        try:
            with suppress(Stale):
                await self._store.apply(ticket.id, Interrupt(turn, _DIED))
            await anyio.to_thread.run_sync(Reaper(self._store.data, ticket.id, turn).end_all)
            notes = await clear_up_after_a_crash(self._folders, ticket)
            output = TurnOutput(tuple(("progressed", text) for text in notes))
            await self._store.apply(ticket.id, EndTurn(turn, output, CutShort("crashed", _DIED)))
        except (Stale, BideError):
            pass  # Another scheduler was first, or the store is failing and a later run will try again.
        finally:
            self._recovering.discard(ticket.id)
