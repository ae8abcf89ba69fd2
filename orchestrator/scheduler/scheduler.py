"""The scheduler: its background jobs, what wakes each, and how it comes to an end."""

import logging
import uuid
from collections.abc import Callable, Sequence
from contextlib import ExitStack, aclosing, suppress
from typing import Protocol

import anyio
from anyio.abc import TaskGroup

from orchestrator.lifecycle.draft import Change
from orchestrator.machine import raise_the_limit_on_open_files
from orchestrator.processes.warm import WarmProcesses
from orchestrator.project import Project
from orchestrator.scheduler.claims import Claims
from orchestrator.scheduler.fallbacks import Fallbacks
from orchestrator.scheduler.hosts import Hosts
from orchestrator.scheduler.lease import Renewal
from orchestrator.scheduler.merging import Merging
from orchestrator.scheduler.monitor import Monitor
from orchestrator.scheduler.recovery import Recovery
from orchestrator.scheduler.schedules import Schedules
from orchestrator.scheduler.tidying import Tidying
from orchestrator.scheduler.timers import Timers
from orchestrator.store import presence
from orchestrator.store.writing.listeners import Alarm
from orchestrator.turn.turn import STOPPED
from schemas.errors import BideError

log = logging.getLogger("bide")


class BackgroundJob(Protocol):
    alarm: Alarm

    async def run_once(self) -> float | None:
        """Do the job once. Return the seconds until it must run again, or None to wait only for its alarm."""


class Companion(Protocol):
    """Something from outside the scheduler that runs for as long as the scheduler does."""

    async def start(self, tasks: TaskGroup) -> None:
        """Start its tasks. The scheduler has its lease by now, and claims nothing until this has returned."""

    async def catch_up(self) -> None:
        """Do all that is due, for a scheduler that will stop if it then has nothing to run."""

    async def finish(self) -> None:
        """Do what is left, once the turns have had their grace. Its tasks are cancelled afterwards."""


MakeCompanion = Callable[[str], Companion]
"""Makes a companion for the scheduler that has this id."""


async def schedule(
    project: Project, slots: int | None, until_idle: bool, stop: anyio.Event, companions: Sequence[MakeCompanion]
) -> None:
    """Run a scheduler until `stop` is set or, with `until_idle`, until it has nothing to do.

    Running turns then get a grace period in which to finish. Cancelling this call cancels them with no grace.
    """
    if reason := project.store.left_behind():
        raise BideError("invalid_config", reason)
    name = uuid.uuid4().hex
    raise_the_limit_on_open_files()
    await project.policy.current()
    with presence.present(project.store.data, name):
        try:
            async with aclosing(WarmProcesses()) as warm, anyio.create_task_group() as tasks:
                scheduler = _Scheduler(project, name, Claims(project, name, slots, tasks, warm), tasks, stop)
                await scheduler.run(until_idle, [make(name) for make in companions])
        finally:
            with anyio.CancelScope(shield=True), suppress(BideError):
                await project.store.leases.release(name)


class _Scheduler:
    def __init__(self, project: Project, name: str, claims: Claims, tasks: TaskGroup, stop: anyio.Event) -> None:
        self._project, self._tasks, self._stop = project, tasks, stop
        self._claims = claims
        self._timers = Timers(project, tasks)
        self._recovery = Recovery(project, name, self._claims, tasks, stop.set)
        self._renewal = Renewal(project, name, self._claims.suspend)
        self._merging = Merging(project, tasks, claims.slot_for_a_job)
        self._schedules = Schedules(project)
        self._tidying = Tidying(project)
        self._fallbacks = Fallbacks(project)
        self._changed = Alarm()

    async def run(self, until_idle: bool, companions: Sequence[Companion]) -> None:
        store = self._project.store
        with store.listeners.listen(self._see), ExitStack() as stack:
            try:
                await self._renewal.run_once()
                # This comes before the first look at whether there is anything to do.
                await self._schedules.run_once()
                for companion in companions:
                    await companion.start(self._tasks)
                stack.enter_context(store.asking(self._timers.verdicts_for))
                stack.enter_context(store.asking(self._claims.claims_for))
                jobs: list[BackgroundJob] = [self._renewal, self._recovery, self._timers, self._claims]
                jobs += [Monitor(self._claims), self._merging, self._schedules, self._tidying, self._fallbacks]
                if store.is_shared:
                    jobs.append(Hosts(self._project))
                for job in jobs:
                    self._tasks.start_soon(_repeat, job)
                if until_idle:
                    self._tasks.start_soon(self._stop_when_idle, companions)
                await self._stop.wait()
                await self._drain()
                for companion in companions:
                    await companion.finish()
            finally:
                self._renewal.close()
                self._claims.disk.close()
                for turn in self._claims.turns.values():
                    turn.is_abandoned = True
                self._tasks.cancel_scope.cancel()

    def _see(self, change: Change | None) -> None:
        """Pass a committed change on to the jobs. None means that anything may have changed."""
        self._changed.ring()
        self._claims.see(change)
        self._merging.see(change)
        self._fallbacks.see(change)
        if change is None:
            self._recovery.alarm.ring()
            self._timers.alarm.ring()
        else:
            self._timers.see(change)

    async def _is_busy(self) -> bool:
        return await self._project.store.queue.is_busy(await self._claims.executors_not_held(), self._project.clock())

    async def _stop_when_idle(self, companions: Sequence[Companion]) -> None:
        project, claims = self._project, self._claims
        while True:
            while claims.claimed:
                await claims.turn_ended.sleep()
            if await self._is_busy():
                await self._changed.sleep()
                continue
            position = await project.store.reads.last_position()
            await self._fallbacks.run_once()
            await self._merging.catch_up()
            if await project.store.reads.last_position() != position or await self._is_busy():
                continue
            for companion in companions:
                await companion.catch_up()
            if await project.store.reads.last_position() == position or not project.config.current().sources:
                break
        await self._tidying.run_once()
        for name in await project.store.queue.queued_executors() - set(project.config.current().executors):
            log.warning("Tickets are queued for the executor %r, which is not in bide.toml.", name)
        self._stop.set()

    async def _drain(self) -> None:
        """Stop claiming, give the running turns their grace period, and cut short those that are left."""
        claims = self._claims
        claims.draining = self._merging.draining = True
        with anyio.move_on_after(self._project.config.current().settings.grace.total_seconds()):
            while self._merging.running or any(not turn.is_only_waiting for turn in claims.turns.values()):
                await anyio.sleep(0.02)
        for turn in claims.turns.values():
            turn.writer.cut(STOPPED)


async def _repeat(job: BackgroundJob) -> None:
    """Run the job again and again. Wait and retry if the store fails, and let any other error stop the scheduler."""
    while True:
        try:
            seconds = await job.run_once()
        except BideError as error:
            log.warning("%s", error)
            await anyio.sleep(1)
        else:
            await job.alarm.sleep(seconds)
