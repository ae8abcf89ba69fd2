"""Finds the commit that a ticket's work starts from, which for a pull request is on the remote."""

from orchestrator.lifecycle.commands import SetWorktree
from orchestrator.turn.running import RunningTurn
from orchestrator.workspace.branches import first_commit_of, repository_of, require_the_project_in
from orchestrator.workspace.git import remotes
from orchestrator.workspace.git.commands import Git
from orchestrator.workspace.worktree import Worktree
from schemas.errors import BideError


async def start_of(turn: RunningTurn, usual_base: str | None) -> tuple[str | None, str]:
    """Return the ticket's base, and the commit that it would start from now."""
    ticket, source = turn.ticket, turn.workplace.location.source
    base, remote = ticket.spec.base or usual_base, turn.project.config.current().remote_for(ticket.spec.repo)
    names_the_remote = ticket.spec.start_from == f"{remote}/{base}"
    is_for_the_remote = turn.executor.on_accept == "pull-request" and not ticket.spec.start_from
    if not (base and remote and (names_the_remote or is_for_the_remote)):
        return await first_commit_of(source, ticket, usual_base)
    if ticket.relatives.starts_from:
        return base, ticket.relatives.starts_from
    git = await repository_of(source)
    theirs, own = await _tip_on(turn, git, remote, base), await git.tip_of(base)
    # Whoever submits a ticket on top of commits that they have yet to push wants it to have those.
    if theirs is None or (own and not names_the_remote and await git.is_ancestor(theirs, own)):
        return await first_commit_of(source, ticket, usual_base)
    if own and not await git.is_ancestor(own, theirs):
        turn.output.progress(f"It starts from {base} as {remote} has it, without the commits that only you have")
    await require_the_project_in(git, source, theirs)
    return base, theirs


async def _tip_on(turn: RunningTurn, git: Git, remote: str, branch: str) -> str | None:
    """Return where the remote's branch is. A remote that is down holds up no work."""
    try:
        return await remotes.fetch_target(git.folder, remote, branch)
    except BideError as error:
        turn.output.progress(f"{remote} could not be asked for {branch}, so this goes by your last fetch. {error}")
        return await git.commit_of(f"refs/remotes/{remote}/{branch}")


async def start_again_after_a_merge(turn: RunningTurn, worktree: Worktree) -> None:
    """Have a ticket that goes on after its pull request was merged start from the branch as it is now.

    After a squash, its old commits would otherwise be in its next pull request too. `rebuild` then moves the files.
    """
    run, git, state = turn.ticket.run, worktree.repository, worktree.state
    merged = run.accepted_commit
    if turn.executor.on_accept != "pull-request" or not (merged and turn.ticket.target()) or run.stage != "work":
        return
    if await _has(git, state.base, merged):
        return
    _, tip = await start_of(turn, state.into)
    if not await _has(git, tip, merged):
        return
    before = await worktree.snapshot()
    pushed = await git("for-each-ref", "--format=%(tree)", worktree.ref("*", "pushed-"))
    if await git.tree_of(before) not in pushed.split():
        turn.output.progress(f"Changes that its pull request lacked are left out, and kept at {worktree.ref(before)}")
    await git("update-ref", worktree.ref(tip), tip)
    update = {"base": tip, "snapshot": tip, "rebuilt": tip, "reviewed": None, "conflicts": ()}
    await turn.writer.write(SetWorktree(turn.writer.number, state.model_copy(update=update)))
    turn.output.progress(f"Brought its worktree up to date with {state.into}")


async def _has(git: Git, tip: str, commit: str) -> bool:
    return bool(await git.commit_of(commit)) and await git.is_ancestor(commit, tip)
