"""Builds a ticket's worktree on the work of the tickets below it, and rebuilds it when that has changed."""

from orchestrator.lifecycle.commands import SetWorktree
from orchestrator.turn.running import RunningTurn
from orchestrator.turn.stages.starting import start_of
from orchestrator.workspace.diffs import base_of
from orchestrator.workspace.generated import Preparation
from orchestrator.workspace.git import remotes
from orchestrator.workspace.git.commands import Git
from orchestrator.workspace.git.merges import apply_change, merge
from orchestrator.workspace.worktree import Worktree
from schemas.errors import BideError


class NoFoundation(Exception):
    """The tickets below conflict with each other. The merge queue will settle that, as they land."""


async def foundation_of(turn: RunningTurn, tip: str) -> str:
    """Return a commit that has the work of all the tickets below this one. `tip` has those that have landed."""
    below, place = turn.ticket.relatives.below.values(), turn.workplace
    commits = [it.commit for it in below if it.commit and not it.has_landed]
    if not commits:
        return tip
    scratch = Worktree.for_a_trial(place.location, tip, place.sandbox is not None)
    git, remote = scratch.repository, turn.project.config.current().remote_for(turn.ticket.spec.repo)
    for commit in commits:
        if remote and not await git.commit_of(commit):
            await remotes.fetch(place.location.checkout, remote, commit)
    # A pull request that has been merged is in the remote's branch.
    in_the_tip = [
        it.has_landed or (it.has_succeeded and it.commit and await git.is_ancestor(it.commit, tip)) for it in below
    ]
    top, *others = [tip, *commits] if any(in_the_tip) else commits
    for other in others:
        if await git.is_ancestor(top, other):
            top = other
        elif not await git.is_ancestor(other, top):
            merged = await merge(git, top, other)
            if not merged.is_clean:
                raise NoFoundation(f"The work of the tickets below it conflicts in: {', '.join(merged.conflicts)}")
            top = await scratch.commit(merged.files, [top, other], f"The work below ticket {turn.ticket.id}")
    return top


async def require_incoming(turn: RunningTurn, git: Git) -> None:
    """See that this host has each commit that is to be merged into the ticket's worktree."""
    commits = turn.ticket.relatives.incoming
    if remote := turn.project.config.current().remote_for(turn.ticket.spec.repo):
        # A dependency's pull request was merged there.
        for commit in commits:
            await remotes.fetch(turn.workplace.location.checkout, remote, commit)
    if missing := [commit for commit in commits if not await git.commit_of(commit)]:
        raise BideError(
            "workspace_error",
            f"The work to merge ({missing[0][:12]}) is not in this host's repository. Fetch it from the host that "
            "did it (git fetch THAT_REPOSITORY 'refs/bide/*:refs/bide/*'), then resume the ticket.",
        )


async def rebuild(turn: RunningTurn) -> None:
    """Put the ticket's own change on the work below it as that is now, as changes that are not committed."""
    await _finish_rebuilding(turn)
    ticket, worktree = turn.ticket, turn.workplace.worktree()
    assert worktree is not None
    built_on = ticket.foundation()
    if worktree.state.built_on == built_on or ticket.run.stage == "accept":
        return
    _, tip = await start_of(turn, worktree.state.into)
    base, before = await foundation_of(turn, tip), await worktree.snapshot()
    merged = await apply_change(worktree.repository, await base_of(worktree, before), before, base)
    commit, conflicts = await worktree.commit(merged.files, [base], worktree.title), tuple(merged.conflicts)
    await worktree.repository("update-ref", worktree.ref(commit), commit)
    # Markers that an earlier rebuild left are part of its change by now, and apply without a conflict.
    marked = tuple(dict.fromkeys([*worktree.state.conflicts, *conflicts]))
    update = {"base": base, "snapshot": commit, "rebuilt": commit, "built_on": built_on, "conflicts": marked}
    await turn.writer.write(SetWorktree(turn.writer.number, worktree.state.model_copy(update=update), (), conflicts))
    turn.output.progress(f"Rebuilt its work on {base[:12]}, since what it is built on has changed")
    await _finish_rebuilding(turn)


async def _finish_rebuilding(turn: RunningTurn) -> None:
    worktree = turn.workplace.worktree()
    if worktree and (commit := worktree.state.rebuilt):
        await worktree.restore(commit)
        await worktree.git("reset", "--quiet", "--soft", worktree.state.base)
        worktree.forget_its_sandboxs_git()
        Preparation(worktree.location).mark_as_not_done()
        update = {"rebuilt": None, "snapshot": commit}
        await turn.writer.write(SetWorktree(turn.writer.number, worktree.state.model_copy(update=update)))
