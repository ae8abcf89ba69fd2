"""Runs a flow from the top, and gives it the outcomes of its calls one at a time, in the order of its journal.

The flow runs in a task of its own. After each outcome it is left to run until it is quiet, and only then is it given
the next. That is the same for a recorded outcome and a new one, so every turn takes the same path. A call that the
journal does not have is held until the journal has run out, and is then made for real.
"""

import asyncio
import json
import time
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from contextvars import ContextVar
from typing import Any, NoReturn

import anyio

from executors.protocol import Channel
from executors.python import waits
from executors.python.calls import Call, Look, Work
from executors.python.checkpoints import Checkpoints
from executors.python.errors import Refused
from executors.python.event_loop import Timeout, take_over_timeouts, until_quiet, whose_code
from executors.python.journal import CallIds, Journal, JournalMismatch, label
from executors.python.raised import fields_of, rebuild
from schemas.reports import Report
from schemas.values import JsonObject

_last_call: ContextVar[str] = ContextVar("last_call")
"""The id of the last call of this task, or of the task that started it."""
_SPARE_SECONDS = 3
"""A branch may take this much longer to reach a call than it did when the call was recorded."""


class Unwind(BaseException):
    """Raised through a flow to end the turn. It is not an `Exception`, so that it passes the flow's own handlers."""


