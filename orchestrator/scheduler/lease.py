"""Renews the lease that this scheduler's turns run under."""

import os
import socket

from orchestrator.scheduler.project import Project
from orchestrator.store.changes import Alarm
from orchestrator.store.leases import Holder


class Renewal:
    def __init__(self, project: Project, scheduler: str) -> None:
        self.alarm = Alarm()
        self._project, self._scheduler = project, scheduler

    async def run_once(self) -> float:
        config = self._project.config.current()
        holder = Holder(
            host=self._project.store.host,
            machine=socket.gethostname(),
            pid=os.getpid(),
            executors=tuple(config.executors),
        )
        seconds = config.settings.lease.total_seconds()
        await self._project.store.leases.renew(self._scheduler, holder, seconds)
        # So that a broken edit is reported now, not when the next signal comes.
        await self._project.policy.current()
        return seconds / 10
