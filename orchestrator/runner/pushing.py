"""Pushes accepted work for its pull request, so that the pull request has the reviewed diff and nothing else."""

from orchestrator.lifecycle.commands import Pushed, SentBack
from orchestrator.runner.running import RunningTurn
from orchestrator.workspace import remotes
from orchestrator.workspace.branches import tip_of_target
from orchestrator.workspace.worktree import Worktree
from schemas.errors import BideError


async def push(turn: RunningTurn, worktree: Worktree, commit: str, base: str) -> Pushed | SentBack:
    state, git, checkout = worktree.state, worktree.repository, worktree.location.checkout
    remote = turn.project.config.current().remote_for(turn.ticket.spec.repo)
    if remote is None:
        advice = "Add a [sources.NAME] table of the kind github for this repository, then resume the ticket."
        raise BideError("invalid_config", f"No source in bide.toml can open its pull request. {advice}")
    await tip_of_target(git, state.into)
    target = await remotes.fetch_tip(checkout, remote, state.into or "")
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
