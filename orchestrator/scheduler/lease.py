"""Renews the lease that this scheduler's turns run under, and ends them if it cannot."""

import asyncio
import os
import socket
from collections.abc import Callable

from orchestrator.lifecycle.commands import CutShort
from orchestrator.project import Project
from orchestrator.store.leases import SchedulerInfo
from orchestrator.store.listeners import Alarm

_LAPSING = CutShort("interrupted", "the scheduler could not renew its lease")
_TRUSTED = 2 / 3
"""Of the lease. The rest is for the turns' processes to end in, before another host may start them."""


class Renewal:
    def __init__(self, project: Project, scheduler: str, fence: Callable[[CutShort | None], None]) -> None:
        self.alarm = Alarm()
        self._project, self._scheduler, self._fence = project, scheduler, fence
        self._lapse: asyncio.TimerHandle | None = None

    async def run_once(self) -> float:
        config, store, loop = self._project.config.current(), self._project.store, asyncio.get_running_loop()
        holder = SchedulerInfo(
            host=store.host, machine=socket.gethostname(), pid=os.getpid(), executors=(*config.executors,)
        )
        seconds, asked_at = config.settings.lease.total_seconds(), loop.time()
        await store.leases.renew(self._scheduler, holder, seconds)
        # On one host there is no need: whoever takes a turn over ends its processes first.
        if store.is_shared and (lapses_at := asked_at + seconds * _TRUSTED) > loop.time():
            self.close()
            self._lapse = loop.call_at(lapses_at, self._fence, _LAPSING)
            self._fence(None)
        # So that a broken edit is reported now, not when the next signal comes.
        await self._project.policy.current()
        return seconds / 10

    def close(self) -> None:
        if self._lapse:
            self._lapse.cancel()
