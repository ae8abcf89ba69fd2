"""One run of a flow from the top: calls come from the journal until it runs out, and are then made for real."""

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
    """Ends the turn. Not an `Exception`, so that it passes the flow's own handlers."""


class Replay:
    def __init__(self, channel: Channel) -> None:
        self.channel = channel
        self.journal = Journal(channel.journal, channel.inputs)
        self.unwound = False
        self.report: Report | None = None
        self._saved_state = json.dumps(channel.state)
        self._errors: dict[int, Exception] = {}
        self._last_success = -1
        self._busy = False

    @contextmanager
    def call(self, call: str, name: str) -> Iterator[JsonObject | None]:
        """Yields the journal's entry for this call, or None if it has yet to be made."""
        if self.unwound:
            raise Unwind
        if self._busy:
            raise RuntimeError(f"job.{call} was called during another call on the job. Await one at a time.")
        self._busy = True
        try:
            at, entry = self.journal.recall(call, name) or (self._last_success, None)
            if entry and "value" not in entry:
                self._errors[at] = Refused(entry["refused"]) if "refused" in entry else _rebuild(*entry["raised"])
                raise self._errors[at]
            self._last_success = at
            yield entry
        finally:
            self._busy = False

    async def run(self, call: str, name: str, function: Callable[[], Any], if_it_raises: Actions) -> JsonObject:
        try:
            value = function()
            value = as_json(await value if inspect.isawaitable(value) else value, f"The result of the {call}")
        except Exception as error:
            # Journalled, so that a flow which handles the error takes the same path in later turns.
            raised = [
                type(error).__module__,
                type(error).__qualname__,
                str(error).encode(errors="replace").decode(),
            ]
            self._errors[self.journal.add({"call": call, "name": name, "raised": raised})] = error
            await self.channel.checkpoint(self.new_state(), self.journal.unsaved(), if_it_raises)
            raise
        value = self.done(call, name, value)
        await self.channel.checkpoint(self.new_state(), self.journal.unsaved())
        return {"value": value}

    def done(self, call: str, name: str, value: Any, *took: int) -> Any:
        """Returns a copy, so that what the flow does to it cannot reach the journal."""
        self._last_success = self.journal.add({"call": call, "name": name, "value": value, "took": took})
        return json.loads(json.dumps(value))

    def refused(self, call: str, name: str, reason: str, *took: int) -> NoReturn:
        at = self.journal.add({"call": call, "name": name, "refused": reason, "took": took})
        self._errors[at] = Refused(reason)
        raise self._errors[at]

    def wait(self, call: str, name: str, report: Report, **terms: Any) -> NoReturn:
        self.journal.add({"waiting": call, "name": name, **terms})
        self.unwind(report)

    def unwind(self, report: Report | None) -> NoReturn:
        self.unwound, self.report = True, report
        raise Unwind

    def forget_errors(self, fatal: BaseException | None) -> None:
        """Let a retry make again the calls whose errors the flow did not get past."""
        chain: list[BaseException] = []
        while fatal and fatal not in chain:
            chain.append(fatal)
            fatal = fatal.__cause__ or fatal.__context__
        for at, error in self._errors.items():
            if at > self._last_success or error in chain:
                self.journal.add({"forget": at})

    def new_state(self) -> JsonObject | None:
        state: JsonObject = as_json(self.channel.state, "job.state")
        if (text := json.dumps(state)) == self._saved_state:
            return None
        self._saved_state = text
        return state


def as_json(value: Any, what: str) -> Any:
    try:
        plain = to_jsonable_python(value)
    except ValueError as error:
        raise TypeError(f"{what} cannot be stored as JSON. {error}") from None
    sizes.check_size(plain, what, sizes.STATE)
    return plain


def _rebuild(module: str, name: str, message: str) -> Exception:
    kind: Any = sys.modules.get(module)
    for attribute in name.split("."):
        kind = getattr(kind, attribute, None)
    try:
        error: Exception = kind.__new__(kind)
    except TypeError:
        error = RuntimeError()
    error.args = (message,)
    return error
