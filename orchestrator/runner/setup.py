"""The first step of a turn: its workspace is there, and prepared."""

import shlex
from contextlib import nullcontext

from executors.protocol import Process
from orchestrator.lifecycle.commands import SetWorktree
from orchestrator.runner.running import RunningTurn
from orchestrator.runner.sandbox.trial import try_sandbox
from orchestrator.workspace.folders import Preparation, copy_in
from orchestrator.workspace.worktree import plan_worktree
from schemas.errors import BideError


async def set_up(turn: RunningTurn) -> None:
    executor = turn.executor
    if turn.workplace.sandbox:
        await try_sandbox(turn.workplace.sandbox.system)
    if executor.workspace == "worktree":
        await _make_worktree(turn)
    elif not turn.workplace.folder.is_dir():
        _make_directory(turn)
    if (executor.prepare or executor.copies) and not (preparation := Preparation(turn.workplace.folder)).is_done:
        worktree = turn.workplace.worktree()
        git = worktree.git if worktree else None
        await copy_in(turn.project.folder, turn.workplace.folder, executor.copies, git)
        if executor.prepare:
            await _prepare(turn, executor.prepare)
        await preparation.finish(git)
    await _merge_incoming(turn)


async def _prepare(turn: RunningTurn, command: tuple[str, ...]) -> None:
    with turn.workplace.sandbox.preparing() if turn.workplace.sandbox else nullcontext():
        await finish_step("prepare", command, await turn.workplace.start_command(command))
    await turn.workplace.end_processes()


async def finish_step(name: str, command: tuple[str, ...], process: Process) -> str:
    """Wait for one of the commands in bide.toml, and return the last of its output. Raises BideError if it fails."""
    if status := await process.wait():
        raise BideError(
            "workspace_error",
            f"{name} (`{shlex.join(command)}`) exited with status {status}. Correct that, then resume the ticket.\n"
            + process.tail(),
        )
    return process.tail()


async def _make_worktree(turn: RunningTurn) -> None:
    is_new = turn.ticket.run.worktree is None
    if is_new:
        # Stored before it is made, so that a crash leaves no branch that the ticket does not know of.
        await turn.writer.write(SetWorktree(turn.writer.number, await plan_worktree(turn.project.folder, turn.ticket)))
    worktree = turn.workplace.worktree()
    if worktree and not await worktree.exists():
        Preparation(turn.workplace.folder).forget()
        await worktree.create()
        if (
            turn.workplace.sandbox
            and worktree.state.snapshot == worktree.state.base
            and not turn.ticket.relatives.starts_from
        ):
            turn.workplace.sandbox.begin_with_users_files()
        turn.output.progress(f"{'Made' if is_new else 'Restored'} its worktree, on {worktree.state.branch}")
    await _merge_incoming(turn)


async def _merge_incoming(turn: RunningTurn) -> None:
    """The work of its dependencies, and of the children that hand theirs back."""
    while (
        (commits := turn.ticket.relatives.incoming)
        and turn.ticket.run.stage == "work"
        and (worktree := turn.workplace.worktree())
    ):
        if missing := [commit for commit in commits if not await worktree.repository.commit_of(commit)]:
            raise BideError(
                "workspace_error",
                f"The work to merge ({missing[0][:12]}) is not in this host's repository. Fetch it from the host that "
                "did it (git fetch THAT_REPOSITORY 'refs/bide/*:refs/bide/*'), then resume the ticket.",
            )
        tree, before = worktree.state, await worktree.snapshot()
        conflicts = await worktree.take_in(before, commits)
        head = await worktree.snapshot()
        # What it starts from is no part of its own diff.
        base = head if before == tree.base and not turn.ticket.relatives.children and not conflicts else tree.base
        tree = tree.model_copy(update={"base": base, "snapshot": head, "conflicts": (*tree.conflicts, *conflicts)})
        await turn.writer.write(SetWorktree(turn.writer.number, tree, commits, conflicts))


def _make_directory(turn: RunningTurn) -> None:
    Preparation(turn.workplace.folder).forget()
    turn.workplace.folder.mkdir(parents=True)
    if turn.workplace.sandbox:
        turn.workplace.sandbox.begin_with_users_files()
    if turn.ticket.run.has_run and turn.ticket.counts.turns > 1:
        raise BideError(
            "workspace_error",
            f"The workspace {turn.workplace.folder} was deleted, and an empty one has taken its place. "
            "Put back any files that the ticket needs, then resume it.",
        )
