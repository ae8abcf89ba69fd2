"""One call that a flow has made on its `Job`, from its beginning until the flow is given its outcome."""

import asyncio
import math
import sys
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from schemas.reports import Report
from schemas.values import JsonObject

Work = Callable[[], Awaitable[JsonObject | None]]
"""Makes a call for real. It returns the fields of the call's entry, or None if the gate has suspended it."""
Look = Callable[[str], JsonObject | Report]
"""Looks for what the call with this id waits for. It returns the fields of its entry, or the report to wait with."""


@dataclass(eq=False)
class Call:
    kind: str
    name: str
    id: str
    number: int
    """How many calls had begun in this run, counting this one."""
    task: "asyncio.Task[Any] | None"
    is_in_a_branch: bool
    look: Look | None = None
    hints: dict[str, str] = field(default_factory=dict)
    """Digests of its arguments, which tell it from calls of the same name in other branches."""
    handling: BaseException | None = field(default_factory=sys.exception)
    """The exception in whose `except` or `finally` block it was made."""
    state: Literal["held", "running", "waiting", "ended"] = "held"
    position: int | None = None
    """The position of the entry that says how it ended."""
    error: BaseException | None = None
    cancellation: asyncio.CancelledError | None = None
    """What the flow has cancelled it with. It is raised when the call's turn comes."""
    cancelled_after: "Call | None" = None
    """What the flow had last been given when it cancelled this."""
    begun_when_given: float = math.inf
    """How many calls had begun when the flow was given the outcome."""
    has_let_others_start: bool = False
    may_go_on: asyncio.Event = field(default_factory=asyncio.Event)


def part_of_the_failure(calls: Sequence[Call], fatal: BaseException) -> list[int]:
    """Return the positions of the entries that a retry must do without, so that it makes those calls again.

    They are the errors that the flow did not get past, and what it did to handle them. Other branches keep their work.
    """
    ended, chain = [call for call in calls if call.position is not None], _chain_of(fatal)
    failed = {call for call in ended if id(call.error) in chain}
    first = min((call.begun_when_given for call in failed), default=math.inf)
    errors = [call for call in ended if call.error]
    failed |= {call for call in errors if call.error is call.cancellation and call.begun_when_given >= first}
    handled = chain | {id(call.error) for call in failed}
    failed |= {call for call in ended if id(call.handling) in handled}
    last_success = max((call.number for call in ended if call.error is None and call not in failed), default=0)
    failed |= {call for call in errors if call.begun_when_given >= last_success}
    # Other branches go on after a step has failed, so their successes do not show that the flow got past it.
    failed |= {call for call in errors if call.is_in_a_branch and call.kind == "step" and not call.cancellation}
    failed |= {cause for call in failed if (cause := call.cancelled_after) and cause.kind == "timeout"}
    return sorted(call.position for call in failed if call.position is not None)


def _chain_of(fatal: BaseException) -> set[int]:
    """Return the identities of the error, of its causes, and of the members of any group among them."""
    chain, errors = set(), [fatal]
    while errors:
        error = errors.pop()
        if id(error) not in chain:
            chain.add(id(error))
            errors += [cause for cause in (error.__cause__, error.__context__) if cause is not None]
            errors += error.exceptions if isinstance(error, BaseExceptionGroup) else ()
    return chain
