"""Tells whoever listens that something was committed, in this process or in another.

A slow poll makes up for any wake-up that is lost.
"""

import asyncio
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from orchestrator.lifecycle.draft import Change
from orchestrator.store.backends.database import Database

Listener = Callable[[Change | None], None]
"""A listener is given each change to a ticket, or None when anything at all may have changed."""
POLL = 1.0


class Alarm:
    """Wakes one sleeping task. However often it rings before the task wakes, the task wakes only once."""

    def __init__(self) -> None:
        self._rung = asyncio.Event()

    def ring(self, _: object = None) -> None:
        """Wake the sleeper. The argument is ignored, so that this method can be a `Listener`."""
        self._rung.set()

    async def sleep(self, seconds: float | None = None) -> None:
        """Wait until the alarm rings or the seconds have passed. Return at once if it has already rung."""
        timer = None if seconds is None else asyncio.get_running_loop().call_later(seconds, self.ring)
        try:
            if self._rung.is_set():
                await asyncio.sleep(0)  # Other tasks must get to run, even if the alarm rings all the time.
            else:
                await self._rung.wait()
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
        """Call the listener for changes to that ticket, or to any ticket, until the block ends."""
        if not self._poll:
            self._wake_and_poll_again()
        listeners = self._listeners.setdefault(ticket, [])
        listeners.append(listener)
        try:
            yield
        finally:
            listeners.remove(listener)
            if not listeners:
                del self._listeners[ticket]

    def publish(self, changes: Iterable[Change | None]) -> None:
        """Hand the changes that this process has committed to their listeners."""
        for change in changes:
            if change is None:
                self._wake_all()
                continue
            for listener in (*self._listeners.get(None, ()), *self._listeners.get(change.ticket.id, ())):
                listener(change)

    def _wake_and_poll_again(self) -> None:
        self.close()
        self._database.listen(self._wake_and_poll_again)
        self._poll = asyncio.get_running_loop().call_later(POLL, self._wake_and_poll_again)
        self._wake_all()

    def _wake_all(self) -> None:
        for listeners in list(self._listeners.values()):
            for listener in tuple(listeners):
                listener(None)

    def close(self) -> None:
        if self._poll:
            self._poll.cancel()
