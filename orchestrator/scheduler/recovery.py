"""Keeps the turns in the store and the turns that are alive the same set.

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
from orchestrator.project import Project
from orchestrator.reaper import Reaper
from orchestrator.runner.sandbox.sandbox import clear_up_after_a_crash
from orchestrator.scheduler.claims import Claims
from orchestrator.store.listeners import Alarm
from schemas.errors import BideError

_DIED = "the scheduler died"


class Recovery:
    def __init__(
        self, project: Project, scheduler: str, claims: Claims, tasks: TaskGroup, stop: Callable[[], None]
    ) -> None:
        self.alarm = Alarm()
        self._folder, self._store, self._scheduler = project.folder, project.store, scheduler
        self._claims, self._tasks, self._stop = claims, tasks, stop
        self._in_hand: set[int] = set()

    async def run_once(self) -> None:
        # Turns before leases: a scheduler has its lease before it claims, so a turn without one is lost.
        running = await self._store.queue.running()
        leases = await self._store.leases.all()
        await self._show_own_turns({ticket: revision for ticket, _, revision in running})
        if any(lease.stopping for lease in leases if lease.scheduler == self._scheduler):
            self._stop()
        others = {lease.scheduler for lease in leases if lease.alive} - {self._scheduler}
        # One of our own is lost if its claim was stored and the connection broke before we heard.
        lost = {
            ticket: seen for ticket, owner, seen in running if owner not in others and not self._runs(ticket, owner)
        }
        for ticket in await self._store.reads.some(lost):
            if ticket.run.turn and ticket.revision == lost[ticket.id] and ticket.id not in self._in_hand:
                self._in_hand.add(ticket.id)
                self._tasks.start_soon(self._recover, ticket, ticket.run.turn.number)
        for lease in leases:
            if not lease.alive and lease.scheduler not in {self._scheduler, *(owner for _, owner, _ in running)}:
                await self._store.leases.release(lease.scheduler)

    def _runs(self, ticket: int, owner: str) -> bool:
        return owner == self._scheduler and ticket in self._claims.slots_of

    async def _show_own_turns(self, revisions: dict[int, int]) -> None:
        turns = dict(self._claims.turns)
        moved = [ticket for ticket, turn in turns.items() if revisions.get(ticket) != turn.ticket.revision]
        for ticket in await self._store.reads.some(moved):
            turns[ticket.id].writer.see(ticket)

    async def _recover(self, ticket: TicketState, turn: int) -> None:
        """Fence first: the scheduler may only be frozen, and must find that it can write nothing."""
        try:
            with suppress(Stale):
                await self._store.apply(ticket.id, Interrupt(turn, _DIED))
            await anyio.to_thread.run_sync(Reaper(self._store.data, ticket.id, turn).end_all)
            output = TurnOutput(
                tuple(("progressed", text) for text in await clear_up_after_a_crash(self._folder, ticket))
            )
            await self._store.apply(ticket.id, EndTurn(turn, output, CutShort("crashed", _DIED)))
        except (Stale, BideError):
            pass  # Another scheduler was first, or the store is failing and it is tried again.
        finally:
            self._in_hand.discard(ticket.id)
