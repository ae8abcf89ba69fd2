"""Tells a person of tickets whose workspace is on a host that has gone, and takes that back if it returns."""

import time
from contextlib import suppress

import anyio

from orchestrator.lifecycle.commands import HostLost, HostReturned
from orchestrator.lifecycle.draft import Stale
from orchestrator.lifecycle.hosts import wait_for_host
from orchestrator.project import Project
from orchestrator.store.listeners import Alarm
from schemas.errors import BideError


class Hosts:
    def __init__(self, project: Project) -> None:
        self.alarm = Alarm()
        self._project, self._store = project, project.store
        self._missed_since: dict[tuple[str, str], float] = {}

    async def run_once(self) -> float:
        store, config, now = self._store, self._project.config.current(), time.monotonic()
        lease, pinned = config.settings.lease.total_seconds(), await store.queue.pinned()
        holders = (await store.leases.alive()).values()
        served = {(holder.host, executor) for holder in holders for executor in holder.executors}
        missed = {(host, executor) for _, host, executor in pinned} - served
        self._missed_since = {pair: self._missed_since.get(pair, now) for pair in missed}
        blocked_here = await store.reads.some(await store.queue.blocked_here())
        async with anyio.create_task_group() as tasks:
            for ticket, host, executor in pinned:
                # A host that is only restarting is given one lease to do it in.
                if now - self._missed_since.get((host, executor), now) >= lease:
                    tasks.start_soon(self._apply, ticket, HostLost(host))
            for record in blocked_here:
                if wait_for_host(record) and record.spec.executor in config.executors:
                    tasks.start_soon(self._apply, record.id, HostReturned())
        return lease / 5

    async def _apply(self, ticket: int, command: HostLost | HostReturned) -> None:
        with suppress(Stale, BideError):
            await self._store.apply(ticket, command)
