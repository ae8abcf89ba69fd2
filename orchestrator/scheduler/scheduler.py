"""The scheduler: its background jobs, what wakes each, and how it comes to an end."""

import logging
import uuid
from contextlib import suppress
from typing import Protocol

import anyio
from anyio.abc import TaskGroup

from orchestrator.lifecycle.draft import Change
from orchestrator.project import Project
from orchestrator.runner.turn import STOPPED
from orchestrator.scheduler.claims import Claims
from orchestrator.scheduler.hosts import Hosts
from orchestrator.scheduler.lease import Renewal
from orchestrator.scheduler.monitor import Monitor
from orchestrator.scheduler.notifier import Notifier
from orchestrator.scheduler.recovery import Recovery
from orchestrator.scheduler.timers import Timers
from orchestrator.store import presence
from orchestrator.store.changes import Alarm
from schemas.errors import BideError

log = logging.getLogger("bide")


class Job(Protocol):
    alarm: Alarm

    async def run_once(self) -> float | None:
        """Returns the seconds until it must run again, if its alarm does not ring first."""


async def schedule(project: Project, slots: int | None, until_idle: bool, stop: anyio.Event) -> None:
    """Run until `stop` is set, then drain. Cancelling it cancels the turns with no grace."""
    if reason := project.store.left_behind():
        raise BideError("invalid_config", reason)
    name = uuid.uuid4().hex
    await project.policy.current()
    with presence.present(project.store.data, name):
        try:
            async with anyio.create_task_group() as tasks:
                await _Scheduler(project, name, slots, tasks, stop).run(until_idle)
        finally:
            with anyio.CancelScope(shield=True), suppress(BideError):
                await project.store.leases.release(name)


class _Scheduler:
    def __init__(self, project: Project, name: str, slots: int | None, tasks: TaskGroup, stop: anyio.Event) -> None:
        self._project, self._tasks, self._stop = project, tasks, stop
        self._claims = Claims(project, name, slots, tasks)
        self._timers = Timers(project, tasks)
        self._recovery = Recovery(project, name, self._claims, tasks, stop.set)
        self._notifier = Notifier(project, name, tasks)
        self._renewal = Renewal(project, name, self._claims.fence)
        self._changed = Alarm()

    async def run(self, until_idle: bool) -> None:
        with self._project.store.changes.listen(self._see):
            try:
                await self._renewal.run_once()
                await self._notifier.run_once()  # A new target's cursor, before there is anything to tell it.
                jobs: list[Job] = [self._renewal, self._notifier, self._recovery, self._timers, self._claims]
                jobs.append(Monitor(self._claims))
                if self._project.store.is_shared:
                    jobs.append(Hosts(self._project))
                for job in jobs:
                    self._tasks.start_soon(_repeat, job)
                if until_idle:
                    self._tasks.start_soon(self._stop_when_idle)
                await self._stop.wait()
                await self._drain()
                await self._notifier.finish()
            finally:
                self._renewal.close()
                for turn in self._claims.turns.values():
                    turn.abandoned = True
                self._tasks.cancel_scope.cancel()

    def _see(self, change: Change | None) -> None:
        self._changed.ring()
        self._notifier.see(change)
        self._claims.see(change)
        if change is None:
            self._recovery.alarm.ring()
            self._timers.alarm.ring()
        else:
            self._timers.see(change)

    async def _stop_when_idle(self) -> None:
        project, claims = self._project, self._claims
        while True:
            while claims.slots_of:
                await claims.turn_ended.sleep()
            if not await project.store.queue.is_busy(await claims.executors_not_held(), project.clock()):
                break
            await self._changed.sleep()
        for name in await project.store.queue.queued_executors() - set(project.config.current().executors):
            log.warning("Tickets are queued for the executor %r, which is not in bide.toml.", name)
        self._stop.set()

    async def _drain(self) -> None:
        claims = self._claims
        claims.draining = True
        with anyio.move_on_after(self._project.config.current().settings.grace.total_seconds()):
            while any(not turn.is_lingering for turn in claims.turns.values()):
                await anyio.sleep(0.02)
        for turn in claims.turns.values():
            turn.cut(STOPPED)


async def _repeat(job: Job) -> None:
    """A failing store is waited out. Any other crash of a job stops the scheduler."""
    while True:
        try:
            seconds = await job.run_once()
        except BideError as error:
            log.warning("%s", error)
            await anyio.sleep(1)
        else:
            await job.alarm.sleep(seconds)
