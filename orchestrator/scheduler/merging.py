"""Moves on the merge queue of each branch that accepted work waits for, and mends a half-merged checkout."""

import logging
from functools import partial

import anyio
from anyio.abc import TaskGroup

from orchestrator.landing.batch import NewSlot
from orchestrator.landing.half_merged import HalfMerged, put_all_back
from orchestrator.landing.queue import MergeQueue, Target
from orchestrator.lifecycle.draft import Change
from orchestrator.lifecycle.state import TicketState
from orchestrator.project import Project
from orchestrator.store.writing.listeners import Alarm
from schemas.errors import BideError

log = logging.getLogger("bide")


class Merging:
    """It runs at every poll of the store, which is how a queue notices that the user has finished a rebase."""

    def __init__(self, project: Project, tasks: TaskGroup, new_slot: NewSlot) -> None:
        self.alarm = Alarm()
        self.draining = False
        self.running: set[Target] = set()
        self._project, self._tasks, self._new_slot = project, tasks, new_slot
        self._tickets: dict[int, TicketState] = {}
        self._queues: dict[Target, MergeQueue] = {}
        self._has_news: set[Target] = set()

    def see(self, change: Change | None) -> None:
        if change is None or change.ticket.run.landing or change.ticket.id in self._tickets:
            self.alarm.ring()

    async def run_once(self) -> None:
        try:
            await put_all_back(self._project.folders.data)
        except HalfMerged as error:
            log.warning("%s", error)
            return
        targets = {Target.of(self._project, ticket) for ticket in await self._read() if ticket.is_free_to_land()}
        self._queues = {target: it for target, it in self._queues.items() if target in targets | self.running}
        self._has_news |= targets
        for target in targets - self.running if not self.draining else ():
            self.running.add(target)
            self._tasks.start_soon(self._run, target)

    async def _read(self, target: Target | None = None) -> list[TicketState]:
        """Return the tickets that are this scheduler's to land, in the order of the queue."""
        store, config = self._project.store, self._project.config.current()
        revisions, known = await store.queue.to_land(), self._tickets
        same = {
            number: known[number]
            for number in revisions
            if number in known and known[number].revision == revisions[number]
        }
        self._tickets = same | {ticket.id: ticket for ticket in await store.reads.some(revisions.keys() - same.keys())}
        ours = [
            ticket
            for ticket in self._tickets.values()
            if ticket.changes() and store.queue.is_here(ticket.run.host) and ticket.spec.executor in config.executors
        ]
        if target is not None:
            ours = [] if self.draining else [ticket for ticket in ours if Target.of(self._project, ticket) == target]
        return sorted(ours, key=TicketState.place_to_land)

    async def _run(self, target: Target) -> None:
        if target not in self._queues:
            self._queues[target] = MergeQueue(self._project, target, partial(self._read, target), self._new_slot)
        try:
            while target in self._has_news:
                self._has_news.remove(target)
                await self._queues[target].run()
        except (BideError, OSError) as error:
            log.warning("The merge queue for %s will try again. %s", target.branch, error)
            await anyio.sleep(1)
        finally:
            self.running.remove(target)

    async def catch_up(self) -> None:
        """Return once every queue has done all that it can."""
        await self.run_once()
        while self.running:
            await anyio.sleep(0.01)
