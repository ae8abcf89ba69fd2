"""Tracks one run of a flow from the top. Calls are answered from the journal until it runs out, and then made for
real.
"""

import inspect
import json
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

from pydantic_core import to_jsonable_python

from executors.protocol import Channel
from executors.python.errors import Refused
from executors.python.journal import Journal
from schemas import sizes
from schemas.actions import Actions
from schemas.reports import Report
from schemas.values import JsonObject


class Unwind(BaseException):
    """Raised through a flow to end the turn. It is not an `Exception`, so that it passes the flow's own handlers."""


class Replay:
    def __init__(self, channel: Channel) -> None:
        self.channel = channel
        self.journal = Journal(channel.journal, channel.inputs)
        self.unwound = False
        """Whether the flow has asked to wait. From then on, every call raises `Unwind` again."""
        self.report: Report | None = None
        self._saved_state = json.dumps(channel.state)
        self._errors: dict[int, Exception] = {}
        """The errors that calls have raised in this run, by their position in the journal."""
        self._last_success = -1
        self._busy = False

    @contextmanager
    def call(self, call: str, name: str) -> Iterator[JsonObject | None]:
        """Yield the journal's entry for this call, or None if it has yet to be made. Raise its error if it had one."""
        if self.unwound:
            raise Unwind
        if self._busy:
            raise RuntimeError(f"job.{call} was called during another call on the job. Await one at a time.")
        self._busy = True
        try:
            position, entry = self.journal.recall(call, name) or (self._last_success, None)
            if entry and "value" not in entry:
                self._errors[position] = (
                    Refused(entry["refused"]) if "refused" in entry else _rebuild_error(*entry["raised"])
                )
                raise self._errors[position]
            self._last_success = position
            yield entry
        finally:
            self._busy = False

    async def run(self, call: str, name: str, function: Callable[[], Any], if_it_raises: Actions) -> JsonObject:
        """Call the function, record its result or its error, and make a checkpoint."""
        try:
            value = function()
            if inspect.isawaitable(value):
                value = await value
            value = as_json(value, f"The result of the {call}")
        except Exception as error:
            # The error is recorded, so that a flow which handles it takes the same path in later turns.
            raised = [
                type(error).__module__,
                type(error).__qualname__,
                str(error).encode(errors="replace").decode(),
            ]
            position = self.journal.add({"call": call, "name": name, "raised": raised})
            self._errors[position] = error
            await self.channel.checkpoint(self.take_changed_state(), self.journal.take_unsaved(), if_it_raises)
            raise
        value = self.record_result(call, name, value)
        await self.channel.checkpoint(self.take_changed_state(), self.journal.take_unsaved())
        return {"value": value}

    def record_result(self, call: str, name: str, value: Any, *took: int) -> Any:
        """Record a call's result, and the positions of the inputs that it used up.

        Return a copy of the result, so that what the flow does to it cannot reach the journal.
        """
        self._last_success = self.journal.add({"call": call, "name": name, "value": value, "took": took})
        return json.loads(json.dumps(value))

    def raise_refused(self, call: str, name: str, reason: str, *took: int) -> NoReturn:
        """Record that a call was refused, and raise `Refused`."""
        position = self.journal.add({"call": call, "name": name, "refused": reason, "took": took})
        self._errors[position] = Refused(reason)
        raise self._errors[position]

    def wait(self, call: str, name: str, report: Report, **details: Any) -> NoReturn:
        """Record that the flow waits in this call, and end the turn with the report."""
        self.journal.add({"waiting": call, "name": name, **details})
        self.unwind(report)

    def unwind(self, report: Report | None) -> NoReturn:
        """End the turn with the report, which is None if the gate has suspended the turn."""
        self.unwound, self.report = True, report
        raise Unwind

    def forget_errors(self, fatal: BaseException | None) -> None:
        """Mark the calls whose errors the flow did not get past, so that a retry makes them again."""
        chain: list[BaseException] = []
        while fatal and fatal not in chain:
            chain.append(fatal)
            fatal = fatal.__cause__ or fatal.__context__
        for position, error in self._errors.items():
            if position > self._last_success or error in chain:
                self.journal.add({"forget": position})

    def take_changed_state(self) -> JsonObject | None:
        """Return the state if it has changed since the last call, and otherwise None. The caller must store it."""
        state: JsonObject = as_json(self.channel.state, "job.state")
        text = json.dumps(state)
        if text == self._saved_state:
            return None
        self._saved_state = text
        return state


def as_json(value: Any, what: str) -> Any:
    """Convert a value to plain JSON data, and check its size. `what` names the value in an error."""
    try:
        plain = to_jsonable_python(value)
    except ValueError as error:
        raise TypeError(f"{what} cannot be stored as JSON. {error}") from None
    sizes.check_size(plain, what, sizes.STATE)
    return plain


def _rebuild_error(module: str, name: str, message: str) -> Exception:
    """Recreate a recorded exception without calling its constructor. Use RuntimeError if its class is not found."""
    error_class: Any = sys.modules.get(module)
    for attribute in name.split("."):
        error_class = getattr(error_class, attribute, None)
    try:
        error: Exception = error_class.__new__(error_class)
    except TypeError:
        error = RuntimeError()
    error.args = (message,)
    return error
