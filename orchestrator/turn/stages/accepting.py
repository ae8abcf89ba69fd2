"""A turn that does `on_accept` with the snapshot that was accepted, and with nothing newer.

The merge queue does `merge` and `squash`. Such work gets this turn only to be sent back after a setback there.
"""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, nullcontext
from pathlib import Path

import anyio

from orchestrator.lifecycle.commands import Accepted, Ending, Pushed, SentBack
from orchestrator.turn.place.preparing import finish_step
from orchestrator.turn.running import RunningTurn
from orchestrator.turn.stages.settling import send_back
from orchestrator.workspace.branches import tip_of_target
from orchestrator.workspace.copying import copy_in
from orchestrator.workspace.diffs import base_of
from orchestrator.workspace.git import remotes
from orchestrator.workspace.git.signing import sign
from orchestrator.workspace.pruning import remove_workspace
from orchestrator.workspace.worktree import Worktree
from schemas.errors import BideError

_LONGEST_SUMMARY = 20_000


async def accept(turn: RunningTurn) -> Ending:
    ticket, worktree, on_accept = turn.ticket, turn.workplace.worktree(), turn.executor.on_accept
    changes, commit = ticket.changes(), None
    if worktree and changes:
        base, commit = changes.base or await base_of(worktree, changes.snapshot), await worktree.with_its_title(changes)
        if not (ticket.lands() or ticket.hands_work_back()):
            commit = await sign(worktree.repository, commit, base)
        if note := await worktree.go_back_to(commit):
            turn.output.progress(note)
        if ticket.hands_work_back():
            return Accepted(f"handed to its parent, ticket {ticket.relatives.parent}", commit)
        if ticket.lands():
            tip = await tip_of_target(worktree.repository, worktree.state.into)
            return await send_back(turn, worktree, base, commit, tip)
        if on_accept == "pull-request":
            return await push(turn, worktree, commit, base)
    branch = worktree.state.branch if worktree else ""
    if isinstance(on_accept, tuple):
        summary = ticket.shown_summary()[:_LONGEST_SUMMARY]
        facts = {"BIDE_TITLE": ticket.shown_title(), "BIDE_SUMMARY": summary, "BIDE_BRANCH": branch}
        return Accepted((await _run_command(turn, on_accept, facts)).rpartition("\n")[2], commit)
    return Accepted(f"kept on {branch}" if branch else "", commit)


async def _run_command(turn: RunningTurn, command: tuple[str, ...], facts: Mapping[str, str]) -> str:
    """It is the user's own, and usually needs their credentials, so it never runs in the sandbox."""
    place, worktree = turn.workplace, turn.workplace.worktree()
    await place.slot.take("ordinary")
    if not place.sandbox:
        process = await place.start_process(place.processes.locate(command), facts)
        return await finish_step("on_accept", command, process)
    async with _reviewed_files(turn, worktree) if worktree else nullcontext(place.location.folder) as folder:
        return await finish_step("on_accept", command, await place.processes.start_outside(command, folder, facts))


@asynccontextmanager
async def _reviewed_files(turn: RunningTurn, worktree: Worktree) -> AsyncIterator[Path]:
    """Check the branch out afresh. The worktree has ignored files too, such as `.venv`, which nobody reviewed."""
    location = worktree.location.for_a_trial()
    state = worktree.state.model_copy(update={"snapshot": await worktree.git("rev-parse", "HEAD")})
    try:
        await Worktree(location, state, worktree.title, sandboxed=True).create()
        await copy_in(location, turn.executor.copies, None)
        yield location.folder
    finally:
        with anyio.CancelScope(shield=True):
            await turn.workplace.end_processes()
            await anyio.to_thread.run_sync(remove_workspace, location)


async def push(turn: RunningTurn, worktree: Worktree, commit: str, base: str) -> Pushed | SentBack:
    state, git, checkout = worktree.state, worktree.repository, worktree.location.checkout
    remote = turn.project.config.current().remote_for(turn.ticket.spec.repo)
    if remote is None:
        advice = "Add a [sources.NAME] table of the kind github for this repository, then resume the ticket."
        raise BideError("invalid_config", f"No source in bide.toml can open its pull request. {advice}")
    target = await remotes.fetch_target(checkout, remote, state.into) if state.into else None
    if target is None:
        await tip_of_target(git, state.into)
    elif turn.ticket.run.landing and turn.ticket.run.landing.setback:
        return await send_back(turn, worktree, base, commit, target)
    if target is None or not await git.is_ancestor(base, target):
        raise BideError(
            "workspace_error",
            f"Nothing was pushed, because {state.into} on {remote} lacks {base[:12]}, which the work starts from. The "
            f"pull request would have more than was reviewed. Push {state.into}, then resume the ticket.",
        )
    tip = await remotes.fetch_tip(checkout, remote, state.branch)
    is_our_own = tip is not None and await git.commit_of(worktree.ref(tip, "pushed-"))
    if tip and not is_our_own and not await git.is_ancestor(tip, commit):
        return await _take_in_their_commits(turn, worktree, commit, tip, remote)
    # It is marked first, since a crash can come between the push and storing that.
    await git("update-ref", worktree.ref(commit, "pushed-"), commit)
    await remotes.push(checkout, remote, state.branch, commit, tip)
    return Pushed(commit)


async def _take_in_their_commits(turn: RunningTurn, worktree: Worktree, commit: str, tip: str, remote: str) -> SentBack:
    branch = worktree.state.branch
    if turn.ticket.run.pull_request is None:
        message = f"{remote} has a branch {branch} that is not this ticket's. Rename that one, then resume the ticket."
        raise BideError("workspace_error", message)
    conflicts = await worktree.take_in(commit, [tip])
    to_do = f"Resolve the conflicts in: {', '.join(conflicts)}." if conflicts else "Check that it all still works."
    reason = f"Somebody else has pushed to {branch}, and your worktree now has their commits too. {to_do}"
    return SentBack(reason, worktree.state.base, conflicts)
