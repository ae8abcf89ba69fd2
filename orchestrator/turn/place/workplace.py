"""Where work is done: a folder, its worktree and its sandbox, and the processes that are started there."""

from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import NoReturn

import anyio

from executors.protocol import Executor, Process
from executors.sandbox import NO_NEEDS, Needs
from orchestrator.lifecycle.commands import CutShort
from orchestrator.processes.reaper import Reaper
from orchestrator.processes.warm import WarmProcesses
from orchestrator.sandbox.backends.choosing import can_nest
from orchestrator.sandbox.confinement import SandboxError
from orchestrator.sandbox.outside.network import Ask
from orchestrator.sandbox.sandbox import Sandbox
from orchestrator.turn.place.output import OutputBuffer
from orchestrator.turn.place.processes import Processes, TurnProcess
from orchestrator.turn.place.slot import Slot
from orchestrator.workspace.location import Location
from orchestrator.workspace.pruning import remove_workspace
from orchestrator.workspace.worktree import Worktree
from schemas.errors import BideError


@dataclass
class Workplace:
    """The sandbox and the processes are set up on first use, since many turns need neither."""

    location: Location
    executor: Executor
    executor_name: str
    ticket: int
    output: OutputBuffer
    reaper: Callable[[], Reaper]
    worktree: Callable[[], Worktree | None]
    ask_about_connection: Ask
    stop: Callable[[CutShort], Awaitable[NoReturn]]
    """Ends the work, without giving an executor or a check the chance to handle the reason."""
    slot: Slot
    warm: WarmProcesses | None = None
    keeps_its_work: bool = True
    started: list[TurnProcess] = field(default_factory=list)
    """The processes that have been started here, or in a trial or a template that was made for this place."""

    scratch: list[Location] = field(default_factory=list)
    """The workspaces of those trials and templates, while they exist."""

    def folders(self) -> list[Path]:
        return [folder for location in (self.location, *self.scratch) for folder in location.all_folders]

    def process_ids(self) -> list[int]:
        self.started[:] = [process for process in self.started if not process.has_exited]
        return [process.id for process in self.started]

    def for_a_trial(self, worktree: Worktree) -> "Workplace":
        """Return a place with the same settings in that worktree. What is printed there is kept in no history."""
        return replace(self, location=worktree.location, worktree=lambda: worktree, output=OutputBuffer())

    @asynccontextmanager
    async def thrown_away_afterwards(self, is_users_own: bool) -> AsyncIterator[None]:
        """Make the workspace, and remove it after the block. `is_users_own` says that no executor wrote its files."""
        location, worktree = self.location, self.worktree()
        location.folders.make_work_folder()
        await anyio.to_thread.run_sync(remove_workspace, location)
        self.scratch.append(location)
        try:
            if worktree:
                await worktree.create()
            else:
                location.folder.mkdir(parents=True)
            if self.sandbox and is_users_own:
                self.sandbox.begin_with_users_files()
            yield
        finally:
            with anyio.CancelScope(shield=True):
                await self.end_processes()
                await anyio.to_thread.run_sync(remove_workspace, location)
            self.scratch.remove(location)

    async def snapshot(self) -> str | None:
        """Commit the worktree's files. A failure is only logged, since it must not cost the turn its report."""
        worktree = self.worktree()
        try:
            return await worktree.snapshot() if worktree and self.keeps_its_work and await worktree.exists() else None
        except (BideError, OSError) as error:
            self.output.progress(f"No snapshot was taken. {error}")
            return None

    @cached_property
    def sandbox(self) -> Sandbox | None:
        if self.executor.sandbox is None:
            return None
        return Sandbox(
            self.location, self.executor, self.executor_name, self.ask_about_connection, self.output.progress
        )

    @cached_property
    def processes(self) -> Processes:
        env = {**self.executor.env_for_its_processes(), "BIDE_TICKET": str(self.ticket)}
        return Processes(self.location, env, self.output, self.reaper(), self.sandbox, self.warm, self.started.append)

    @property
    def workspace(self) -> Path:
        return self.location.folder

    @property
    def source(self) -> Path:
        return self.location.source

    async def can_nest_sandboxes(self) -> bool:
        return self.sandbox is not None and await can_nest(self.sandbox.system)

    def locate(self, command: Sequence[str]) -> list[str]:
        return self.processes.locate(command)

    async def start_process(
        self,
        command: Sequence[str],
        env: Mapping[str, str] | None = None,
        piped: bool = False,
        quiet: bool = False,
        needs: Needs = NO_NEEDS,
    ) -> Process:
        try:
            return await self.processes.start(command, env or {}, piped, quiet, needs, self.worktree())
        except SandboxError as error:
            await self.stop(without_a_sandbox(error))
            raise

    async def start_command(self, command: Sequence[str], needs: Needs = NO_NEEDS) -> Process:
        """Find and start a command from `bide.toml`."""
        return await self.start_process(self.processes.locate(command), needs=needs)

    async def end_processes(self) -> None:
        """End all that has been started here, and take the worktree back from its sandbox."""
        if "processes" not in vars(self):
            return
        with anyio.CancelScope(shield=True):
            await self.processes.end()
            if self.sandbox:
                for text in await self.sandbox.close(self.worktree()):
                    self.output.progress(text)


def without_a_sandbox(error: SandboxError) -> CutShort:
    return CutShort("broke", f"The sandbox cannot start, so nothing was run. {error}\nThen resume the ticket.")


async def fail(reason: CutShort) -> NoReturn:
    """Stop the work in a place that belongs to no turn."""
    raise BideError("workspace_error", reason.reason)