class Replay:
    def __init__(self, channel: Channel) -> None:
        self.channel = channel
        self.journal = Journal(channel.journal, channel.inputs)
        self.checkpoints = Checkpoints(channel, self.journal)
        self.calls: list[Call] = []
        """Every call of this run. A timeout that has run out is listed as one too."""
        self._open: dict[str, Call] = {}
        self._timeouts: dict[str, Timeout] = {}
        self._recorded = deque(sorted(self.journal.recorded.values()))
        self._new = deque[int]()
        """Both have the positions of entries whose outcomes the flow has yet to be given."""
        self._skipped: set[int] = set()
        self._ids, self._begun = CallIds(), 0
        self._last_given: Call | None = None
        self._started = self._last_progress = time.monotonic()
        self._changed = asyncio.Event()
        self.mark, self._inside_a_call = object(), object()
        """The values of `whose_code` in the flow's own code, and in the functions that it has bide call."""
        self._is_over = self._is_unwinding = False

    # What the flow's own tasks do

    def begin(self, kind: str, name: str, look: Look | None = None) -> Call:
        """Begin a call, which the caller must hand to `outcome_of` at once."""
        if self._is_over:
            self._unwind()
        if whose_code.get() is self._inside_a_call:
            raise RuntimeError(f"job.{kind} was called inside a step or an action. Call it from the flow itself.")
        self._begun += 1
        is_in_a_branch = self.is_in_a_branch(self._begun)
        id = self._ids.next(kind, name, _last_call.get("") if is_in_a_branch else None)
        _last_call.set(id)
        call = self._open[id] = Call(kind, name, id, self._begun, asyncio.current_task(), is_in_a_branch, look)
        self.calls.append(call)
        position = self.journal.recorded.get(id)
        if position is not None and "call" in self.journal.entries[position]:
            call.state, call.position = "ended", position
        elif look:
            call.state = "waiting"
        if position in self._skipped:
            self._recorded.appendleft(position)
        self._timeouts |= {timeout.id: timeout for timeout in take_over_timeouts(self.mark, id, self._timeout_is_due)}
        self._last_progress = time.monotonic()
        self._changed.set()
        return call

    def is_in_a_branch(self, number: int | None = None) -> bool:
        """Say whether the call of that number, or else the next, comes from another task than the flow's own."""
        is_from_an_older_journal = (number or self._begun + 1) <= self.journal.calls_without_ids
        return asyncio.current_task() is not self._task and not is_from_an_older_journal

    async def outcome_of(self, call: Call, work: Work | None = None) -> Any:
        """Return the call's value or raise its error, once its turn has come."""
        try:
            if work and call.state == "held":
                await self._make(call, work)
            if not self._is_unwinding:
                await call.may_go_on.wait()
        except asyncio.CancelledError as cancellation:
            await self._hold_back(call, cancellation)
        finally:
            del self._open[call.id]
            self._changed.set()
        if self._is_over or call.position is None:
            self._unwind()
        entry = self.journal.entries[call.position]
        if "value" in entry:
            # This is a copy, so that what the flow does to it cannot reach the journal.
            return json.loads(json.dumps(entry["value"]))
        if call.cancellation:
            call.error = call.cancellation
        elif call.error is None:
            call.error = Refused(entry["refused"]) if "refused" in entry else rebuild(entry)
        raise call.error

    async def _make(self, call: Call, work: Work) -> None:
        if self._recorded or self._calls_that_are("waiting"):
            await call.may_go_on.wait()
            call.may_go_on.clear()
        if self._is_over:
            return
        call.state = "running"
        outside = whose_code.set(self._inside_a_call)
        try:
            fields = await work()
        except (Exception, asyncio.CancelledError) as error:
            if isinstance(error, asyncio.CancelledError) and call.task and call.task.cancelling():
                raise
            call.error, fields = error, fields_of(error)
        finally:
            whose_code.reset(outside)
        if fields is None:
            call.state = "waiting"
            self._changed.set()
        else:
            self._record(call, fields)

    async def _hold_back(self, call: Call, cancellation: asyncio.CancelledError) -> None:
        """A cancellation is an outcome like any other, so it is recorded, and waits for its turn."""
        call.cancellation, call.cancelled_after = cancellation, self._last_given
        call.may_go_on.clear()
        is_recorded = call.position is not None and "cancelled" in self.journal.entries[call.position]
        if not (is_recorded or self._is_over):
            for queue in (self._recorded, self._new):
                if call.position is not None and call.position in queue:
                    queue.remove(call.position)
            call.error = cancellation
            self._record(call, {"cancelled": True})
        self._changed.set()
        with anyio.CancelScope(shield=True):
            while not (call.may_go_on.is_set() or self._is_unwinding):
                with suppress(asyncio.CancelledError):
                    await call.may_go_on.wait()

    def _record(self, call: Call, fields: JsonObject) -> None:
        call.state = "ended"
        call.position = self._add({"call": call.kind, **call.fields(), **fields})

    def _add(self, entry: JsonObject) -> int:
        self._new.append(self.journal.add(entry | self._time_taken()))
        self._changed.set()
        return self._new[-1]

    def _time_taken(self) -> JsonObject:
        seconds = int(time.monotonic() - self._started)
        return {"seconds": seconds} if seconds else {}

    def _timeout_is_due(self, timeout: Timeout) -> None:
        if not self._open or self._is_over:
            timeout.expire()
        elif timeout.is_running and timeout.id not in self.journal.recorded:
            self.journal.recorded[timeout.id] = self._add({"timeout": True, "id": timeout.id, "begun": self._begun})

    def _unwind(self) -> NoReturn:
        """A branch is cancelled, since that is the one exception that asyncio expects nobody to look at."""
        raise Unwind if asyncio.current_task() is self._task else asyncio.CancelledError

    # What the turn's task does

    async def run(self, flow: Callable[[], Awaitable[Report]]) -> Report | BaseException | None:
        """Return the report that the flow returns or waits with, or its error, or None if the gate suspended it."""
        scope = anyio.CancelScope()
        self._task = asyncio.create_task(self._run_flow(flow, scope))
        try:
            return await self._give_outcomes()
        except anyio.get_cancelled_exc_class():
            scope.cancel()
            raise
        finally:
            tasks = self._stop_calls(list(self._open.values()))
            if self._task not in tasks:
                self._task.cancel()
            await self._until_ended([self._task, *tasks], scope)

    async def _run_flow(self, flow: Callable[[], Awaitable[Report]], scope: anyio.CancelScope) -> Any:
        whose_code.set(self.mark)
        _last_call.set("")
        try:
            with scope:
                return await flow()
        except (Exception, SystemExit, Unwind, asyncio.CancelledError, BaseExceptionGroup) as error:
            return None if self._is_over else error
        finally:
            self._changed.set()

    def _stop_calls(self, calls: list[Call]) -> "list[asyncio.Task[Any]]":
        """Make those calls, and any that begin later, raise through the flow. Return their tasks."""
        self._is_over = self._is_unwinding = True
        for call in calls:
            call.may_go_on.set()
            if call.task and (call.task is not self._task or call.state == "running"):
                call.task.cancel()
        return [call.task for call in calls if call.task]

    @staticmethod
    async def _until_ended(tasks: "list[asyncio.Task[Any]]", scope: anyio.CancelScope) -> None:
        """The flow's `finally` blocks may take their time, unless the turn is cut short."""
        try:
            if not all(task.done() for task in tasks):
                await asyncio.wait(tasks)
        except asyncio.CancelledError:
            scope.cancel()
            for task in tasks:
                task.cancel()
            with anyio.CancelScope(shield=True):
                await asyncio.wait(tasks)
            raise

    async def _give_outcomes(self) -> Report | BaseException | None:
        await asyncio.sleep(0)
        while True:
            await until_quiet(self.mark)
            self._changed.clear()
            if self._task.done():
                return await self._finish(self._task.result())
            if self._recorded:
                await self._give_a_recorded_outcome()
            elif self._new and self.checkpoints.must_save(self._new[0]):
                await self._save()
            elif self._new:
                self._give(self._new.popleft())
            elif not await self._end_a_wait() and not self._start_held_calls():
                waiting = self._calls_that_are("waiting")
                if waiting and not self._calls_that_are("running"):
                    self._is_over = True
                    self.checkpoints.take_last_state()
                    return await waits.begin_waiting(self, waiting, self._timeouts, self._time_taken())
                await self._changed.wait()

    def _calls_that_are(self, state: str) -> list[Call]:
        return [call for call in self._open.values() if call.state == state]

    async def _save(self) -> None:
        await self.checkpoints.save(any(call.kind == "act" for call in self._calls_that_are("running")))

    def _give(self, position: int) -> None:
        entry = self.journal.entries[position]
        if "timeout" in entry:
            self._last_given = Call("timeout", "", entry["id"], self._begun, None, True, position=position)
            self._last_given.error = TimeoutError()
            self.calls.append(self._last_given)
            if entry["id"] in self._timeouts:
                self._timeouts[entry["id"]].expire()
        else:
            self._last_given = self._open[entry["id"]]
            self._last_given.look = None
            self._last_given.may_go_on.set()
        self._last_given.begun_when_given, self._last_progress = self._begun, time.monotonic()

    async def _give_a_recorded_outcome(self) -> None:
        """Give the next one if the flow has come to it. Otherwise wait for that, for as long as it could take."""
        position = self._recorded[0]
        entry = self.journal.entries[position]
        call = self._open.get(entry["id"])
        is_optional = position < self.journal.optional_before
        patience = self._last_progress + entry.get("seconds", 0) + _SPARE_SECONDS - time.monotonic()
        if "timeout" in entry:
            is_ready = self._begun >= entry["begun"] or (self._open and (is_optional or patience < 0))
        else:
            is_ready = call is not None and (call.cancellation or "cancelled" not in entry)
        if is_ready:
            self._recorded.popleft()
            if "waiting" not in entry:
                self._give(position)
        elif not self._open:
            await self._changed.wait()
        elif is_optional and call is None:
            self._skipped.add(self._recorded.popleft())
        else:
            self._refuse_a_changed_flow(entry, has_waited_enough=patience < 0)
            with anyio.move_on_after(patience):
                await self._changed.wait()

    def _refuse_a_changed_flow(self, entry: JsonObject, has_waited_enough: bool) -> None:
        if "timeout" in entry:
            return
        if entry["id"] in self._open:
            if has_waited_enough:
                raise JournalMismatch(entry, "does not cancel it")
            return
        # The flow's own task cannot come to one call while it is in another.
        others = [call for call in self._open.values() if not call.is_in_a_branch and "branch" not in entry]
        if others or has_waited_enough:
            found = (others or list(self._open.values()))[-1]
            raise JournalMismatch(entry, f"calls {label(found.kind, found.name)}")

    async def _end_a_wait(self) -> bool:
        """End one wait whose reply has come or whose time is up. Say whether there is now an outcome to give."""
        if any(call.kind == "receive" for call in self._calls_that_are("waiting")):
            self.journal.add_inputs(await self.channel.new_inputs())
        for call in self._calls_that_are("waiting"):
            if self._new:
                break
            found = call.look(call.id) if call.look else None
            if isinstance(found, dict):
                self._record(call, found)
            elif timeout := waits.overdue_timeout(self, call, self._timeouts):
                self._timeout_is_due(timeout)
        return bool(self._new)

    def _start_held_calls(self) -> bool:
        """A wait lets the calls that begin beside it start. After those, it has to wait only while some are running."""
        held, waiting = self._calls_that_are("held"), self._calls_that_are("waiting")
        is_time_to_wait = waiting and all(call.has_let_others_start for call in waiting)
        if is_time_to_wait and not self._calls_that_are("running"):
            return False
        for call in waiting:
            call.has_let_others_start = True
        for call in held:
            call.may_go_on.set()
        return bool(held)

    async def _finish(self, result: Report | BaseException) -> Report | BaseException:
        """Keep what the calls that are still running come to, except for the steps that a flow returned without."""
        has_failed = isinstance(result, BaseException)
        for position in [] if has_failed else self._recorded:
            entry = self.journal.entries[position]
            if position >= self.journal.optional_before and not {"branch", "timeout"} & entry.keys():
                raise JournalMismatch(entry, "returns")
        kept = [call for call in self._calls_that_are("running") if has_failed or call.kind == "act"]
        self._stop_calls([call for call in self._open.values() if call not in kept])
        while True:
            self._changed.clear()
            if any(map(self.checkpoints.must_save, self._new)):
                await self._save()
            elif any(call.id in self._open for call in kept):
                await self._changed.wait()
            else:
                return result
