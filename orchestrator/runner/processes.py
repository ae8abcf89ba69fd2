"""Starting a turn's processes, in the one way that lets all of them be ended."""

import asyncio
import codecs
import os
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

import anyio

from executors.protocol import LaunchError
from orchestrator.runner.output import OutputBuffer
from orchestrator.runner.programs import locate
from orchestrator.runner.reaper import Reaper
from schemas import sizes

SECRET_VARIABLES = ("BIDE_DATABASE", "BIDE_TOKEN", "BIDE_NOTIFY")
"""Those that start with these are bide's own, and no executor gets them."""
_TAIL = 8000
_FLOOD_PAUSE = 0.02


class TurnProcess(asyncio.subprocess.SubprocessStreamProtocol):
    stdin: asyncio.StreamWriter
    stdout: asyncio.StreamReader

    def __init__(self, output: OutputBuffer, reaper: Reaper, mark: str, piped: bool, quiet: bool) -> None:
        super().__init__(limit=sizes.LINE, loop=asyncio.get_running_loop())
        self._output, self._reaper, self._mark = output, reaper, mark
        self._log_fd, self._quiet = 2 if piped else 1, quiet
        self._decode = codecs.getincrementaldecoder("utf-8")("replace").decode
        self._tail = ""
        self._exited, self._drained = asyncio.Event(), asyncio.Event()
        self._ending: asyncio.Task[None] | None = None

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
        self._tail = (self._tail + text)[-_TAIL:]
        self._output.print("" if self._quiet else text)
        pipe = self._process.get_pipe_transport(fd)
        if (self._output.is_full or self._quiet) and len(data) > 4096 and isinstance(pipe, asyncio.ReadTransport):
            # A flood slows its own writer, not the scheduler.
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

    async def wait(self) -> int:
        await self._exited.wait()
        await asyncio.shield(self._begin_ending())
        return self._process.get_returncode() or 0

    async def end(self) -> None:
        with anyio.CancelScope(shield=True):
            await asyncio.shield(self._begin_ending())
        self._process.close()

    def tail(self) -> str:
        return self._tail.strip()


class Processes:
    """Those of one turn."""

    def __init__(
        self, project: Path, workspace: Path, env: Mapping[str, str], output: OutputBuffer, reaper: Reaper
    ) -> None:
        self._project, self._workspace, self._env = project, workspace, env
        self._output, self._reaper = output, reaper
        self._started: list[TurnProcess] = []

    def locate(self, command: Sequence[str]) -> list[str]:
        return locate(command, self._workspace, self._project, self._environment({}))

    def _environment(self, given: Mapping[str, str]) -> dict[str, str]:
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(SECRET_VARIABLES)}
        env = {**inherited, "PWD": str(self._workspace), **self._env, **given}
        # So that a bare `pytest` tests this workspace's code, and not the checkout that the user has installed.
        if self._workspace != self._project and (own := self._workspace / ".venv").is_dir():
            env |= {"VIRTUAL_ENV": str(own), "PATH": f"{own}/bin{os.pathsep}{env.get('PATH', os.defpath)}"}
        return env

    async def start(self, command: Sequence[str], env: Mapping[str, str], piped: bool, quiet: bool) -> TurnProcess:
        mark = str(len(self._started))
        process = TurnProcess(self._output, self._reaper, mark, piped, quiet)
        await anyio.lowlevel.checkpoint_if_cancelled()
        try:
            # Shielded, so that no process is started and then lost.
            with anyio.CancelScope(shield=True):
                await asyncio.get_running_loop().subprocess_exec(
                    lambda: process,
                    *command,
                    cwd=self._workspace,
                    env=self._environment(env) | {self._reaper.variable: mark},
                    stdin=subprocess.PIPE if piped else subprocess.DEVNULL,
                    stderr=subprocess.PIPE if piped else subprocess.STDOUT,
                    start_new_session=True,
                )
        except (OSError, ValueError) as error:
            raise LaunchError(f"{command[0]} could not be started: {error}. Correct that, then resume.") from None
        self._started.append(process)
        return process

    async def end(self) -> None:
        for process in self._started:
            await process.end()
        self._reaper.forget()
