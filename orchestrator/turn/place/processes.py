"""Starts the processes of a workplace, in its sandbox if it has one, gathers their output, and ends them."""

import asyncio
import codecs
import os
import subprocess
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial
from itertools import count
from pathlib import Path

import anyio

from executors.protocol import LaunchError
from executors.sandbox import Needs
from orchestrator.processes.programs import locate, variables_for_programs
from orchestrator.processes.reaper import Reaper
from orchestrator.processes.warm import WarmProcesses
from orchestrator.sandbox.confinement import SandboxError
from orchestrator.sandbox.layers import is_in_an_overlay
from orchestrator.sandbox.sandbox import Sandbox
from orchestrator.turn.place.output import OutputBuffer
from orchestrator.workspace.location import Location
from orchestrator.workspace.worktree import Worktree
from schemas import sizes
from schemas.text.cutting import ending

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


class Processes:
    """The processes of one turn."""

    def __init__(
        self,
        location: Location,
        env: Mapping[str, str],
        output: OutputBuffer,
        reaper: Reaper,
        sandbox: Sandbox | None,
        warm: WarmProcesses | None,
        on_start: Callable[[TurnProcess], None],
    ) -> None:
        self._location, self._warm, self._on_start = location, warm, on_start
        self._project, self._workspace, self._env = location.project, location.folder, env
        self._output, self._reaper, self._sandbox = output, reaper, sandbox
        self._started: list[TurnProcess] = []
        self._marks = count()
        self._one_sandbox_at_a_time = anyio.Lock()

    def locate(self, command: Sequence[str]) -> list[str]:
        is_overlaid = partial(is_in_an_overlay, location=self._location) if self._sandbox else None
        found = locate(command, self._workspace, self._project, self.environment({}), is_overlaid)
        if self._sandbox:
            self._sandbox.allow_command(found)
        return found

    def environment(self, given: Mapping[str, str]) -> dict[str, str]:
        inherited = self._sandbox.inherited(variables_for_programs()) if self._sandbox else variables_for_programs()
        env = {**inherited, "PWD": str(self._workspace), **self._env, **given}
        # So that a bare `pytest` tests this workspace's code, and not the checkout that the user has installed.
        # A `prepare` that starts from a template must run the same programs as the one that made it.
        is_left_out = self._location.kind == "project" or (self._sandbox is not None and self._sandbox.is_preparing)
        if not is_left_out and (own := self._workspace / ".venv").is_dir():
            env |= {"VIRTUAL_ENV": str(own), "PATH": f"{own}/bin{os.pathsep}{env.get('PATH', os.defpath)}"}
        return env

    async def start(
        self,
        command: Sequence[str],
        env: Mapping[str, str],
        piped: bool,
        quiet: bool,
        needs: Needs,
        worktree: Worktree | None,
    ) -> TurnProcess:
        """Raises LaunchError if the program cannot be started, and SandboxError if its sandbox cannot."""
        environment, sandbox = self.environment(env), self._sandbox
        await anyio.lowlevel.checkpoint_if_cancelled()
        if sandbox is None:
            warm = self._warm if needs.is_a_flow else None
            return await self._start(command, self._workspace, environment, piped, quiet, warm=warm)
        # Shielded, so that whatever has been set up for the process is in the hands of `end`.
        with anyio.CancelScope(shield=True):
            async with self._one_sandbox_at_a_time:
                confined = await sandbox.confine(command, environment, needs, worktree)
            launch, came_up = confined.launch, asyncio.Event()

            async def afterwards(process: TurnProcess) -> None:
                await came_up.wait()
                await confined.ended()
                if not quiet:
                    sandbox.explain(process.tail())
                if not piped:
                    process.explain_failure(sandbox.notes.take())

            try:
                process = await self._start(
                    launch.command, self._workspace, confined.environment, piped, quiet, launch.descriptors, afterwards
                )
            except LaunchError:
                launch.abandon()
                await confined.ended()
                raise
            try:
                is_up = await confined.started()
            finally:
                came_up.set()
            if not is_up:
                await process.wait()
                raise SandboxError(f"{process.tail()}\n{sandbox.system.remedy(process.tail())}")
        return process

    async def start_outside(self, command: Sequence[str], folder: Path, env: Mapping[str, str]) -> TurnProcess:
        """Start one of the user's own commands with no sandbox. Neither it nor its PATH is looked for in `folder`."""
        environment = {**variables_for_programs(), "PWD": str(folder), **self._env, **env}
        found = locate(command, Path(os.devnull), self._project, environment)
        return await self._start(found, folder, environment, piped=False, quiet=False)

    async def _start(
        self,
        command: Sequence[str],
        folder: Path,
        environment: dict[str, str],
        piped: bool,
        quiet: bool,
        descriptors: Sequence[int] = (),
        afterwards: Afterwards | None = None,
        warm: WarmProcesses | None = None,
    ) -> TurnProcess:
        mark = str(next(self._marks))
        process = TurnProcess(self._output, self._reaper, mark, piped, quiet, afterwards)
        environment = environment | {self._reaper.variable: mark}
        try:
            # Shielded, so that no process is started and then lost.
            with anyio.CancelScope(shield=True):
                if not (warm and await warm.fork(process, command, folder, environment, self._reaper.variable)):
                    await asyncio.get_running_loop().subprocess_exec(
                        lambda: process,
                        *command,
                        cwd=folder,
                        env=environment,
                        stdin=subprocess.PIPE if piped else subprocess.DEVNULL,
                        stderr=subprocess.PIPE if piped else subprocess.STDOUT,
                        pass_fds=descriptors,
                        start_new_session=True,
                    )
        except (OSError, ValueError) as error:
            raise LaunchError(f"{command[0]} could not be started: {error}. Correct that, then resume.") from None
        self._started.append(process)
        self._on_start(process)
        return process

    async def end(self) -> None:
        """End all that have been started. More can be started afterwards."""
        while self._started:
            await self._started.pop(0).end()
        self._reaper.forget()
