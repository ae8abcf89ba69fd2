"""Tells whoever listens that something was committed, in this process or in another.

A slow poll makes up for any wake-up that is lost.
"""

import asyncio
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from orchestrator.lifecycle.draft import Change
from orchestrator.store.database import Database

Listener = Callable[[Change | None], None]
"""Given None when anything at all may have changed."""
POLL = 1.0


class Alarm:
    """Rung any number of times, it wakes its one sleeper once."""

    def __init__(self) -> None:
        self._rung = asyncio.Event()

    def ring(self, _: object = None) -> None:
        self._rung.set()

    async def sleep(self, seconds: float | None = None) -> None:
        timer = None if seconds is None else asyncio.get_running_loop().call_later(seconds, self.ring)
        try:
            await (asyncio.sleep(0) if self._rung.is_set() else self._rung.wait())
        finally:
            if timer:
                timer.cancel()
        self._rung.clear()


class Listeners:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._listeners: dict[int | None, list[Listener]] = {}
        self._poll: asyncio.TimerHandle | None = None

    @contextmanager
    def listen(self, listener: Listener, ticket: int | None = None) -> Iterator[None]:
        if not self._poll:
            self._woken()
        listeners = self._listeners.setdefault(ticket, [])
        listeners.append(listener)
        try:
            yield
        finally:
            listeners.remove(listener)
            if not listeners:
                del self._listeners[ticket]

    def publish(self, changes: Iterable[Change | None]) -> None:
        for change in changes:
            if change is None:
                self._wake_all()
                continue
            for listener in (*self._listeners.get(None, ()), *self._listeners.get(change.ticket.id, ())):
                listener(change)

    def _woken(self) -> None:
        self.close()
        self._database.listen(self._woken)
        self._poll = asyncio.get_running_loop().call_later(POLL, self._woken)
        self._wake_all()

    def _wake_all(self) -> None:
        for listeners in list(self._listeners.values()):
            for listener in tuple(listeners):
                listener(None)

    def close(self) -> None:
        if self._poll:
            self._poll.cancel()
