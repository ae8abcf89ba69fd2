"""Blocks the tickets whose workspace is on a host that has gone, and releases them if the host returns."""

import time
from contextlib import suppress

import anyio

from orchestrator.lifecycle.commands import HostLost, HostReturned
from orchestrator.lifecycle.draft import Stale
from orchestrator.lifecycle.rules.hosts import wait_for_host
from orchestrator.project import Project
from orchestrator.store.writing.listeners import Alarm
from schemas.errors import BideError


class Hosts:
    def __init__(self, project: Project) -> None:
        self.alarm = Alarm()
        self._project, self._store = project, project.store
        self._missing_since: dict[tuple[str, str], float] = {}

    async def run_once(self) -> float:
        store, config, now = self._store, self._project.config.current(), time.monotonic()
        lease = config.settings.lease.total_seconds()
        pinned = await store.queue.pinned()
        schedulers = (await store.leases.alive()).values()
        served = {(info.host, executor) for info in schedulers for executor in info.executors}
        missing = {(host, executor) for _, host, executor in pinned} - served
        self._missing_since = {pair: self._missing_since.get(pair, now) for pair in missing}
        blocked_here = await store.reads.some(await store.queue.blocked_here())
        async with anyio.create_task_group() as tasks:
            for number, host, executor in pinned:
                # The host may only be restarting, so it is given the length of one lease to come back.
                if now - self._missing_since.get((host, executor), now) >= lease:
                    tasks.start_soon(self._apply, number, HostLost(host))
            for ticket in blocked_here:
                if wait_for_host(ticket) and ticket.spec.executor in config.executors:
                    tasks.start_soon(self._apply, ticket.id, HostReturned())
        return lease / 5

    async def _apply(self, ticket: int, command: HostLost | HostReturned) -> None:
        with suppress(Stale, BideError):
            await self._store.apply(ticket, command)
