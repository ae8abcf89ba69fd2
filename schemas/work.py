"""Work that an executor calls ready, with the facts that bide found out about it."""

from typing import Any

from schemas.values import Value

SEND_BACKS = 3
"""How often failing work goes back to its executor before a person sees it."""


class CheckResult(Value):
    name: str
    passed: bool
    output: str = ""


class Changes(Value):
    """What a worktree's snapshot changes, as a whole."""

    snapshot: str
    paths: tuple[str, ...]
    lines: int | None
    """Added and removed. None if a file is binary."""
    conflicts: tuple[str, ...] = ()
    """Files that still have a merge's conflict markers."""


class Diff(Value):
    whole: str
    since_review: str | None = None
    """What changed since a person last replied to a review, if one has."""


class Work(Value):
    summary: str = ""
    result: Any = None
    checks: tuple[CheckResult, ...] = ()
    changes: Changes | None = None
