"""Sends each target what was committed since it was last told. One that is down holds up no other."""

import logging
from dataclasses import dataclass
from datetime import datetime, timedelta

import anyio
from anyio.abc import TaskGroup

from orchestrator import notifications
from orchestrator.config import Target
from orchestrator.lifecycle.draft import Change
from orchestrator.notifications import Notice, Undelivered
from orchestrator.project import Project
from orchestrator.store.changes import Alarm
from schemas.durations import roughly
from schemas.errors import BideError
from schemas.events import Event

log = logging.getLogger("bide")
_LAST_CHANCE = 10


@dataclass
class _Progress:
    scanned: int
    """No event up to here is left to send."""
    is_sending: bool = False
    failures: int = 0
    not_before: datetime | None = None


class Notifier:
    def __init__(self, project: Project, scheduler: str, tasks: TaskGroup) -> None:
        self.alarm = Alarm()
        self._project, self._store, self._scheduler, self._tasks = project, project.store, scheduler, tasks
        self._targets: dict[str, _Progress] = {}
        self._leaving = anyio.Event()

    def see(self, change: Change | None) -> None:
        if change is None or (self._targets and any(event.type in ("asked", "notified") for event in change.events)):
            self.alarm.ring()

    async def run_once(self) -> None:
        for name, target in self._project.config.current().settings.notify.items():
            if name not in self._targets:
                self._targets[name] = _Progress(await self._store.cursors.position(name))
            progress = self._targets[name]
            if not progress.is_sending and not (progress.not_before and progress.not_before > self._project.clock()):
                progress.is_sending = True
                self._tasks.start_soon(self._serve, name, target, progress)

    async def finish(self) -> None:
        """Send what is left with no gathering. What fails now is sent by the next scheduler."""
        self._leaving.set()
        with anyio.move_on_after(_LAST_CHANCE):
            await self._until_sent()
            await self.run_once()
            await self._until_sent()

    async def _until_sent(self) -> None:
        while any(progress.is_sending for progress in self._targets.values()):
            await anyio.sleep(0.01)

    async def _serve(self, name: str, target: Target, progress: _Progress) -> None:
        try:
            if (await self._news(progress))[1]:
                with anyio.move_on_after(target.gather.total_seconds()):
                    await self._leaving.wait()
                await self._send(name, target, progress)
                progress.failures = 0
        except (Undelivered, BideError) as error:
            delay = timedelta(seconds=min(2 ** (progress.failures + 1), 300))
            progress.failures, progress.not_before = progress.failures + 1, self._project.clock() + delay
            log.warning("notify.%s was not told: %s. It is tried again in %s.", name, error, roughly(delay))
        finally:
            progress.is_sending = False

    async def _news(self, progress: _Progress) -> tuple[int, list[Event]]:
        last = await self._store.reads.last_position()
        found = [pair async for pair in self._store.reads.events(progress.scanned, ("asked", "notified"))]
        if not found:
            progress.scanned = last
        return found[-1][0] if found else last, [event for _, event in found]

    async def _send(self, name: str, target: Target, progress: _Progress) -> None:
        cursors = self._store.cursors
        position = await cursors.position(name)
        others = set(await self._store.leases.alive()) - {self._scheduler}
        if not await cursors.take(name, position, self._scheduler, others):
            return
        try:
            progress.scanned = max(progress.scanned, position)
            last, events = await self._news(progress)
            if notices := await self._notices(events):
                await notifications.send(target, notifications.message(notices), self._project.folder)
            position = progress.scanned = last
        finally:
            with anyio.CancelScope(shield=True):
                await cursors.release(name, position, self._scheduler)

    async def _notices(self, events: list[Event]) -> list[Notice]:
        """An Attention that was answered meanwhile is no news, and nor is a person's own pause."""
        tickets = {ticket.id: ticket for ticket in await self._store.reads.some({event.ticket for event in events})}
        site, notices = (self._project.config.current().settings.web_url or "").rstrip("/"), []
        for event in events:
            ticket = tickets[event.ticket]
            asked = next((wait.attention for wait in ticket.waits if wait.attention.id == event.attention), None)
            if event.type == "notified" or (asked and asked.on != "pause"):
                page = f"attentions/{asked.id}" if asked else f"tickets/{ticket.id}"
                notice = Notice(
                    ticket=ticket.id,
                    title=ticket.spec.title,
                    kind=asked.kind if asked else "notify",
                    text=event.text,
                    attention=event.attention,
                    reply=asked.reply_commands() if asked else [f"bide show {ticket.id}"],
                    link=f"{site}/{page}" if site else None,
                )
                notices.append(notice)
        return notices
