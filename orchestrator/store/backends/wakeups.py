"""Wakes the other processes on this host, each with an empty datagram on loopback."""

import asyncio
import os
import socket
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path


class Wakeups:
    """Sends and receives wake-ups. Each process that listens leaves a file named `PID-PORT` in a shared folder."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._name = folder, ""
        self._socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self._socket.setblocking(False)
        self._socket.bind(("127.0.0.1", 0))

    def wake_others(self) -> None:
        with suppress(OSError):
            for name in os.listdir(self._folder):
                if name != self._name:
                    self._wake(name)

    def _wake(self, name: str) -> None:
        """Wake the process that left that file, or delete the file if the process is gone."""
        pid, _, port = name.partition("-")
        try:
            os.kill(int(pid), 0)
            self._socket.sendto(b"", ("127.0.0.1", int(port)))
        except ProcessLookupError:
            (self._folder / name).unlink(missing_ok=True)
        except (OSError, ValueError):
            pass

    def listen(self, on_commit: Callable[[], None]) -> None:
        if self._name:
            return
        self._name = f"{os.getpid()}-{self._socket.getsockname()[1]}"
        with suppress(OSError):
            self._folder.mkdir(exist_ok=True)
            (self._folder / self._name).touch()
        asyncio.get_running_loop().add_reader(self._socket, self._receive, on_commit)

    def _receive(self, on_commit: Callable[[], None]) -> None:
        """Read the datagrams that are waiting, so that many wake-ups lead to one call."""
        with suppress(OSError):
            for _ in range(1000):
                self._socket.recv(1)
        on_commit()

    def close(self) -> None:
        if self._name:
            asyncio.get_running_loop().remove_reader(self._socket)
            (self._folder / self._name).unlink(missing_ok=True)
        self._socket.close()
