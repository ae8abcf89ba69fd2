"""Follows the tasks and the timers of a flow's own code, on whichever event loop it runs.

Replay gives a flow one outcome at a time. So it has to know when the flow has finished reacting to the last one, and it
has to decide when a timeout runs out. To learn that, four public methods of the loop are wrapped while a flow runs:

- `create_task` makes a `Branch` for each task of the flow.
- `call_soon` shows that some of the flow's code is about to run.
- `call_later` and `call_at` make a `Timer` for each sleep and each timeout.

They pass everything else through unchanged, including all that happens inside a step.
"""

import asyncio
import inspect
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import Context, ContextVar, copy_context
from dataclasses import dataclass, field
from datetime import datetime
from types import FrameType
from typing import Any

import anyio

from executors.loading import is_a_library

_flow: ContextVar["Branches | None"] = ContextVar("flow", default=None)
"""The run whose own code this is. It is None inside a step."""
_WRAPPED = ("call_soon", "call_later", "call_at", "create_task")
_MOST_PASSES = 200
"""How many passes of the loop a flow gets to react to one outcome. Waking one task from another takes a pass or two, so
this is ample. There is a limit only because a task that spins on `sleep(0)` would otherwise hold up the flow for ever.
"""
_PLUMBING = ("asyncio", "anyio", "contextlib", "uvloop", __name__)
"""The modules that set a timer on behalf of whoever called them."""
_WAITING_FOR_EACH_OTHER = (
    "asyncio.locks",
    "asyncio.queues",
    "asyncio.taskgroups",
    "asyncio.tasks",
    "asyncio.timeouts",
    "anyio._",
    "anyio.streams",
)
"""The beginnings of the names of the modules in which a task waits for another task, and not for the outside world."""
_runs_on = Counter[asyncio.AbstractEventLoop]()
"""How many flows are running on each loop."""


@dataclass(eq=False)
class Branch:
    """One task of the flow."""

    task: "asyncio.Task[Any]"
    parent: "Branch | None"
    born: int
    """How many calls were over when it was made."""
    handling: BaseException | None
    """The exception in whose `except` or `finally` block it was made."""
    calls: int = 0
    """How many calls on the job it has open."""
    timers: list["Timer"] = field(default_factory=list)

    def line(self) -> list["Branch"]:
        """Return the flow's first task, and so on down to this one."""
        return [*(self.parent.line() if self.parent else ()), self]

    def frames(self) -> list[FrameType]:
        """Return the coroutines that it is in, outermost first."""
        frames = []
        if self.task is asyncio.current_task():
            frame = inspect.currentframe()
            while frame:
                frames += [frame] if frame.f_code.co_flags & inspect.CO_COROUTINE else []
                frame = frame.f_back
            return frames[::-1]
        awaited: Any = self.task.get_coro()
        while frame := getattr(awaited, "cr_frame", None):
            frames.append(frame)
            awaited = awaited.cr_await
        return frames

    def timeouts(self) -> list["Timer"]:
        """Return the running timeouts that the flow has set around this task, outermost first."""
        return [timer for branch in self.line() for timer in branch.timers if timer.timeout_set_by]


@dataclass(eq=False)
class Timer:
    """Stands in for the loop's handle. A timeout of the flow's own takes effect only when `fire` is called."""

    branch: Branch
    time: float
    callback: Callable[..., object]
    arguments: tuple[Any, ...]
    context: Context
    is_a_sleep: bool
    timeout_set_by: str | None
    """If it is a timeout that the user's code set, the name of that function. A sleep or a library's timer has None."""
    handle: Any = None
    is_due: bool = False
    """Whether its time has come by the loop's clock."""
    deadline: datetime | None = None
    """When it runs out, once the ticket has waited inside it."""

    def when(self) -> float:
        return self.time

    def cancelled(self) -> bool:
        return self not in self.branch.timers

    def cancel(self) -> None:
        if not self.cancelled():
            self.branch.timers.remove(self)
            self.handle.cancel()

    def fire(self) -> None:
        self.cancel()
        owner = getattr(self.callback, "__self__", None)
        if isinstance(owner, anyio.CancelScope):
            # Its own callback would look at the clock, and set another timer.
            owner.deadline = anyio.current_time()
        else:
            self.context.run(self.callback, *self.arguments)


