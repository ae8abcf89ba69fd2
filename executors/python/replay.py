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
from executors.python.calls import Call, Look, Work
from executors.python.checkpoints import Checkpoints
from executors.python.errors import Refused
from executors.python.event_loop import Timeout, seconds_until_a_sleep_ends, take_over_timeouts, until_quiet, whose_code
from executors.python.journal import Journal
from executors.python.matching import Matcher
from executors.python.raised import fields_of, rebuild
from executors.python.recorded import Recorded
from executors.python.waits import Wait, need_a_person
from schemas.reports import Report
from schemas.values import JsonObject

_last_call: ContextVar[str] = ContextVar("last_call")
"""The id of the last call of this task, or of the task that started it."""
_SECONDS_FOR_SLEEPS = 10
"""Before the ticket goes idle, a branch that sleeps outside a step is given this long to make its next call."""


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
        self._matcher, self._begun = Matcher(self.journal), 0
        self._recorded = Recorded(self.journal, self._matcher)
        self._new = deque[int]()
        """The positions of this turn's entries whose outcomes the flow has yet to be given."""
        self._last_given: Call | None = None
        self._started = self._last_progress = time.monotonic()
        self._changed = asyncio.Event()
        self._in_the_flow, self._inside_a_call = object(), object()
        """The values of `whose_code` in the flow's own code, and in the functions that it has bide call."""
        self._is_over = False

    # What the flow's own tasks do

    def begin(self, kind: str, name: str, arguments: list[Any], look: Look | None = None) -> Call:
        """Begin a call, which the caller must hand to `outcome_of` at once."""
        if self._is_over:
            self._unwind()
        if whose_code.get() is self._inside_a_call:
            raise RuntimeError(f"job.{kind} was called inside a step or an action. Call it from the flow itself.")
        self._begun += 1
        is_in_a_branch = self.is_in_a_branch(self._begun)
        if is_in_a_branch:
            id, hints = self._matcher.in_a_branch(kind, name, _last_call.get(""), arguments)
        else:
            id, hints = self._matcher.in_order(kind, name), {}
        _last_call.set(id)
        call = self._open[id] = Call(kind, name, id, self._begun, asyncio.current_task(), is_in_a_branch, look, hints)
        self.calls.append(call)
        position = self.journal.recorded.get(id)
        if position is not None and "call" in self.journal.entries[position]:
            call.state, call.position = "ended", position
        elif look:
            call.state = "waiting"
        self._recorded.bring_back(position)
        self._take_over_timeouts(id)
        self._last_progress = time.monotonic()
        self._changed.set()
        return call

    def _take_over_timeouts(self, call: str | None = None) -> None:
        """Name the new timeouts after the call that begins now, or else after how far the flow has come."""
        name = call or f"after {len(self.calls)}"
        found = take_over_timeouts(self._in_the_flow, name, self._begun + (call is None), self._timeout_is_due)
        self._timeouts |= {timeout.id: timeout for timeout in found}

    def is_in_a_branch(self, number: int | None = None) -> bool:
        """Say whether the call of that number, or else the next, comes from another task than the flow's own."""
        is_from_an_older_journal = (number or self._begun + 1) <= self.journal.calls_without_ids
        return asyncio.current_task() is not self._task and not is_from_an_older_journal

    async def outcome_of(self, call: Call, work: Work | None = None) -> Any:
        """Return the call's value or raise its error, once its turn has come."""
        try:
            if work and call.state == "held":
                await self._make(call, work)
            if not self._is_over:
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
        if call.is_in_a_branch and call.task:
            # The flow may wait before it looks at the task, and asyncio would then log the error on every turn.
            call.task.add_done_callback(lambda task: task.cancelled() or task.exception())
        raise call.error

    async def _make(self, call: Call, work: Work) -> None:
        if self._recorded.positions or self._calls_that_are("waiting"):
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
            for queue in (self._recorded.positions, self._new):
                if call.position is not None and call.position in queue:
                    queue.remove(call.position)
            call.error = cancellation
            self._record(call, {"cancelled": True})
        self._changed.set()
        with anyio.CancelScope(shield=True):
            while not (call.may_go_on.is_set() or self._is_over):
                with suppress(asyncio.CancelledError):
                    await call.may_go_on.wait()

    def _record(self, call: Call, fields: JsonObject) -> None:
        call.state = "ended"
        call.position = self._add({"call": call.kind, **self._fields_of(call), **fields})

    def _add(self, entry: JsonObject) -> int:
        self._new.append(self.journal.add(entry))
        self._changed.set()
        return self._new[-1]

    def _fields_of(self, call: Call) -> JsonObject:
        return self._matcher.fields_of(call) | self._time_taken()

    def _time_taken(self) -> JsonObject:
        seconds = int(time.monotonic() - self._started)
        return {"seconds": seconds} if seconds else {}

    def _timeout_is_due(self, timeout: Timeout) -> None:
        if not self._open or self._is_over:
            timeout.expire()
        elif timeout.is_running and timeout.id not in self.journal.recorded:
            entry = {"timeout": True, "id": timeout.id, "begun": self._begun, **self._time_taken()}
            self.journal.recorded[timeout.id] = self._add(entry)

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
        whose_code.set(self._in_the_flow)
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
        self._is_over = True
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
            await until_quiet(self._in_the_flow)
            self._changed.clear()
            if self._task.done():
                return await self._finish(self._task.result())
            if self._recorded.positions:
                await self._give_a_recorded_outcome()
            elif self._new and self.checkpoints.must_save(self._new[0]):
                await self._save()
            elif self._new:
                self._give(self._new.popleft())
            elif not await self._end_a_wait() and not self._start_held_calls():
                if not self._calls_that_are("waiting") or self._calls_that_are("running"):
                    await self._changed.wait()
                elif wait := await self._prepare_to_wait():
                    self.checkpoints.take_last_state()
                    return wait.begin(self._fields_of)

    async def _prepare_to_wait(self) -> Wait | None:
        """Return the wait that ends the turn, or None if a timeout or a short sleep lets the flow go on first."""
        sleep = seconds_until_a_sleep_ends(self._in_the_flow)
        is_soon = time.monotonic() + sleep < self._last_progress + _SECONDS_FOR_SLEEPS
        if is_soon and not need_a_person(self._calls_that_are("waiting")):
            with anyio.move_on_after(sleep):
                await self._changed.wait()
            return None
        self._take_over_timeouts()
        wait = Wait(self.journal, list(self._open.values()), self._timeouts.values(), self.channel.now())
        if timeout := wait.overdue_timeout():
            self.journal.recorded.pop(timeout.id, None)
            self._timeout_is_due(timeout)
            return None
        return wait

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
            self._timeouts[entry["id"]].expire()
        else:
            self._last_given = self._open[entry["id"]]
            self._last_given.look = None
            self._last_given.may_go_on.set()
        self._last_given.begun_when_given, self._last_progress = self._begun, time.monotonic()

    async def _give_a_recorded_outcome(self) -> None:
        """Give the next one if the flow has come to it. Otherwise wait for that, for as long as it could take."""
        entry = self.journal.entries[self._recorded.positions[0]]
        if "timeout" in entry and entry["id"] not in self._timeouts and self._begun >= entry["begun"]:
            self._take_over_timeouts()
        seconds_left = self._recorded.seconds_left(since=self._last_progress)
        position = self._recorded.take_if_reached(self._open, self._begun, self._timeouts)
        if position is not None:
            if "waiting" not in entry:
                self._give(position)
        elif not self._open:
            await self._changed.wait()
        elif seconds_left < 0 and "cancelled" in entry and (overdue := self._overdue_timeouts_around(entry["id"])):
            # On the first turn it ran out just before the call began, so the journal has only the cancellation.
            overdue[0].expire()
        elif not self._recorded.skip_if_allowed(self._open, has_waited_enough=seconds_left < 0):
            with anyio.move_on_after(seconds_left):
                await self._changed.wait()

    def _overdue_timeouts_around(self, call: str) -> list[Timeout]:
        around = [timeout for id, timeout in self._timeouts.items() if id.startswith(f"{call}.")]
        return [timeout for timeout in around if timeout.is_running and timeout.seconds_left() < 0]

    async def _end_a_wait(self) -> bool:
        """End one wait whose reply has come. Say whether there is now an outcome to give."""
        if any(call.kind == "receive" for call in self._calls_that_are("waiting")):
            self.journal.add_inputs(await self.channel.new_inputs())
        for call in self._calls_that_are("waiting"):
            if self._new:
                break
            if call.look and isinstance(found := call.look(call.id), dict):
                self._record(call, found)
        return bool(self._new)

    def _start_held_calls(self) -> bool:
        """A wait for a person lets the calls beside it start. Later ones start only while others are still running."""
        held, waiting = self._calls_that_are("held"), self._calls_that_are("waiting")
        is_time_to_wait = need_a_person(waiting) and all(call.has_let_others_start for call in waiting)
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
        if not has_failed:
            self._recorded.check_that_none_is_left()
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
