"""A turn that does `on_accept` with the snapshot that was accepted, and with nothing newer."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, nullcontext
from pathlib import Path

from orchestrator.config import Check
from orchestrator.lifecycle.commands import Accepted, SentBack
from orchestrator.runner.checks import run_commands
from orchestrator.runner.handle import TurnHandle
from orchestrator.runner.setup import finish_step
from orchestrator.workspace.folders import copy_in
from orchestrator.workspace.landing import advance, one_merge_at_a_time
from orchestrator.workspace.worktree import Worktree
from schemas.errors import BideError


async def accept(turn: TurnHandle, checks: Mapping[str, Check]) -> Accepted | SentBack:
    worktree, work, on_accept = turn.worktree(), turn.record.work, turn.executor.on_accept
    assert work is not None
    snapshot = work.changes.snapshot if work.changes else None
    if worktree and snapshot:
        if (now := await worktree.snapshot()) != worktree.tree.snapshot:
            turn.output.progress(f"Changes made after the review are left out, and kept at {worktree.ref(now)}")
        await worktree.restore(snapshot)
        if on_accept == "merge" and turn.record.starts_from and turn.record.parent:
            return Accepted(f"handed to its parent, ticket {turn.record.parent}")
        if on_accept == "merge":
            async with one_merge_at_a_time(turn.project):
                return await _merge(turn, worktree, snapshot, checks)
    branch = worktree.tree.branch if worktree else ""
    if isinstance(on_accept, tuple):
        facts = {"BIDE_TITLE": turn.ticket.title, "BIDE_SUMMARY": work.summary[:20_000], "BIDE_BRANCH": branch}
        return Accepted((await _run_command(turn, on_accept, facts)).rpartition("\n")[2])
    return Accepted(f"kept on {branch}" if branch else "")


async def _run_command(turn: TurnHandle, command: tuple[str, ...], facts: Mapping[str, str]) -> str:
    """It is the user's own, and usually needs their credentials, so it never runs in the sandbox."""
    worktree = turn.worktree()
    if not turn.sandboxed:
        return await finish_step("on_accept", command, await turn.start_process(turn.locate(command), env=facts))
    async with _reviewed_files(turn, worktree) if worktree else nullcontext(turn.workspace) as folder:
        return await finish_step("on_accept", command, await turn.processes.start_outside(command, folder, facts))


@asynccontextmanager
async def _reviewed_files(turn: TurnHandle, worktree: Worktree) -> AsyncIterator[Path]:
    """A fresh checkout of the branch. The worktree has ignored files too, such as `.venv`, which nobody reviewed."""
    folder, git = worktree.sandbox_folder / "accepted", worktree.repository
    remove = ("worktree", "remove", "--force", "--force", str(folder))
    await git.attempt(*remove)
    await git("worktree", "add", "--quiet", "--force", str(folder), worktree.tree.branch)
    try:
        await copy_in(turn.project, folder, turn.executor.copies, None)
        yield folder
    finally:
        await turn.end_processes()
        await git.attempt(*remove)


async def _merge(
    turn: TurnHandle, worktree: Worktree, snapshot: str, checks: Mapping[str, Check]
) -> Accepted | SentBack:
    git, into = worktree.git, worktree.tree.into
    while True:
        if not into or not (tip := await git.commit_of(f"refs/heads/{into}")):
            raise BideError(
                "workspace_error",
                f"There is no branch {into or 'that this ticket started from'} to merge into. The work is on "
                f'{worktree.tree.branch}: merge it yourself and stop the ticket, or set on_accept = "keep" and resume.',
            )
        if await git.is_ancestor(snapshot, tip):
            return Accepted(f"{into} has its work")
        if conflicts := await worktree.merge(tip, f"Merge {into} into {worktree.tree.branch}"):
            return SentBack(
                f"Your work was accepted, but {into} has moved, and merging it conflicts in: {', '.join(conflicts)}. "
                "That merge is in progress in your worktree. Edit those files to resolve it."
            )
        merged = await git("rev-parse", "HEAD")
        if merged != snapshot:
            results = await run_commands(turn, checks)
            await turn.end_processes()
            if failures := [f"The check {r.name!r} failed:\n{r.output}" for r in results if not r.passed]:
                intro = (
                    f"Your work was accepted, but fails together with {into}, which is now merged into your worktree."
                )
                return SentBack("\n\n".join([intro, *failures]))
        if await advance(worktree.repository, into, tip, merged):
            return Accepted(f"merged into {into} as {merged[:12]}")
        await worktree.restore(snapshot)
