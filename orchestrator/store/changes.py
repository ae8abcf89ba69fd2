"""Tells whoever listens that something was committed, in this process or in another.

Another process is woken by an empty datagram on loopback. A slow poll makes up for any that is lost.
"""

import asyncio
import os
import socket
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import anyio

from orchestrator.lifecycle.draft import Change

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
            await anyio.lowlevel.checkpoint_if_cancelled()
            await self._rung.wait()
        finally:
            if timer:
                timer.cancel()
        self._rung.clear()


class Changes:
    def __init__(self, data: Path) -> None:
        self._folder = data / "listeners"
        self._folder.mkdir(exist_ok=True)
        self._listeners: dict[int | None, list[Listener]] = {}
        self._socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self._socket.setblocking(False)
        self._socket.bind(("127.0.0.1", 0))
        self._name = ""
        self._poll: asyncio.TimerHandle | None = None

    @contextmanager
    def listen(self, listener: Listener, ticket: int | None = None) -> Iterator[None]:
        if not self._name:
            self._start()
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
        with suppress(OSError):
            for name in os.listdir(self._folder):
                if name != self._name:
                    self._wake_process(name)

    def _wake_process(self, name: str) -> None:
        pid, _, port = name.partition("-")
        try:
            os.kill(int(pid), 0)
            self._socket.sendto(b"", ("127.0.0.1", int(port)))
        except ProcessLookupError:
            (self._folder / name).unlink(missing_ok=True)
        except (OSError, ValueError):
            pass

    def _start(self) -> None:
        self._name = f"{os.getpid()}-{self._socket.getsockname()[1]}"
        with suppress(OSError):
            (self._folder / self._name).touch()
        asyncio.get_running_loop().add_reader(self._socket, self._woken)
        self._woken()

    def _woken(self) -> None:
        with suppress(OSError):
            for _ in range(1000):
                self._socket.recv(1)
        if self._poll:
            self._poll.cancel()
        self._poll = asyncio.get_running_loop().call_later(POLL, self._woken)
        self._wake_all()

    def _wake_all(self) -> None:
        for listeners in list(self._listeners.values()):
            for listener in tuple(listeners):
                listener(None)

    def close(self) -> None:
        if self._poll:
            self._poll.cancel()
            asyncio.get_running_loop().remove_reader(self._socket)
            (self._folder / self._name).unlink(missing_ok=True)
        self._socket.close()
