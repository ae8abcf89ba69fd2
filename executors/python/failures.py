"""Reports the error that ended a flow, and decides which calls a retry makes again.

A call's error is **handled** once the flow has made another call in an `except` or `finally` block that the error was
passing through. That call may have undone earlier work, as by cancelling an order. So a handled error is always
replayed, even if the flow raised it again.
"""

import asyncio
import math
from collections.abc import Collection, Iterable, Sequence

from executors.loading import describe, where_raised
from executors.python.calls import Call, Timeout
from executors.python.errors import Refused, Transient
from executors.python.journal import label
from schemas.reports import Failed
from schemas.text.cutting import beginning


class Failure:
    def __init__(self, fatal: BaseException, calls: Sequence[Call], timeouts: Sequence[Timeout]) -> None:
        self._fatal, self._calls = fatal, calls
        self._ended = [call for call in calls if call.position is not None]
        self._raised = [call for call in self._ended if call.error]
        self._handled = _with_causes(call.handling for call in self._ended)
        self._chain = _with_causes([fatal], stop_at={id(call.error) for call in self._raised})
        """The errors that led to the end of the flow."""
        self._again, self._timeouts = self._what_to_repeat(timeouts)

    def entries_to_forget(self) -> list[int]:
        """Return the positions of the entries that a retry must do without, so that it makes those calls again."""
        positions = [call.position for call in self._again if call.position is not None]
        return sorted([*positions, *(timeout.position for timeout in self._timeouts)])

    def _what_to_repeat(self, timeouts: Sequence[Timeout]) -> tuple[set[Call], set[Timeout]]:
        unhandled = [call for call in self._raised if id(call.error) not in self._handled]
        failed = {call for call in unhandled if id(call.error) in self._chain}
        ran_out = {call.timeout for call in failed if call.cancellation and call.timeout}
        if not failed or any(isinstance(error, TimeoutError) for error in self._chain.values()):
            ran_out |= set(filter(self._was_left_unhandled, timeouts))
        if not failed:
            # The flow has raised an error of its own straight after these, so nothing has been built on them.
            failed = {it for it in unhandled if it.begun_when_given == len(self._calls) and not it.cancellation}
        failed |= {call for call in unhandled if call.cancellation and call.timeout in ran_out}
        first = min((call.begun_when_given for call in failed), default=len(self._calls))
        if any(call.number > first and isinstance(call.handling, asyncio.CancelledError) for call in self._ended):
            # A branch that the failure cancelled has tidied up, so it must not go on from where it was.
            return set(), set()
        failed |= {it for it in unhandled if it.cancellation and it.begun_when_given >= first and not it.timeout}
        return failed | set(filter(self._was_never_seen, unhandled)), ran_out

    def _was_left_unhandled(self, timeout: Timeout) -> bool:
        """Say whether it was followed by no call, or only by those of other branches while it ended its own."""
        later, task = self._calls[timeout.begun_when_given :], timeout.branch.task
        error = task.exception() if task.done() and not task.cancelled() else None
        has_ended_its_branch = id(error) in self._chain and id(error) not in self._handled
        return not later or (has_ended_its_branch and not any(timeout.branch in it.branch.line() for it in later))

    def _was_never_seen(self, call: Call) -> bool:
        """Say whether the flow was not given the error, or it ended a task whose parents then made no call."""
        task, parents = call.branch.task, call.branch.line()[:-1]
        was_caught = not task.done() or task.cancelled() or task.exception() is not call.error
        was_looked_at = any(it.branch in parents and it.number > call.begun_when_given for it in self._ended)
        return call.begun_when_given == math.inf or not (was_caught or was_looked_at)

    def report(self, earlier_entries: int) -> Failed:
        """`earlier_entries` is the length that the journal had when the turn began."""
        errors = _members_of(self._fatal)
        lines = list(dict.fromkeys(map(self._describe, errors)))
        if late := [call for call in self._raised if call.cancellation and call.timeout in self._timeouts]:
            lines.append(f"The time ran out in {_names_of(late)}.")
        kept = [call for call in self._raised if call not in self._again and (call.timeout or not call.cancellation)]
        replayed = [call for call in kept if id(call.error) in self._chain]
        transient = [error for error in errors if isinstance(error, Transient)]
        if len(transient) == len(errors) and not replayed:
            retry_at = max(filter(None, (error.retry_at for error in transient)), default=None)
            return Failed(error="\n".join(lines), transient=True, retry_at=retry_at)
        if replayed := replayed or ([] if self.entries_to_forget() else kept[-1:]):
            is_old = all((call.position or 0) < earlier_entries for call in replayed)
            lines.append(
                f"The flow made other calls after {_names_of(replayed)} failed, so "
                f"{'that error was only replayed' if is_old else 'resuming only replays that error'}, and the call is "
                "not made again. To run the whole flow again, with all its steps, use retry --fresh."
            )
        return Failed(error="\n".join(lines))

    def _describe(self, error: BaseException) -> str:
        call = next((call for call in self._again if call.error is error and call.kind in ("ask", "act")), None)
        if call is None or not isinstance(error, Refused):
            return describe(error)
        what = "question" if call.kind == "ask" else "action"
        name = beginning(call.name.partition("\0")[0], 200)
        return (
            f"The {what} {name!r} was refused: {error}\n"
            f"The flow cannot go on without it, because it does not catch Refused{where_raised(error)}. "
            "Resume the ticket to have it ask again, or stop it."
        )


def _names_of(calls: Iterable[Call]) -> str:
    return beginning(", ".join(dict.fromkeys(label(call.kind, call.name) for call in calls)), 500)


def _with_causes(errors: Iterable[BaseException | None], stop_at: Collection[int] = ()) -> dict[int, BaseException]:
    """Return the errors, the members of their groups and all their causes, by identity."""
    found: dict[int, BaseException] = {}
    left = list(errors)
    while left:
        error = left.pop()
        if error is not None and id(error) not in found:
            found[id(error)] = error
            if id(error) not in stop_at:
                left += [*_members_of(error), error.__cause__, error.__context__]
    return found


def _members_of(error: BaseException) -> list[BaseException]:
    if isinstance(error, BaseExceptionGroup):
        return [member for inner in error.exceptions for member in _members_of(inner)]
    return [error]
