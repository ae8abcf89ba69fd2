"""Sends each target what has been committed since it was last told. A target that is down holds up no other."""

import logging
from contextlib import aclosing, suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta

import anyio
from anyio.abc import TaskGroup

from orchestrator.config.schedules import Times
from orchestrator.config.settings import Target
from orchestrator.service.feed import Cursor
from orchestrator.service.service import Service
from orchestrator.sources.notifications.digests import DigestSender
from orchestrator.sources.notifications.sending import Undelivered, send
from orchestrator.sources.notifications.wording import Notice, notice_of
from schemas.errors import BideError
from schemas.events import Event, EventFilter
from schemas.text.durations import roughly

log = logging.getLogger("bide")
_SECONDS_TO_FINISH = 10
_NEWS = EventFilter.model_construct(types=("asked", "notified"))


@dataclass
class _Progress:
    """How far this scheduler has come with one target."""

    cursor: Cursor
    scanned: int
    """No event up to this position is left to send."""
    digests: dict[Times, DigestSender] = field(default_factory=dict)
    """The sender of its digest, for each schedule that it has had."""
    is_sending: bool = False
    failures: int = 0
    not_before: datetime | None = None


class Notifier:
    def __init__(self, service: Service, scheduler: str) -> None:
        self._service, self._scheduler = service, scheduler
        self._targets: dict[str, _Progress] = {}
        self._leaving = anyio.Event()

    async def start(self, tasks: TaskGroup) -> None:
        self._tasks = tasks
        # This gives a new target its cursor before the scheduler makes any news for it.
        await self.run_once(self._tasks)
        tasks.start_soon(self._keep_going)

    async def _keep_going(self) -> None:
        feed = self._service.feed
        while True:
            if self._service.settings.notify:
                # The scheduler reports a store that is failing.
                with suppress(BideError):
                    async with aclosing(feed.follow(await feed.position(), _NEWS)) as batches:
                        async for _ in batches:
                            await self.run_once(self._tasks)
                            await anyio.sleep(0.05)
            await anyio.sleep(1)

    async def run_once(self, tasks: TaskGroup) -> None:
        """Start a task for each target that has none, and that is not waiting after a failure."""
        for name, target in self._service.settings.notify.items():
            if name not in self._targets:
                cursor = self._service.feed.cursor(name, self._scheduler)
                self._targets.setdefault(name, _Progress(cursor, await cursor.position()))
            progress = self._targets[name]
            must_wait = progress.not_before is not None and progress.not_before > self._service.clock()
            if not progress.is_sending and not must_wait:
                progress.is_sending = True
                tasks.start_soon(self._tell, name, target, progress)

    async def catch_up(self) -> None:
        """Do nothing, since a notification makes no work. `finish` sends the last ones."""

    async def finish(self) -> None:
        """Send what is left, without waiting for more. What fails now is sent by the next scheduler."""
        self._leaving.set()
        with anyio.move_on_after(_SECONDS_TO_FINISH):
            await self._until_sent()
            await self.run_once(self._tasks)
            await self._until_sent()

    async def _until_sent(self) -> None:
        while any(progress.is_sending for progress in self._targets.values()):
            await anyio.sleep(0.01)

    async def _tell(self, name: str, target: Target, progress: _Progress) -> None:
        try:
            await self._send_a_digest_if_due(name, target, progress)
            position, events = await self._news_after(progress.scanned)
            if events:
                with anyio.move_on_after(target.gather.total_seconds()):
                    await self._leaving.wait()
                await self._send(target, progress)
            else:
                progress.scanned = position
            progress.failures = 0
        except (Undelivered, BideError) as error:
            progress.failures += 1
            delay = timedelta(seconds=min(2**progress.failures, 300))
            progress.not_before = self._service.clock() + delay
            log.warning("notify.%s was not told: %s. It is tried again in %s.", name, error, roughly(delay))
        finally:
            progress.is_sending = False

    async def _send_a_digest_if_due(self, name: str, target: Target, progress: _Progress) -> None:
        if target.digest is None:
            return
        if target.digest not in progress.digests:
            progress.digests[target.digest] = DigestSender(self._service, self._scheduler, name, target.digest)
        if progress.digests[target.digest].may_be_due():
            await progress.digests[target.digest].send_if_due(target)

    async def _news_after(self, position: int) -> tuple[int, list[Event]]:
        """Return the position that the feed has reached, and the events to tell of up to there."""
        events = []
        async for batch in self._service.feed.read(position, _NEWS):
            position = batch.position
            events += batch.events
        return position, events

    async def _send(self, target: Target, progress: _Progress) -> None:
        position = await progress.cursor.take()
        if position is None:
            return
        try:
            # Another scheduler may have sent some of it meanwhile.
            reached, events = await self._news_after(max(progress.scanned, position))
            wants_only_digests = target.digest is not None and target.digest.only
            if notices := [] if wants_only_digests else await self._notices(events):
                await send(target, notices, self._service.folder)
            position = progress.scanned = reached
        finally:
            with anyio.CancelScope(shield=True):
                await progress.cursor.release(position)

    async def _notices(self, events: list[Event]) -> list[Notice]:
        tickets = {ticket.id: ticket for ticket in await self._service.tickets.some({event.ticket for event in events})}
        web_url = self._service.settings.web_url
        notices = [notice_of(event, tickets[event.ticket], web_url) for event in events if event.ticket in tickets]
        return [notice for notice in notices if notice]
