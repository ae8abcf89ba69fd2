"""Sends a target its digest when that is due: once, however many schedulers there are and whenever they restart."""

from datetime import datetime, timedelta

import anyio

from orchestrator.config.schedules import Times
from orchestrator.config.settings import Target
from orchestrator.service.service import Service
from orchestrator.sources.notifications.sending import send

_FOR_LATE_COMMITS = timedelta(seconds=2)
"""An event is dated a little before it is committed, so a period is closed only this long after its end."""


class DigestSender:
    def __init__(self, service: Service, scheduler: str, name: str, times: Times) -> None:
        self._service, self._times = service, times
        # Other times start a new record, so a time that passed before it was asked for is not a missed one.
        self._records, self._key = service.sources.records("bide digests"), f"{name} {times.cron} {times.timezone}"
        self._lock = service.feed.cursor(f"digest for {name}", scheduler)
        """A cursor that never moves. It keeps other schedulers out while this one sends."""
        self._due: datetime | None = None

    def may_be_due(self) -> bool:
        return self._due is None or self._due <= self._last_whole_minute()

    def _last_whole_minute(self) -> datetime:
        """Spending is kept by the minute, so a period that ends on one counts none of it twice."""
        return (self._service.clock() - _FOR_LATE_COMMITS).replace(second=0, microsecond=0)

    async def send_if_due(self, target: Target) -> None:
        position = await self._lock.take()
        if position is None:
            return
        try:
            await self._send_if_due(target)
        finally:
            with anyio.CancelScope(shield=True):
                await self._lock.release(position)

    async def _send_if_due(self, target: Target) -> None:
        record, until = await self._records.get(self._key), self._last_whole_minute()
        if not record:
            record = {"since": self._service.clock().isoformat(), "is_first": True}
            await self._records.put(self._key, record)
        since = datetime.fromisoformat(record["since"])
        self._due = due = self._times.next_after(since)
        if due > until:
            return
        if record.get("is_first"):
            # The first reaches back at least as far as a later one would.
            since = min(since, due - min(self._times.next_after(due) - due, timedelta(days=366)))
        await send(target, await self._service.digests.between(since, until), self._service.folder)
        with anyio.CancelScope(shield=True):
            await self._records.put(self._key, {"since": until.isoformat()})
        self._due = self._times.next_after(until)
