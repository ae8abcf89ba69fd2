"""Runs a flow from the top, and gives it the outcomes of its calls one at a time, in the order of its journal.

The flow runs in a task of its own. After each outcome it is left to run until it is quiet, and only then is it given
the next. That is the same for a recorded outcome and a new one, so every turn takes the same path. A call that the
journal does not have is held until the journal has run out, and is then made for real.
"""

import asyncio
import sys
import time
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from contextvars import ContextVar
from datetime import datetime
from typing import Any, NoReturn

import anyio

from executors.protocol import Channel
from executors.python.arguments import Describer
from executors.python.branches import Branch, Branches, Timer, watching_the_loop
from executors.python.calls import Call, Identities, Look, Timeout, Work
from executors.python.checkpoints import Checkpoints
from executors.python.errors import Refused
from executors.python.journal import Journal, JournalMismatch, Recorded, label
from executors.python.objects import fields_of, rebuild
from executors.python.waits import Wait, calls_inside, find_timeout, need_a_person, place_of
from schemas.reports import Report
from schemas.values import JsonObject

Members = Callable[[], dict[str, Any]]
"""Returns a call's arguments as they are now."""
_inside_a_call_of: ContextVar[object] = ContextVar("inside_a_call_of", default=None)
_SECONDS_FOR_SLEEPS = 10
"""Before the ticket goes idle, a branch that sleeps outside a step is given this long to make its next call."""


class Unwind(BaseException):
    """Raised through a flow to end the turn. It is not an `Exception`, so that it passes the flow's own handlers."""


