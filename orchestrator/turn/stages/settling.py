"""Sends back accepted work that cannot be merged, with its target merged into its worktree for the executor to mend."""

from orchestrator.lifecycle.commands import SentBack
from orchestrator.turn.running import RunningTurn
from orchestrator.workspace.generated import Preparation
from orchestrator.workspace.git.merges import read_versions
from orchestrator.workspace.worktree import Worktree

_KEEP_BOTH = (
    "Where both sides only added lines, keep one side's whole block and then the other's. If that is all that you "
    "change, the work needs no second review."
)


async def send_back(turn: RunningTurn, worktree: Worktree, base: str, snapshot: str, tip: str) -> SentBack:
    """The worktree must be at the accepted snapshot. The merge is not committed, since it is known not to work."""
    run, git, into = turn.ticket.run, worktree.git, worktree.state.into
    assert run.landing is not None and run.landing.setback is not None and run.work is not None
    setback = run.landing.setback
    # If the two share any other commit, a merge would bring in commits that the review did not show.
    is_a_merge = await git.maybe("merge-base", "--all", tip, snapshot) == base
    # A snapshot that bide made, and knows to fail, must not become part of the branch's history, unless it is pushed.
    has_failed = bool(setback.failures) or not all(check.passed for check in run.work.checks)
    drops_the_snapshot = has_failed and run.landing.approved.was_not_committed and not run.pull_request
    parents = (await git("rev-parse", f"{snapshot}^@")).split()
    is_a_merge = is_a_merge and not (drops_the_snapshot and (parents == [base] or len(parents) > 1))
    if is_a_merge:
        await worktree.merge(tip, "--no-ff", "--no-commit")
        if drops_the_snapshot:
            await git("update-ref", "HEAD", parents[0])
    else:
        change = await worktree.commit(await git.tree_of(snapshot), [base], worktree.title)
        await worktree.restore(tip)
        await worktree.combine("cherry-pick", "--no-commit", change)
    conflicts = await _keep_both_where_listed(turn, worktree)
    if not conflicts:
        Preparation(worktree.location).mark_as_not_done()
        is_alone = setback.tip == base
        failures = [f"The check {result.name!r} failed:\n{result.output}" for result in setback.failures]
        how = "fails together with" if failures else "could not be merged with"
        intro = f"Your work was accepted, but {how} {into}, which your worktree now has."
        if is_alone and failures:
            intro = "Your work was accepted, but fails in a fresh checkout. It may need a file that git ignores."
        return SentBack("\n\n".join([intro, *(failures or ["See that it still works."])]), tip)
    state = "That merge is in progress in your worktree."
    if not is_a_merge:
        state = f"Your worktree is now at the tip of {into}, with your work as changes that are not committed."
        await git("add", "--all", "--", *conflicts)
    intro = f"Your work was accepted, but {into} has moved, and merging it conflicts in: {', '.join(conflicts)}."
    gained = f"\n{into} has gained: {setback.met}" if setback.met else ""
    return SentBack(f"{intro} {state} Edit those files to resolve it.\n{_KEEP_BOTH}{gained}", tip, tuple(conflicts))


async def _keep_both_where_listed(turn: RunningTurn, worktree: Worktree) -> list[str]:
    """Return the files that still conflict."""
    git = worktree.git
    conflicts = read_versions(await git.names("ls-files", "--unmerged"))
    if settled := await turn.keep_both().settle(git, conflicts):
        await git("update-index", "-z", "--index-info", stdin="".join(settled.values()).encode())
        await git("checkout-index", "--force", "--index", "--", *settled)
    return [path for path in conflicts if path not in settled]
