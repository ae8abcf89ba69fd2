"""Work that an executor calls ready, with the facts that bide found out about it."""

from typing import Any

from schemas.values import Value


class CheckResult(Value):
    name: str
    passed: bool
    output: str = ""


class Work(Value):
    summary: str = ""
    result: Any = None
    checks: tuple[CheckResult, ...] = ()
