"""Tells when a flow has nothing left to do, and finds its timeouts, so that they can be recorded and replayed.

asyncio has no public way to do either, so this reads the two queues of its event loop. On another kind of loop, such
as uvloop, a flow is given a fixed number of passes, and its timeouts are left to run by themselves.
"""

import asyncio
import math
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import anyio

whose_code: ContextVar[object] = ContextVar("whose_code", default=None)
"""Names the run of a flow in that flow's own code, including its branches, but not inside its steps."""
_MOST_PASSES, _PASSES_ON_ANOTHER_LOOP = 200, 25
_TIMEOUT_CALLBACKS = ("Timeout._on_timeout", "_release_waiter", "CancelScope._timeout")
"""Those of `asyncio.timeout`, of `asyncio.wait` and `wait_for`, and of AnyIO's scopes."""
_SLEEP_CALLBACK = "_set_result_unless_cancelled"


async def until_quiet(run: object) -> None:
    """Let the flow's code run until every one of its tasks is waiting for something."""
    ready = getattr(asyncio.get_running_loop(), "_ready", None)
    for _ in range(_PASSES_ON_ANOTHER_LOOP if ready is None else _MOST_PASSES):
        # Another thread can add to the queue, so it is copied. The flow's own are most likely at its end.
        if ready is not None and not any(handle._context.get(whose_code) is run for handle in tuple(ready)[::-1]):
            return
        await asyncio.sleep(0)


@dataclass
class Timeout:
    """A timeout of the flow's, which no longer takes effect until `expire` is called."""

    id: str
    handle: asyncio.TimerHandle
    callback: Callable[..., object]
    arguments: tuple[Any, ...]
    task: object
    """The task that set it or, if that cannot be known, the task of the call that came next."""
    begun: int
    """How many calls had begun when it was found."""
    has_expired: bool = False

    @property
    def is_running(self) -> bool:
        return not (self.has_expired or self.handle.cancelled())

    def seconds_left(self) -> float:
        return self.handle.when() - asyncio.get_running_loop().time()

    def expire(self) -> None:
        if not self.is_running:
            return
        self.has_expired = True
        owner = getattr(self.callback, "__self__", None)
        if isinstance(owner, anyio.CancelScope):
            owner.deadline = anyio.current_time()
        else:
            self.callback(*self.arguments)


def take_over_timeouts(run: object, name: str, begun: int, when_due: Callable[[Timeout], None]) -> list[Timeout]:
    """Return the timeouts that the flow has set since this was last called. Their ids begin with `name`."""
    handles = [it for it in _timers_of(run) if getattr(it._callback, "__qualname__", None) in _TIMEOUT_CALLBACKS]
    timeouts = []
    for rank, handle in enumerate(sorted(handles)):
        owner = getattr(handle._callback, "__self__", None)
        task = getattr(owner, "_task", None) or getattr(owner, "_host_task", None) or asyncio.current_task()
        timeouts.append(Timeout(f"{name}.{rank}", handle, handle._callback, handle._args, task, begun))
        handle._callback, handle._args = when_due, (timeouts[-1],)
    return timeouts


def seconds_until_a_sleep_ends(run: object) -> float:
    ends = [it.when() for it in _timers_of(run) if getattr(it._callback, "__qualname__", None) == _SLEEP_CALLBACK]
    return min(ends, default=math.inf) - asyncio.get_running_loop().time()


def _timers_of(run: object) -> list[Any]:
    """Return the flow's timers, including those that have come due and whose callbacks have yet to run."""
    loop = asyncio.get_running_loop()
    handles: list[Any] = [*getattr(loop, "_scheduled", ()), *getattr(loop, "_ready", ())]
    return [it for it in handles if it._context.get(whose_code) is run and isinstance(it, asyncio.TimerHandle)]
