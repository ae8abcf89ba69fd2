"""Lets a page wait until what it shows has changed.

A page carries a version. Its script asks for the same address again with that version, and the answer is held back
until the version differs. One task follows the feed for all browsers, and a list is drawn once for all that show it.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Hashable, Iterable
from contextlib import aclosing, suppress
from typing import Any, TypeVar

import anyio
from fastapi import Request

from orchestrator.service.inbox import Group
from orchestrator.service.service import Service
from orchestrator.ui.web.sessions import current_holder
from schemas.errors import BideError
from schemas.tickets import Scope

Result = TypeVar("Result")
_SECONDS_BETWEEN_CHANGES, _SECONDS_BETWEEN_LOOKS, _LONGEST_WAIT = 0.1, 0.4, 25


class Live:
    def __init__(self, service: Service) -> None:
        self._service, self._inbox = service, service.inbox.live()
        self.warnings: list[str] = []
        """What keeps any ticket from running."""
        self._position, self._warnings_changed = 0, 0.0
        self._first_position = 0
        """A page can outlive the server that drew it, and any ticket may have changed before this one started."""
        self._last_event_of: dict[int, int] = {}
        self._changed = asyncio.Event()
        self._results: dict[Hashable, asyncio.Task[Any]] = {}
        self._inbox_lock = asyncio.Lock()

    async def follow(self) -> None:
        feed, looked_at = self._service.feed, 0.0
        while True:
            # If the store fails, pages say so when they are asked for.
            with suppress(BideError):
                if not self._position:
                    self._first_position = self._position = await feed.position()
                async with aclosing(feed.follow_tickets(self._position)) as changes:
                    async for changed in changes:
                        before = self.version()
                        if time.monotonic() - looked_at > _SECONDS_BETWEEN_LOOKS:
                            looked_at = time.monotonic()
                            await self.look_for_warnings()
                        self._last_event_of |= changed
                        self._position = max(changed.values(), default=self._position)
                        if self.version() != before:
                            self._results = {}
                            self.wake()
                        await anyio.sleep(_SECONDS_BETWEEN_CHANGES)
            await anyio.sleep(1)

    async def look_for_warnings(self) -> None:
        warnings = [hold.describe() for hold in await self._service.admin.holds()]
        warnings += await self._service.sources.problems()
        if not await self._service.admin.schedulers():
            warnings.insert(0, "No scheduler is running, so no ticket will go on until one is started.")
        if warnings != self.warnings:
            self.warnings, self._warnings_changed = warnings, time.time()

    def wake(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()

    def version(self, tickets: Iterable[int] | None = None) -> str:
        """Return something that differs once any of those tickets has changed, or with None, any at all."""
        last = self._position
        if tickets is not None:
            last = max(self._last_event_of.get(it, self._first_position) for it in tickets)
        return f"{last}-{self._warnings_changed}"

    async def has_news(self, request: Request, version: Callable[[], Awaitable[str]]) -> bool:
        """Say whether the browser's page is out of date. If the script asks for that, wait a while until it is."""
        known = request.headers.get("Bide-Version")
        give_up_at = time.monotonic() + (_LONGEST_WAIT if request.headers.get("Bide-Wait") else 0)
        while known is not None:
            changed = self._changed
            if await version() != known:
                return await current_holder(request) is not None
            if time.monotonic() >= give_up_at or request.app.state.is_closing or await request.is_disconnected():
                return False
            # A transcript grows with no event, so this looks again now and then.
            with anyio.move_on_after(_SECONDS_BETWEEN_LOOKS):
                await changed.wait()
        return True

    async def once(self, key: Hashable, work_out: Callable[[], Awaitable[Result]]) -> Result:
        """Return the same result for the same key, until something changes."""

        async def run() -> Result:
            return await work_out()

        results = self._results
        if key not in results:
            results[key] = asyncio.create_task(run())
        try:
            result: Result = await asyncio.shield(results[key])
        except BideError:
            results.pop(key, None)
            raise
        return result

    async def groups(self, words: str, scope: Scope | None) -> list[Group]:
        async def read() -> list[Group]:
            async with self._inbox_lock:
                await self._inbox.refresh()
                return await self._inbox.groups(words, scope=scope)

        # The feed is followed with a delay, and a page must never miss the reply that has just led to it.
        return await self.once(("groups", words, scope, await self._service.feed.position()), read)

    def alike(self, ids: Iterable[str]) -> list[str]:
        """This is as of the last call of `groups`."""
        return self._inbox.alike(ids)


def live_of(request: Request) -> Live:
    live: Live = request.app.state.live
    return live
