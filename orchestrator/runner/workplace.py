"""Where a turn works: its folder, its worktree and its sandbox, and the processes that it starts there."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path

import anyio

from executors.protocol import Executor, Process
from executors.sandbox import NO_NEEDS, Needs
from orchestrator.lifecycle.commands import CutShort
from orchestrator.project import Project
from orchestrator.reaper import Reaper
from orchestrator.runner.processes import Processes
from orchestrator.runner.sandbox.confinement import SandboxError
from orchestrator.runner.sandbox.network import Ask
from orchestrator.runner.sandbox.sandbox import Sandbox
from orchestrator.runner.writer import TurnWriter
from orchestrator.workspace.worktree import Worktree
from schemas.errors import BideError


class Workplace:
    """The sandbox and the processes are set up on first use, since many turns need neither."""

    def __init__(self, project: Project, executor: Executor, writer: TurnWriter, ask_about_connection: Ask) -> None:
        assert writer.ticket.run.setup is not None
        self.folder = Path(writer.ticket.run.setup.workspace)
        self._project, self._executor, self._writer = project, executor, writer
        self._ask_about_connection = ask_about_connection
        self._worktree: Worktree | None = None

    def worktree(self) -> Worktree | None:
        ticket = self._writer.ticket
        if ticket.run.worktree is None or self._executor.workspace != "worktree":
            return None
        self._worktree = self._worktree or Worktree(self._project.folder, ticket)
        return self._worktree.at(ticket.run.worktree)

    async def snapshot(self) -> str | None:
        """Commit the worktree's files. A failure is only logged, since it must not cost the turn its report."""
        worktree = self.worktree()
        if worktree and (self.folder / ".git").exists():
            try:
                return await worktree.snapshot()
            except BideError as error:
                self._writer.output.progress(f"No snapshot was taken. {error}")
        return None

    @cached_property
    def sandbox(self) -> Sandbox | None:
        if self._executor.sandbox is None:
            return None
        ticket, log = self._writer.ticket, self._writer.output.progress
        return Sandbox(self._project.folder, ticket, self._executor, self._ask_about_connection, log)

    @cached_property
    def processes(self) -> Processes:
        ticket = self._writer.ticket.id
        env = {**self._executor.env, "BIDE_TICKET": str(ticket)}
        reaper = Reaper(self._project.store.data, ticket, self._writer.number)
        return Processes(self._project.folder, self.folder, env, self._writer.output, reaper, self.sandbox)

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
            # This is no fault of the executor's or of a check's, so neither gets the chance to handle it.
            await self._writer.stop(without_a_sandbox(error))

    async def start_command(self, command: Sequence[str], env: Mapping[str, str] | None = None) -> Process:
        """Find and start a command from `bide.toml`."""
        return await self.start_process(self.processes.locate(command), env)

    async def end_processes(self) -> None:
        """End all that the turn has started, and take the worktree back from its sandbox."""
        if "processes" not in vars(self):
            return
        with anyio.CancelScope(shield=True):
            await self.processes.end()
            if self.sandbox:
                for text in await self.sandbox.close(self.worktree()):
                    self._writer.output.progress(text)


def without_a_sandbox(error: SandboxError) -> CutShort:
    return CutShort("broke", f"The sandbox cannot start, so nothing was run. {error}\nThen resume the ticket.")