class Branches:
    """The tasks of one run of a flow."""

    def __init__(self, package: str) -> None:
        """`package` has the flow, and is the user's own code even if it has been installed."""
        self.package, self.calls_over, self.is_over = package, 0, False
        self.live: dict[object, Branch] = {}
        self.changed = asyncio.Event()
        """Set whenever something has happened that the replay may have to act on."""
        self._has_code_to_run = False
        """Whether any of the flow's code has been scheduled since `until_quiet` last looked."""

    def is_users(self, frame: FrameType) -> bool:
        return not is_a_library(frame.f_globals.get("__name__"), self.package)

    def start(self, flow: Any) -> Branch:
        context = copy_context()
        context.run(_flow.set, self)
        return self._add(asyncio.get_running_loop().create_task(flow, context=context), None)

    def current(self) -> Branch:
        task = asyncio.current_task()
        assert task is not None
        return self.live.get(task) or self._add(task, None)

    def _add(self, task: "asyncio.Task[Any]", parent: Branch | None) -> Branch:
        handling = (sys.exception() or parent.handling) if parent else None
        branch = self.live.setdefault(task, Branch(task, parent, self.calls_over, handling))
        task.add_done_callback(self._remove)
        return branch

    def _remove(self, task: object) -> None:
        self.live.pop(task, None)
        self.changed.set()

    @contextmanager
    def inside_a_call(self) -> Iterator[None]:
        """Leave alone the tasks and the timers that are made in this block."""
        token = _flow.set(None)
        try:
            yield
        finally:
            _flow.reset(token)

    async def until_quiet(self) -> None:
        """Let the flow's code run until every one of its tasks is waiting for something."""
        for _ in range(_MOST_PASSES):
            if not self._has_code_to_run:
                return
            self._has_code_to_run = False
            await asyncio.sleep(0)

    def timers(self) -> list[Timer]:
        return [timer for branch in self.live.values() for timer in branch.timers]

    def name_of(self, branch: Branch) -> str | None:
        """Return the user's function that the task runs. A task that only runs one of asyncio's has its parent's."""
        frames = branch.frames()
        if own := next(filter(self.is_users, frames), None):
            return own.f_code.co_name
        is_asyncios = frames and _module_of(frames[0]).startswith("asyncio")
        return self.name_of(branch.parent) if is_asyncios and branch.parent else None

    def is_busy(self, branch: Branch) -> bool:
        """Say whether the task will go on by itself, since it sleeps or waits for something outside the flow."""
        if branch.calls or any(timer.is_a_sleep for timer in branch.timers):
            return not branch.calls
        waits_in: list[str] = []
        for frame in branch.frames():
            waits_in = [] if self.is_users(frame) else [*waits_in, _module_of(frame)]
        is_outside = not all(module.startswith(_WAITING_FOR_EACH_OTHER) for module in waits_in)
        # A library that has started tasks of its own is taken to be waiting for those.
        started = (it.frames() for it in self.live.values() if it.parent is branch)
        return is_outside and not any(it and self._is_another_librarys(it[0]) for it in started)

    def _is_another_librarys(self, frame: FrameType) -> bool:
        return not self.is_users(frame) and not _module_of(frame).startswith(("executors.", "asyncio"))

    def has_one_that_may_yet_call(self) -> bool:
        """Say whether a task is in no call and has no tasks of its own, as when it is queued at a semaphore."""
        parents = {branch.parent for branch in self.live.values()}
        return any(not it.calls and it not in parents and self.name_of(it) for it in self.live.values())

    def _set_timer(self, call_at: Any, time: float, callback: Any, arguments: Any, context: Context | None) -> Timer:
        frame, is_a_sleep = inspect.currentframe(), False
        while frame and _module_of(frame).startswith(_PLUMBING):
            is_a_sleep, frame = is_a_sleep or frame.f_code is asyncio.sleep.__code__, frame.f_back
        timeout_set_by = frame.f_code.co_name if frame and self.is_users(frame) and not is_a_sleep else None
        timer = Timer(self.current(), time, callback, arguments, context or copy_context(), is_a_sleep, timeout_set_by)
        timer.branch.timers.append(timer)
        with self.inside_a_call():
            timer.handle = call_at(time, self._when_due, timer)
        return timer

    def _when_due(self, timer: Timer) -> None:
        """A timeout of the user's is left for the replay to record and fire. Any other timer fires at once."""
        timer.is_due = True
        if not timer.timeout_set_by or self.is_over or timer.branch.task.done():
            timer.fire()
        self.changed.set()

    def let_go(self) -> None:
        """Let every timer run by itself from now on."""
        self.is_over = True
        for timer in self.timers():
            if timer.is_due and not timer.cancelled():
                timer.fire()


def _module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


@contextmanager
def watching_the_loop() -> Iterator[None]:
    loop: Any = asyncio.get_running_loop()
    if not _runs_on[loop]:
        _wrap(loop)
    _runs_on[loop] += 1
    try:
        yield
    finally:
        _runs_on[loop] -= 1
        if not _runs_on[loop]:
            del _runs_on[loop]
            for name in _WRAPPED:
                setattr(loop, name, getattr(loop, name).original)


def _wrap(loop: Any) -> None:
    soon, later, at, create = originals = [getattr(loop, name) for name in _WRAPPED]

    def the_flow() -> Branches | None:
        flow = _flow.get()
        return flow if flow and not flow.is_over and asyncio.current_task(loop) else None

    def call_soon(callback: Any, *arguments: Any, context: Context | None = None) -> Any:
        if flow := (_flow.get() if context is None else context.get(_flow)):
            flow._has_code_to_run = True
            flow.changed.set()
        return soon(callback, *arguments, context=context)

    def call_later(delay: float, callback: Any, *arguments: Any, context: Context | None = None) -> Any:
        if flow := the_flow():
            return flow._set_timer(at, loop.time() + delay, callback, arguments, context)
        return later(delay, callback, *arguments, context=context)

    def call_at(when: float, callback: Any, *arguments: Any, context: Context | None = None) -> Any:
        if flow := the_flow():
            return flow._set_timer(at, when, callback, arguments, context)
        return at(when, callback, *arguments, context=context)

    def create_task(*arguments: Any, **options: Any) -> Any:
        task, flow = create(*arguments, **options), the_flow()
        if flow:
            flow._add(task, flow.current())
        return task

    for name, wrapper, original in zip(_WRAPPED, (call_soon, call_later, call_at, create_task), originals, strict=True):
        wrapper.__dict__["original"] = original
        setattr(loop, name, wrapper)
