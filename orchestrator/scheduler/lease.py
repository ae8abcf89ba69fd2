"""Renews the lease that this scheduler's turns run under, and ends them if it cannot."""

import asyncio
import os
import socket
from collections.abc import Callable

from orchestrator.lifecycle.commands import CutShort
from orchestrator.project import Project
from orchestrator.store.leases import SchedulerInfo
from orchestrator.store.writing.listeners import Alarm

_LAPSING = CutShort("interrupted", "the scheduler could not renew its lease")
_USABLE_PART = 2 / 3
"""Turns may run for this part of a lease. The rest lets their processes end before another host takes over."""


class Renewal:
    """Renews the lease. It calls `suspend` with a reason when the lease nears its end, and with None once renewed."""

    def __init__(self, project: Project, scheduler: str, suspend: Callable[[CutShort | None], None]) -> None:
        self.alarm = Alarm()
        self._project, self._scheduler, self._suspend = project, scheduler, suspend
        self._lapse_timer: asyncio.TimerHandle | None = None

    async def run_once(self) -> float:
        config, store, loop = self._project.config.current(), self._project.store, asyncio.get_running_loop()
        info = SchedulerInfo(
            host=store.host, machine=socket.gethostname(), pid=os.getpid(), executors=(*config.executors,)
        )
        seconds, asked_at = config.settings.lease.total_seconds(), loop.time()
        await store.leases.renew(self._scheduler, info, seconds)
        lapses_at = asked_at + seconds * _USABLE_PART
        # With one host no timer is needed, because whoever takes a turn over ends its processes first.
        if store.is_shared and lapses_at > loop.time():
            self.close()
            self._lapse_timer = loop.call_at(lapses_at, self._suspend, _LAPSING)
            self._suspend(None)
        # Reload the policy, so that a broken edit is reported now and not when the next signal comes.
        await self._project.policy.current()
        return seconds / 10

    def close(self) -> None:
        if self._lapse_timer:
            self._lapse_timer.cancel()