class Replay:
    def __init__(self, channel: Channel, package: str, stand_ins: list[str]) -> None:
        self.channel = channel
        self.journal = Journal(channel.journal, channel.inputs)
        self.checkpoints = Checkpoints(channel, self.journal)
        self.describer, self.recorded = Describer(package, stand_ins), Recorded(self.journal)
        self.calls: list[Call] = []
        self.timeouts: list[Timeout] = []
        self._open: dict[str, Call] = {}
        self._identities, self._branches = Identities(self.journal), Branches(package)
        self._changed = self._branches.changed
        self._new = deque[int]()
        """The positions of this turn's entries that have yet to be given to the flow."""
        self._timers: dict[int, Timer] = {}
        """The timeouts among those."""
        self._last_progress = time.monotonic()
        self._refusal: JournalMismatch | None = None
        self._is_over = False

    # What the flow's own tasks do

    def begin(self, kind: str, name: str, members: Members, look: Look | None = None) -> Call:
        """Begin a call, which the caller must hand to `outcome_of` at once."""
        if self._is_over:
            self._unwind()
        if _inside_a_call_of.get() is self:
            raise RuntimeError(f"job.{kind} was called inside a step or an action. Call it from the flow itself.")
        branch, given = self._branches.current(), members()
        arguments = self.describer.describe(given, lambda variable: _is_a_variable_of(branch, variable))
        by = [*filter(None, map(self._branches.name_of, branch.line()))] if len(self._branches.live) > 1 else []
        call = Call(kind, name, arguments, branch, len(self.calls) + 1, by, look)
        call.handling = sys.exception() or branch.handling
        try:
            self._identities.identify(call, given)
        except JournalMismatch as refusal:
            self._refusal, look = self._refusal or refusal, None
        self._open[call.id], branch.calls = call, branch.calls + 1
        self.calls.append(call)
        call.position = self.recorded.endings.get(call.id)
        if call.position is not None:
            call.state, firm = "ended", self.journal.entries[call.position].get("firm", ())
            for part in arguments.parts.keys() - arguments.those_that_count(firm):
                self.describer.mark_as_changing(part, arguments.owners[part])
        elif look:
            call.state = "waiting"
        self.recorded.bring_back(call.id)
        self._last_progress = time.monotonic()
        self._changed.set()
        return call

    async def outcome_of(self, call: Call, work: Work | None = None, members: Members = dict) -> JsonObject:
        """Return the call's entry or raise its error, once its turn has come."""
        try:
            while not self._is_over:
                # A new call of a flow that does one thing at a time need not wait to be started.
                if call.state != "held" or not self._can_start_at_once():
                    await call.may_go_on.wait()
                if call.state != "held" or not work or self._is_over:
                    break
                call.may_go_on.clear()
                await self._make(call, work, members)
        except asyncio.CancelledError as cancellation:
            await self._hold_back(call, cancellation)
        finally:
            del self._open[call.id]
            call.branch.calls -= 1
            call.over_at = self._branches.calls_over = self._branches.calls_over + 1
            self._changed.set()
        if self._is_over or call.position is None:
            self._unwind()
        entry = self.journal.entries[call.position]
        if "value" in entry:
            return entry
        if call.cancellation:
            call.error = call.cancellation
        elif call.error is None:
            call.error = Refused(entry["refused"]) if "refused" in entry else rebuild(entry)
        # The flow may wait before it looks at the task, and asyncio would then log the error on every turn.
        call.branch.task.add_done_callback(lambda task: task.cancelled() or task.exception())
        raise call.error

    def _can_start_at_once(self) -> bool:
        is_replaying = self.recorded.ahead or self.recorded.missed() or self._refusal
        return not is_replaying and len(self._branches.live) == 1

    async def _make(self, call: Call, work: Work, members: Members) -> None:
        call.state = "running"
        outside = _inside_a_call_of.set(self)
        try:
            with self._branches.inside_a_call():
                fields = await work()
        except (Exception, asyncio.CancelledError) as error:
            if isinstance(error, asyncio.CancelledError) and call.branch.task.cancelling():
                raise
            call.error, fields = error, fields_of(error)
        finally:
            _inside_a_call_of.reset(outside)
            if call.kind == "step":
                self.describer.note_changes(call.arguments, members())
        if fields is None:
            call.state = "waiting"
            self._changed.set()
        else:
            self._record(call, fields)

    async def _hold_back(self, call: Call, cancellation: asyncio.CancelledError) -> None:
        """A cancellation is an outcome like any other, so it is recorded, and waits for its turn."""
        call.cancellation = cancellation
        call.may_go_on.clear()
        is_recorded = call.position is not None and "cancelled" in self.journal.entries[call.position]
        if not (is_recorded or self._is_over):
            self.recorded.drop(call.position)
            if call.position is not None and call.position in self._new:
                self._new.remove(call.position)
            call.error = cancellation
            self._record(call, {"cancelled": True})
        self.recorded.bring_back(call.id)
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
        return self._identities.fields_of(call, [*self._open.values(), *self.calls[-10:]])

    def _unwind(self) -> NoReturn:
        """A branch is cancelled, since that is the one exception that asyncio expects nobody to look at."""
        raise Unwind if asyncio.current_task() is self._task else asyncio.CancelledError

    # What the turn's task does

    async def run(self, flow: Callable[[], Awaitable[Report]]) -> Report | BaseException | None:
        """Return the report that the flow returns or waits with, or its error, or None if the gate suspended it."""
        scope = anyio.CancelScope()
        with watching_the_loop():
            self._task = self._branches.start(self._run_flow(flow, scope)).task
            try:
                return await self._give_outcomes()
            except anyio.get_cancelled_exc_class():
                scope.cancel()
                raise
            finally:
                # A task group would otherwise take the end of its tasks for their success, and go on.
                above = {self._task, *(it.task for call in self._open.values() for it in call.branch.line())}
                for task in above - set(self._stop_calls(list(self._open.values()))):
                    task.cancel()
                await self._until_ended(list(above), scope)

    async def _run_flow(self, flow: Callable[[], Awaitable[Report]], scope: anyio.CancelScope) -> Any:
        try:
            with scope:
                return await flow()
        except (Exception, SystemExit, Unwind, asyncio.CancelledError, BaseExceptionGroup) as error:
            return None if self._is_over else error

    def _stop_calls(self, calls: list[Call]) -> "list[asyncio.Task[Any]]":
        """Make those calls, and any that begin later, raise through the flow. Return their tasks."""
        self._is_over = True
        self._branches.let_go()
        for call in calls:
            call.may_go_on.set()
            if call.branch.task is not self._task or call.state == "running":
                call.branch.task.cancel()
        return [call.branch.task for call in calls]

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
        while True:
            await self._branches.until_quiet()
            self._changed.clear()
            if self._refusal or self._task.done():
                return await self._finish(self._refusal or self._task.result())
            if self.recorded.ahead:
                if not self._replay_next():
                    await self._changed.wait()
            elif self._new and self.checkpoints.must_save(self._new[0]):
                await self._save()
            elif self._new:
                self._give(self._new.popleft())
            elif not (self._run_out_a_timeout() or self._take_up_a_cancelled_call()):
                self._check_that_it_still_fits()
                if await self._end_a_wait() or self._start_held_calls() or self._changed.is_set():
                    continue
                if not self._calls_that_are("waiting") or self._calls_that_are("running"):
                    await self._changed.wait()
                elif wait := await self._prepare_to_wait():
                    if report := wait.begin(self._fields_of):
                        self.checkpoints.take_last_state()
                    elif self.journal.saved_count < len(self.journal.entries):
                        # A suspended turn has no report to carry its entries.
                        await self._save()
                    return report

    def _replay_next(self) -> bool:
        """Give the next entry, or pass over it. Return False if a task that is busy may yet come to it."""
        position = self.recorded.ahead[0]
        entry, branches = self.journal.entries[position], self._branches
        call = self._open.get(entry["id"]) if "name" in entry else None
        timer = None if "name" in entry else find_timeout(entry, self._open, branches)
        if timer or (call and (call.cancellation or "cancelled" not in entry)):
            self._timers |= {position: timer} if timer else {}
            self._give(self.recorded.take_next())
            return True
        busy = [branch for branch in branches.live.values() if branches.is_busy(branch)]
        if call and (busy or any(not it.timeout_set_by for branch in call.branch.line() for it in branch.timers)):
            return False
        is_any = "by" not in entry and "branch" in entry
        if any(
            it.task is self._task or (name := branches.name_of(it)) in entry.get("by", ()) or (is_any and name)
            for it in busy
        ):
            return False
        self.recorded.pass_over_next()
        return True

    def _run_out_a_timeout(self, overdue: Timer | None = None) -> bool:
        """Record a timeout that has run out in this turn, if there is one."""
        timer = overdue or next((timer for timer in self._branches.timers() if timer.is_due), None)
        if timer:
            inside = calls_inside(timer, self._open.values())
            entry = {"timeout": True, **place_of(timer, inside), "by": inside[-1].by if inside else []}
            self._timers[self._add(entry)] = timer
        return timer is not None

    def _take_up_a_cancelled_call(self) -> bool:
        """Deal with a call that the journal has as cancelled, and that nothing has cancelled this time."""
        for call in self._calls_that_are("ended"):
            if call.cancellation is None and "cancelled" in self.journal.entries[call.position or 0]:
                if around := call.branch.timeouts():
                    min(around, key=Timer.when).fire()
                else:
                    call.state, call.position = "waiting" if call.look else "held", None
                return True
        return False

    def _check_that_it_still_fits(self) -> None:
        """Raise JournalMismatch before a new call is made, if the flow has left out one of the journal's."""
        new = [call for call in self._open.values() if call.state in ("held", "waiting")]
        missed = self.recorded.missed() if new else []
        if not missed or self._calls_that_are("running") or self._branches.has_one_that_may_yet_call():
            return
        if not any((call.kind, call.name) in self.journal.forgotten for call in new):
            raise JournalMismatch.at(self.journal.entries[missed[0]], f"calls {label(new[-1].kind, new[-1].name)}")

    async def _prepare_to_wait(self) -> Wait | None:
        """Return the wait that ends the turn, or None if a timeout or a short sleep lets the flow go on first."""
        timers, now = self._branches.timers(), asyncio.get_running_loop().time()
        room = self._last_progress + _SECONDS_FOR_SLEEPS - time.monotonic()
        is_soon = any(timer.is_a_sleep and timer.time - now < room for timer in timers)
        if is_soon and not need_a_person(self._calls_that_are("waiting")):
            await self._changed.wait()
            return None
        wait = Wait(self.journal, list(self._open.values()), timers, self.channel.now())
        return None if (overdue := wait.overdue_timeout()) and self._run_out_a_timeout(overdue) else wait

    def _calls_that_are(self, state: str) -> list[Call]:
        return [call for call in self._open.values() if call.state == state]

    async def _save(self) -> None:
        await self.checkpoints.save(any(call.kind == "act" for call in self._calls_that_are("running")))

    def _give(self, position: int) -> None:
        entry, timer = self.journal.entries[position], self._timers.pop(position, None)
        self._last_progress = time.monotonic()
        if timer and "deadline" in entry:
            timer.deadline = datetime.fromisoformat(entry["deadline"])
        elif timer and not timer.cancelled():
            self.timeouts.append(Timeout(position, timer.branch, len(self.calls)))
            for call in calls_inside(timer, self._open.values()):
                call.timeout = self.timeouts[-1]
            timer.fire()
        elif "call" in entry:
            call = self._open[entry["id"]]
            call.look, call.begun_when_given = None, len(self.calls)
            call.may_go_on.set()
        elif entry.get("deadlines") and self.journal.is_since_the_last_failure(position):
            # Format 0003 has them in the wait's own entry.
            around = sorted(self._open[entry["id"]].branch.timeouts(), key=Timer.when)
            for timer, deadline in zip(around, sorted(entry["deadlines"].values()), strict=False):
                timer.deadline = datetime.fromisoformat(deadline)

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
        for position in () if has_failed else (*self.recorded.missed(), *self.recorded.ahead):
            if not self.journal.is_optional(position) and not {"by", "branch"} & self.journal.entries[position].keys():
                raise JournalMismatch.at(self.journal.entries[position], "returns")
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


def _is_a_variable_of(branch: Branch, name: str) -> bool:
    return any(name in frame.f_code.co_cellvars for it in branch.line() for frame in it.frames())
