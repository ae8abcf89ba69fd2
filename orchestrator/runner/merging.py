"""Brings accepted work on to the user's branch, checked together with whatever that has gained since the review."""

from collections.abc import Mapping

from orchestrator.config.settings import Check
from orchestrator.lifecycle.commands import Accepted, Checked, Ending, SentBack, TargetBusy
from orchestrator.runner.checks import compare_with_the_base, run_commands
from orchestrator.runner.running import RunningTurn
from orchestrator.workspace.branches import tip_of_target
from orchestrator.workspace.diffs import changes_of
from orchestrator.workspace.landing import Conflict, Reviewed, add_to_tip, squash_message
from orchestrator.workspace.signing import sign
from orchestrator.workspace.target import advance, operation_on
from orchestrator.workspace.worktree import Worktree


async def merge(turn: RunningTurn, worktree: Worktree, reviewed: Reviewed, checks: Mapping[str, Check]) -> Ending:
    """The worktree must be at the reviewed snapshot. If the branch moves meanwhile, this starts again."""
    repository, into = worktree.repository, worktree.state.into
    squash, message = turn.executor.on_accept == "squash", squash_message(turn.ticket.shown_title(), turn.summary())
    # A crash can come between moving the branch and storing that. This ref lets the next turn tell.
    attempt = worktree.ref(reviewed.snapshot, "landing-")
    while True:
        tip = await tip_of_target(repository, into)
        assert into is not None
        if command := operation_on(worktree.location.checkout, into):
            return TargetBusy(f"the `git {command}` on {into} to be finished or aborted")
        landed = await repository.commit_of(attempt)
        if landed and await repository.is_ancestor(landed, tip):
            await worktree.restore(landed)
            return Accepted(f"merged into {into} as {landed[:12]}", landed, is_on_target=True)
        commit = await add_to_tip(worktree, reviewed, tip, squash, message)
        if isinstance(commit, Conflict):
            return _conflict(into, tip, commit)
        if commit != tip:
            commit = await sign(repository, commit, tip)
        if commit != reviewed.snapshot:
            await worktree.restore(commit)
        if commit == tip:
            return Accepted(f"{into} has its work", tip, is_on_target=True)
        if await repository.tree_of(commit) != await repository.tree_of(reviewed.snapshot):
            failure = await _check_together(turn, worktree, commit, tip, checks)
            if failure:
                return failure
        await repository("update-ref", attempt, commit)
        if await advance(turn.project.folders.data, repository, into, tip, commit):
            return Accepted(f"merged into {into} as {commit[:12]}", commit, is_on_target=True)
        await worktree.restore(reviewed.snapshot)


def _conflict(into: str, tip: str, conflict: Conflict) -> SentBack:
    if conflict.is_a_merge:
        state = "That merge is in progress in your worktree."
    else:
        state = f"Your worktree is now at the tip of {into}, with your work as changes that are not committed."
    reason = (
        f"Your work was accepted, but {into} has moved, and merging it conflicts in: {', '.join(conflict.files)}. "
        f"{state} Edit those files to resolve it."
    )
    return SentBack(reason, tip, tuple(conflict.files))


async def _check_together(
    turn: RunningTurn, worktree: Worktree, commit: str, tip: str, checks: Mapping[str, Check]
) -> Ending | None:
    """Return how the turn ends if a check fails on the commit that would land."""
    work = turn.ticket.run.work
    assert work is not None
    # A person who accepted work with a failing check has already decided about that one.
    excused = [result for result in work.checks if not result.passed and result.name in turn.executor.checks]
    results = await run_commands(turn, checks, but=[result.name for result in excused])
    await turn.workplace.end_processes()
    if all(result.passed for result in results):
        return None
    combined = await changes_of(worktree.at(worktree.state.model_copy(update={"base": tip})), commit)
    results = await compare_with_the_base(turn, checks, results, combined[0])
    if any(result.base_output is not None for result in results):
        return Checked((*excused, *results), combined)
    failures = [f"The check {result.name!r} failed:\n{result.output}" for result in results if not result.passed]
    intro = f"Your work was accepted, but fails together with {worktree.state.into}, which your worktree now has."
    return SentBack("\n\n".join([intro, *failures]), tip)
