"""Keeps each source connected, in whichever scheduler has its cursor. A source that fails holds up nothing else."""

import logging
import time
from collections.abc import AsyncIterator
from contextlib import aclosing, suppress

import anyio
from anyio.abc import TaskGroup

from orchestrator.service.service import Service
from orchestrator.service.sources import PROBLEM
from orchestrator.setup.rehearsal import Finding
from orchestrator.sources.posting import NEWS, tell
from orchestrator.sources.source import Connection, Declined, Source, Unavailable
from schemas.errors import BideError

log = logging.getLogger("bide")
_SECONDS_BETWEEN_LOOKS, _MOST_SECONDS_BETWEEN_TRIES, _SECONDS_TO_FINISH = 1, 300, 5


class RunningSources:
    """Starts and stops the sources as `bide.toml` changes."""

    def __init__(self, service: Service, scheduler: str) -> None:
        self._service, self._scheduler = service, scheduler
        self._running: dict[str, _Running] = {}

    async def start(self, tasks: TaskGroup) -> None:
        await self._follow_the_configuration(tasks)
        tasks.start_soon(self._keep_going, tasks)

    async def _keep_going(self, tasks: TaskGroup) -> None:
        while True:
            await anyio.sleep(_SECONDS_BETWEEN_LOOKS)
            with suppress(BideError):
                await self._follow_the_configuration(tasks)

    async def _follow_the_configuration(self, tasks: TaskGroup) -> None:
        wanted = self._service.sources.configured()
        for name in [name for name, running in self._running.items() if wanted.get(name) != running.source]:
            self._running.pop(name).scope.cancel()
        for name, source in wanted.items():
            if name not in self._running and isinstance(source, Source):
                running = _Running(self._service, self._scheduler, name, source)
                # This gives a new source its cursor before the scheduler makes any news for it.
                await running.cursor.position()
                self._running[name] = running
                tasks.start_soon(running.run)

    async def catch_up(self) -> None:
        position = await self._service.feed.position()
        while not all(running.has_reached(position) for running in self._running.values()):
            await anyio.sleep(0.02)

    async def finish(self) -> None:
        """What is not posted by then is posted by the next scheduler."""
        with anyio.move_on_after(_SECONDS_TO_FINISH), suppress(BideError):
            await self.catch_up()


class _Running:
    def __init__(self, service: Service, scheduler: str, name: str, source: Source) -> None:
        self._service, self._name, self.source = service, name, source
        self._records = service.sources.records(name)
        self.cursor = service.feed.cursor(f"sources.{name}", scheduler)
        self.scope = anyio.CancelScope()
        self._reached, self._is_resting, self._failures = -1, False, 0

    def has_reached(self, position: int) -> bool:
        """Say whether it has polled and has posted all up to there, or else can do nothing for now."""
        return self._is_resting or self._reached >= position

    async def run(self) -> None:
        with self.scope:
            while True:
                try:
                    await self._run_if_free()
                    seconds = float(_SECONDS_BETWEEN_LOOKS)
                except Exception as error:
                    seconds = await self._report(error)
                self._is_resting = True
                await anyio.sleep(seconds)

    async def _run_if_free(self) -> None:
        # A service that has asked for a pause gets it from every scheduler, even after a restart.
        is_paused = (await self._records.get(PROBLEM)).get("until", 0) > time.time()
        if is_paused or await self.cursor.take() is None:
            return
        self._is_resting = False
        async with self.source.connect(self._service, self._records) as connection, anyio.create_task_group() as tasks:
            await tasks.start(connection.listen)
            await self._serve(connection)
            tasks.cancel_scope.cancel()

    async def _serve(self, connection: Connection) -> None:
        """Poll and post, until another scheduler has taken over."""
        feed, next_poll, is_working = self._service.feed, 0.0, False
        async with aclosing(feed.follow(await self.cursor.position(), NEWS)) as batches:
            async for batch in batches:
                # Polling comes first, since it stores the place of a ticket that was made just before a crash.
                if time.monotonic() >= next_poll:
                    if await self.cursor.take() is None:
                        return
                    await connection.poll()
                    next_poll = time.monotonic() + connection.seconds_between_polls
                for position, event in batch.entries:
                    if await self.cursor.take() is None:
                        return
                    await tell(connection, event)
                    await self.cursor.advance(position)
                if not is_working:
                    is_working, self._failures = True, 0
                    if await self._records.get(PROBLEM):
                        await self._records.remove(PROBLEM)
                self._reached = batch.position
                await anyio.sleep(0.05)

    async def _report(self, error: BaseException) -> float:
        """Store why it is not working, and return how long to wait."""
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        self._failures += 1
        asked_for = error.seconds if isinstance(error, Unavailable) else None
        log.debug("The source %s raised.", self._name, exc_info=error)
        text = describe(error)
        log.warning("The source %s is not working: %s", self._name, text)
        with suppress(BideError):
            await self._records.put(PROBLEM, {"text": text, "until": time.time() + asked_for if asked_for else 0})
        return asked_for or min(2 ** (self._failures - 1), _MOST_SECONDS_BETWEEN_TRIES)


def describe(error: BaseException) -> str:
    if isinstance(error, Unavailable | Declined | BideError):
        return str(error)
    return f"It gave an answer that bide did not expect ({type(error).__name__}: {error!s:.200}). Check its settings."


async def check_sources(service: Service) -> AsyncIterator[Finding]:
    for name, source in service.sources.configured().items():
        if isinstance(source, Source):
            try:
                async with source.connect(service, service.sources.records(name)) as connection:
                    finding = Finding(f"source {name}", "ok", await connection.check())
            except Exception as error:
                finding = Finding(f"source {name}", "problem", describe(error))
            yield finding
    for problem in await service.sources.problems():
        yield Finding("sources", "warning", f"When a scheduler last tried: {problem}")
