"""Keeps a subscription's login fresh by running the agent's own program, outside the sandbox and one at a time.

A refresh token can be spent only once, so it never goes in, and bide never writes the user's login.
"""

import fcntl
import json
import os
import subprocess
import tempfile
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import anyio
from anyio.streams.buffered import BufferedByteReceiveStream

from schemas.values import JsonObject

_SECONDS_TO_SPARE = 240
"""The agents themselves refresh a token only in its last five minutes."""
_SECONDS_BETWEEN_LOOKS, _SECONDS_BETWEEN_TRIES, _SECONDS_TO_REFRESH = 2, 60, 60
_HAS_GONE = (OSError, ValueError, anyio.BrokenResourceError, anyio.IncompleteRead, anyio.DelimiterNotFound)
_LONGEST_LINE = 1 << 24


def read_login(file: Path) -> JsonObject:
    with suppress(OSError, ValueError):
        if isinstance(login := json.loads(file.read_bytes()), dict):
            return login
    return {}


@asynccontextmanager
async def one_at_a_time(folder: Path) -> AsyncIterator[None]:
    """Lock the folder of a login against every other bide on this machine. No file is made for that."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        while True:
            with suppress(BlockingIOError):
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            await anyio.sleep(0.05)
        yield
    finally:
        os.close(descriptor)


async def run_outside(command: Sequence[str], env: Mapping[str, str], requests: Sequence[JsonObject] = ()) -> bool:
    """Run the agent's own program in an empty folder. Return whether it answered each of those JSON-RPC requests.

    It is left to finish even if the turn is cancelled, because a token that it has spent and not saved is lost.
    """
    answered = 0
    with tempfile.TemporaryDirectory(prefix="bide-") as folder, anyio.CancelScope(shield=True), suppress(*_HAS_GONE):
        process = await anyio.open_process(
            command, cwd=folder, env={**env, "NO_BROWSER": "1"}, stderr=subprocess.DEVNULL, start_new_session=True
        )
        assert process.stdin is not None and process.stdout is not None
        output = BufferedByteReceiveStream(process.stdout)
        with anyio.move_on_after(_SECONDS_TO_REFRESH):
            async with process:
                for number, request in enumerate(requests):
                    await process.stdin.send(f"{json.dumps({'jsonrpc': '2.0', 'id': number} | request)}\n".encode())
                    while not _answers(await output.receive_until(b"\n", _LONGEST_LINE), number):
                        pass
                    answered += 1
                await process.stdin.aclose()
                async for _ in output:
                    pass
    return answered == len(requests)


def _answers(line: bytes, number: int) -> bool:
    message = json.loads(line) if line.startswith(b"{") else {}
    return message.get("id") == number and "method" not in message


@dataclass
class Login:
    """A login of which the agent is shown only the short-lived part."""

    file: Path
    """The user's own."""
    shown: Path
    without_its_refresh_token: Callable[[JsonObject], JsonObject]
    expiry: Callable[[JsonObject], Any]
    """Returns when its token runs out, in milliseconds since the epoch."""
    refresh: Callable[[], Awaitable[object]] | None = None
    read: Callable[[Path], JsonObject] = read_login
    _first: JsonObject | None = None
    _last: JsonObject | None = None
    _tried_at: float = 0

    def _runs_out_within(self, login: JsonObject, seconds: float) -> bool:
        expiry = self.expiry(login)
        return isinstance(expiry, int | float) and expiry / 1000 < time.time() + seconds

    @property
    def has_been_outlasted(self) -> bool:
        """Whether the token that the agent began with has been replaced by one that is good."""
        return self._first != self._last and not self._runs_out_within(self._last or {}, 0)

    async def update(self) -> None:
        login = await anyio.to_thread.run_sync(self.read, self.file)
        may_try = time.time() - self._tried_at > _SECONDS_BETWEEN_TRIES and self.file.parent.is_dir()
        if self.refresh and may_try and self._runs_out_within(login, _SECONDS_TO_SPARE):
            async with one_at_a_time(self.file.parent):
                if login == await anyio.to_thread.run_sync(self.read, self.file):
                    await self.refresh()
            login, self._tried_at = await anyio.to_thread.run_sync(self.read, self.file), time.time()
        # An empty one is being written, or the user has logged out.
        if login and login != self._last:
            self._first, self._last = self._first or login, login
            self.shown.parent.mkdir(exist_ok=True)
            draft = self.shown.with_suffix(".new")
            draft.write_text(json.dumps(self.without_its_refresh_token(login)))
            draft.replace(self.shown)

    async def keep_up_to_date(self) -> None:
        while True:
            await anyio.sleep(_SECONDS_BETWEEN_LOOKS)
            with suppress(OSError):
                await self.update()
