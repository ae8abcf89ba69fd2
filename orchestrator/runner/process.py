"""One process of a turn: where its output goes, and how it is ended together with all that it started."""

import asyncio
import codecs
from collections.abc import Awaitable, Callable

import anyio

from orchestrator.reaper import Reaper
from orchestrator.runner.output import OutputBuffer
from schemas import sizes
from schemas.text import ending

_TAIL = 8000
_FLOOD_PAUSE = 0.02
Afterwards = Callable[["TurnProcess"], Awaitable[None]]
"""A callback that runs once, when the process and its descendants are gone."""


class TurnProcess(asyncio.subprocess.SubprocessStreamProtocol):
    """A running process. When it exits or is ended, so are its descendants, which the reaper finds by `mark`.

    With `piped`, the caller talks to it through `stdin` and `stdout`. With `quiet`, what it prints stays out of the
    ticket's history.
    """

    stdin: asyncio.StreamWriter
    stdout: asyncio.StreamReader

    def __init__(
        self, output: OutputBuffer, reaper: Reaper, mark: str, piped: bool, quiet: bool, afterwards: Afterwards | None
    ) -> None:
        super().__init__(limit=sizes.LINE, loop=asyncio.get_running_loop())
        self._output, self._reaper, self._mark = output, reaper, mark
        # A piped process's stdout is read by the caller, so only its stderr goes to the turn's output.
        self._log_fd = 2 if piped else 1
        self._quiet = quiet
        self._decode = codecs.getincrementaldecoder("utf-8")("replace").decode
        self._tail = ""
        self._exited, self._drained = asyncio.Event(), asyncio.Event()
        self._ending: asyncio.Task[None] | None = None
        self._afterwards = afterwards

    @property
    def id(self) -> int:
        return self._process.get_pid()

    @property
    def has_exited(self) -> bool:
        return self._exited.is_set()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        assert isinstance(transport, asyncio.SubprocessTransport)
        super().connection_made(transport)
        self._process = transport
        self._reaper.remember(transport.get_pid())

    def pipe_data_received(self, fd: int, data: bytes | str) -> None:
        if fd != self._log_fd:
            super().pipe_data_received(fd, data)
            return
        assert isinstance(data, bytes)
        text = self._decode(data)
        self._tail = ending(self._tail + text, _TAIL)
        self._output.print("" if self._quiet else text)
        pipe = self._process.get_pipe_transport(fd)
        if (self._output.is_full or self._quiet) and len(data) > 4096 and isinstance(pipe, asyncio.ReadTransport):
            # Pause, so that a flood of output slows the process that writes it and not the scheduler.
            pipe.pause_reading()
            asyncio.get_running_loop().call_later(_FLOOD_PAUSE, pipe.resume_reading)

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        super().pipe_connection_lost(fd, exc)
        if fd == self._log_fd:
            self._drained.set()

    def process_exited(self) -> None:
        super().process_exited()
        self._exited.set()
        self._begin_ending()

    def _begin_ending(self) -> asyncio.Task[None]:
        if self._ending is None:
            self._ending = asyncio.create_task(self._end_descendants())
        return self._ending

    async def _end_descendants(self) -> None:
        await asyncio.to_thread(self._reaper.end_one, self._mark, self._process.get_pid())
        with anyio.move_on_after(2):
            await self._exited.wait()
            await self._drained.wait()
        if self._afterwards:
            await self._afterwards(self)

    async def wait(self) -> int:
        """Wait until the process and its descendants are gone, and return its exit code."""
        await self._exited.wait()
        await asyncio.shield(self._begin_ending())
        return self._process.get_returncode() or 0

    async def end(self) -> None:
        """End the process and its descendants, even if the caller is being cancelled."""
        with anyio.CancelScope(shield=True):
            await asyncio.shield(self._begin_ending())
        self._process.close()

    def tail(self) -> str:
        """Return the last of what the process printed."""
        return self._tail.strip()

    def explain_failure(self, explanation: str) -> None:
        """Add to what `tail` returns, unless the process succeeded."""
        if explanation and self._process.get_returncode():
            self._tail = f"{self._tail.rstrip()}\n{explanation}"
