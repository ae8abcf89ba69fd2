"""Work that an executor calls ready, with the facts that bide found out about it."""

from datetime import datetime
from typing import Any, Literal

from schemas.attachments import Attachment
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
    was_cut_short: bool = False
    """Whether it could not be started, or reached its time limit."""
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
    weakened_tests: dict[str, str] | None = None
    """What it does to each test file that it weakens. This and the next are None until they have been looked into."""
    sensitive: dict[str, str] | None = None
    """What kind of file each is that deserves a closer look."""
    tests_notice: bool | None = None
    """Whether its tests fail without the rest of it."""
    why_tests_notice: str = "no check that runs tests has run"
    """The reason for that, or for not knowing."""

    def size(self) -> str:
        lines = "" if self.lines is None else f", {self.lines:,} line{'s' * (self.lines != 1)}"
        return f"{len(self.paths):,} file{'s' * (len(self.paths) != 1)}{lines}"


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
    attachments: tuple[Attachment, ...] = ()
    """The screenshots and logs that the executor sent with its report."""

    def checks_ran(self) -> tuple[str, ...]:
        """Return the names of the checks in `bide.toml` that have run on it."""
        return tuple(check.name for check in self.checks if check.name not in _BIDES_OWN_CHECKS)


class Evidence(Value):
    """What bide itself has found out about work that is up for review."""

    checks_ran: tuple[str, ...] = ()
    tests_notice: bool | None = None
    weakened_tests: tuple[str, ...] = ()
    sensitive: tuple[str, ...] = ()
    conflicts_with: tuple[int, ...] = ()
    """The other open tickets whose work it conflicts with."""

    @classmethod
    def of(cls, work: Work, conflicts_with: tuple[int, ...]) -> "Evidence":
        changes = work.changes or Changes(snapshot="", paths=(), lines=None)
        return cls(
            checks_ran=work.checks_ran(),
            tests_notice=changes.tests_notice,
            weakened_tests=tuple(changes.weakened_tests or ()),
            sensitive=tuple(changes.sensitive or ()),
            conflicts_with=conflicts_with,
        )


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


class Preview(Value):
    """The dev server of work that is up for review."""

    ticket: int
    attention: str
    url: str
    """Only a browser on the machine that runs it can open this."""
    status: Literal["starting", "running", "failed"] = "starting"
    error: str = ""
    log: str
    """The path of the file that has what it prints."""
    workspace: str | None = None
    """The copy of the work that it serves, which is thrown away when it ends."""
