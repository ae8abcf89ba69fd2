"""Work that an executor calls ready, with the facts that bide found out about it."""

from datetime import datetime
from typing import Any, Literal

from schemas.values import Value

SEND_BACKS = 3
"""How many times in a row failing work goes back to its executor before a person sees it."""


_BIDES_OWN_CHECKS = ("pre-commit", "commit-msg", "conflicts", "can-be-merged")


class CheckResult(Value):
    name: str
    passed: bool
    output: str = ""
    base_output: str | None = None
    """What it printed without the work, if it fails then too."""
    base: str | None = None
    """The commit that it printed that on, unless it is the one that the work started from."""
    is_flaky: bool = False
    """Whether it passed only on its second try."""


class Changes(Value):
    """A summary of everything that a snapshot of a worktree changes."""

    snapshot: str
    base: str | None = None
    """The commit that the snapshot is compared with. The target gains the difference between the two."""
    paths: tuple[str, ...]
    lines: int | None
    """How many lines are added and removed, or None if a changed file is binary."""
    conflicts: tuple[str, ...] = ()
    """The files that still have a merge's conflict markers."""
    cannot_land: tuple[str, ...] = ()
    """Sentences about work that a merge would leave out, such as edits inside a submodule."""
    ignored: tuple[str, ...] = ()
    """Some of the files that were written, but that git ignores, and so are not part of the change."""
    adds_a_password: bool = False
    left_aside: tuple[str, ...] = ()
    """Describes each stash or commit of the executor's whose changes are not part of the work."""
    was_not_committed: bool = False
    """Whether bide made the snapshot, of files that the executor had not committed."""
    as_approved: bool = False
    """Whether it is work that was accepted before, and has only kept both sides of each conflict since."""


class Diff(Value):
    whole: str
    since_review: str | None = None
    """What changed since a person last replied to a review, if one has."""
    generated: tuple[str, ...] = ()
    """The files that the user's `.gitattributes` marks as generated."""


class Work(Value):
    """The work that an executor reported ready, with the results of its checks and the changes that it made."""

    summary: str = ""
    result: Any = None
    checks: tuple[CheckResult, ...] = ()
    changes: Changes | None = None
    since_approval: str = ""
    """If it was accepted before, who did that, and what it then met in the merge queue."""

    def is_unchecked(self) -> bool:
        """Say whether none of the checks in `bide.toml` has run on it."""
        return all(check.name in _BIDES_OWN_CHECKS for check in self.checks)


class Evidence(Value):
    """What bide has found out about work that is up for review."""

    conflicts_with: tuple[int, ...] = ()
    """The other open tickets whose work it conflicts with."""


QueueStatus = Literal["queued", "checking", "landing", "conflicts", "settling", "branch_busy", "branch_fails"]


class QueueEntry(Value):
    """A ticket whose accepted work has yet to land."""

    ticket: int
    title: str
    executor: str
    repo: str | None
    target: str | None
    status: QueueStatus
    reason: str
    """Finishes the sentence "It waits for ..."."""
    accepted_at: datetime


class PullRequest(Value):
    """Accepted work that has been pushed, and waits to be merged elsewhere."""

    commit: str
    """The commit that was last pushed."""
    url: str | None = None
    """It has none until it has been opened."""
