"""A turn that does `on_accept` with the snapshot that was accepted, and with nothing newer."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, nullcontext
from pathlib import Path

from orchestrator.config.settings import Check
from orchestrator.lifecycle.commands import Accepted, SentBack
from orchestrator.runner.checks import run_commands
from orchestrator.runner.running import RunningTurn
from orchestrator.runner.setup import finish_step
from orchestrator.workspace.folders import copy_in
from orchestrator.workspace.landing import advance, one_merge_at_a_time
from orchestrator.workspace.worktree import Worktree
from schemas.errors import BideError


async def accept(turn: RunningTurn, checks: Mapping[str, Check]) -> Accepted | SentBack:
    worktree, work, on_accept = turn.workplace.worktree(), turn.ticket.run.work, turn.executor.on_accept
    assert work is not None
    snapshot = work.changes.snapshot if work.changes else None
    if worktree and snapshot:
        if (now := await worktree.snapshot()) != worktree.state.snapshot:
            turn.output.progress(f"Changes made after the review are left out, and kept at {worktree.ref(now)}")
        await worktree.restore(snapshot)
        if on_accept == "merge" and turn.ticket.relatives.starts_from and turn.ticket.relatives.parent:
            return Accepted(f"handed to its parent, ticket {turn.ticket.relatives.parent}")
        if on_accept == "merge":
            async with one_merge_at_a_time(turn.project.folder):
                return await _merge(turn, worktree, snapshot, checks)
    branch = worktree.state.branch if worktree else ""
    if isinstance(on_accept, tuple):
        facts = {"BIDE_TITLE": turn.ticket.spec.title, "BIDE_SUMMARY": work.summary[:20_000], "BIDE_BRANCH": branch}
        return Accepted((await _run_command(turn, on_accept, facts)).rpartition("\n")[2])
    return Accepted(f"kept on {branch}" if branch else "")


async def _run_command(turn: RunningTurn, command: tuple[str, ...], facts: Mapping[str, str]) -> str:
    """It is the user's own, and usually needs their credentials, so it never runs in the sandbox."""
    worktree = turn.workplace.worktree()
    if not turn.workplace.sandbox:
        return await finish_step("on_accept", command, await turn.workplace.start_command(command, env=facts))
    async with _reviewed_files(turn, worktree) if worktree else nullcontext(turn.workplace.folder) as folder:
        return await finish_step(
            "on_accept", command, await turn.workplace.processes.start_outside(command, folder, facts)
        )


@asynccontextmanager
async def _reviewed_files(turn: RunningTurn, worktree: Worktree) -> AsyncIterator[Path]:
    """A fresh checkout of the branch. The worktree has ignored files too, such as `.venv`, which nobody reviewed."""
    folder, git = worktree.sandbox_folder / "accepted", worktree.repository
    remove = ("worktree", "remove", "--force", "--force", str(folder))
    await git.attempt(*remove)
    await git("worktree", "add", "--quiet", "--force", str(folder), worktree.state.branch)
    try:
        await copy_in(turn.project.folder, folder, turn.executor.copies, None)
        yield folder
    finally:
        await turn.workplace.end_processes()
        await git.attempt(*remove)


async def _merge(
    turn: RunningTurn, worktree: Worktree, snapshot: str, checks: Mapping[str, Check]
) -> Accepted | SentBack:
    git, into = worktree.git, worktree.state.into
    while True:
        if not into or not (tip := await git.commit_of(f"refs/heads/{into}")):
            raise BideError(
                "workspace_error",
                f"There is no branch {into or 'that this ticket started from'} to merge into. The work is on "
                f"{worktree.state.branch}: merge it yourself and stop the ticket, "
                'or set on_accept = "keep" and resume.',
            )
        if await git.is_ancestor(snapshot, tip):
            return Accepted(f"{into} has its work")
        if conflicts := await worktree.merge(tip, f"Merge {into} into {worktree.state.branch}"):
            return SentBack(
                f"Your work was accepted, but {into} has moved, and merging it conflicts in: {', '.join(conflicts)}. "
                "That merge is in progress in your worktree. Edit those files to resolve it."
            )
        merged = await git("rev-parse", "HEAD")
        if merged != snapshot:
            results = await run_commands(turn, checks)
            await turn.workplace.end_processes()
            if failures := [f"The check {r.name!r} failed:\n{r.output}" for r in results if not r.passed]:
                intro = (
                    f"Your work was accepted, but fails together with {into}, which is now merged into your worktree."
                )
                return SentBack("\n\n".join([intro, *failures]))
        if await advance(worktree.repository, into, tip, merged):
            return Accepted(f"merged into {into} as {merged[:12]}")
        await worktree.restore(snapshot)
