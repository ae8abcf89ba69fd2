"""The first step of a turn: its workspace is there, and prepared."""

import shlex
from contextlib import nullcontext

from executors.protocol import Process
from orchestrator.lifecycle.commands import Place
from orchestrator.runner.handle import TurnHandle
from orchestrator.runner.sandbox.trial import try_sandbox
from orchestrator.workspace.folders import Preparation, copy_in
from orchestrator.workspace.worktree import plan_tree
from schemas.errors import BideError


async def set_up(turn: TurnHandle) -> None:
    executor = turn.executor
    if turn.sandbox:
        await try_sandbox(turn.sandbox.system)
    if executor.workspace == "worktree":
        await _make_worktree(turn)
    elif not turn.workspace.is_dir():
        _make_directory(turn)
    if (executor.prepare or executor.copies) and not (preparation := Preparation(turn.workspace)).is_done:
        worktree = turn.worktree()
        git = worktree.git if worktree else None
        await copy_in(turn.project, turn.workspace, executor.copies, git)
        if executor.prepare:
            await _prepare(turn, executor.prepare)
        await preparation.finish(git)
    await _merge_incoming(turn)


async def _prepare(turn: TurnHandle, command: tuple[str, ...]) -> None:
    with turn.sandbox.preparing() if turn.sandbox else nullcontext():
        await finish_step("prepare", command, await turn.start_process(turn.locate(command)))
    await turn.end_processes()


async def finish_step(name: str, command: tuple[str, ...], process: Process) -> str:
    """Wait for one of the commands in bide.toml, and return the last of its output. Raises BideError if it fails."""
    if status := await process.wait():
        raise BideError(
            "workspace_error",
            f"{name} (`{shlex.join(command)}`) exited with status {status}. Correct that, then resume the ticket.\n"
            + process.tail(),
        )
    return process.tail()


async def _make_worktree(turn: TurnHandle) -> None:
    is_new = turn.record.tree is None
    if is_new:
        # Stored before it is made, so that a crash leaves no branch that the ticket does not know of.
        await turn.write(Place(turn.number, await plan_tree(turn.project, turn.record)))
    worktree = turn.worktree()
    if worktree and not await worktree.exists():
        Preparation(turn.workspace).forget()
        await worktree.create()
        if turn.sandbox and worktree.tree.snapshot == worktree.tree.base and not turn.record.starts_from:
            turn.sandbox.begin_with_users_files()
        turn.output.progress(f"{'Made' if is_new else 'Restored'} its worktree, on {worktree.tree.branch}")
    await _merge_incoming(turn)


async def _merge_incoming(turn: TurnHandle) -> None:
    """The work of its dependencies, and of the children that hand theirs back."""
    while (commits := turn.record.incoming) and turn.record.stage == "work" and (worktree := turn.worktree()):
        if missing := [commit for commit in commits if not await worktree.repository.commit_of(commit)]:
            raise BideError(
                "workspace_error",
                f"The work to merge ({missing[0][:12]}) is not in this host's repository. Fetch it from the host that "
                "did it (git fetch THAT_REPOSITORY 'refs/bide/*:refs/bide/*'), then resume the ticket.",
            )
        tree, before = worktree.tree, await worktree.snapshot()
        conflicts = await worktree.take_in(before, commits)
        head = await worktree.snapshot()
        # What it starts from is no part of its own diff.
        base = head if before == tree.base and not turn.record.children and not conflicts else tree.base
        tree = tree.model_copy(update={"base": base, "snapshot": head, "conflicts": (*tree.conflicts, *conflicts)})
        await turn.write(Place(turn.number, tree, commits, conflicts))


def _make_directory(turn: TurnHandle) -> None:
    Preparation(turn.workspace).forget()
    turn.workspace.mkdir(parents=True)
    if turn.sandbox:
        turn.sandbox.begin_with_users_files()
    if turn.record.has_run and turn.record.turns > 1:
        raise BideError(
            "workspace_error",
            f"The workspace {turn.workspace} was deleted, and an empty one has taken its place. "
            "Put back any files that the ticket needs, then resume it.",
        )
