"""Runs a flow for one turn, and turns how it ended into a report."""

import inspect
import os
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from typing import Any

from executors.protocol import Channel
from executors.python.failures import Failure
from executors.python.job import Job, ready_report
from executors.python.journal import JournalMismatch
from executors.python.replay import Replay
from schemas.errors import BideError
from schemas.reports import Failed, Report

Flow = Callable[[Job], Awaitable[Any]]


async def run_flow(flow: Flow, channel: Channel, stand_ins: Iterable[str] = ()) -> Report | None:
    """Run the flow from the top. Return its report with the unsaved state and journal, or None if it was suspended."""
    package = (getattr(flow, "__module__", None) or "").partition(".")[0]
    attachments = {os.path.dirname(path) for path in channel.ticket.attachments}
    replay = Replay(channel, "" if package == "functools" else package, [*attachments, *stand_ins])
    state = None
    try:
        ending = await replay.run(lambda: _report_of(flow, Job(replay)))
        if isinstance(ending, Report):
            state = replay.checkpoints.take_last_state()
    except Exception as error:
        ending = error
    if isinstance(ending, JournalMismatch):
        replay.journal.add({"anyway": True})
        ending = Failed(error=str(ending))
    if isinstance(ending, BaseException):
        failure = Failure(ending, replay.calls, replay.timeouts)
        for position in failure.entries_to_forget():
            replay.journal.add({"forget": position})
        ending = failure.report(len(channel.journal))
        with suppress(TypeError, BideError):
            state = replay.checkpoints.take_last_state()
    # The calls refer back to the replay, and without that cycle it is freed at once.
    replay.calls.clear()
    if ending is None:
        return None
    return ending.model_copy(update={"state": state, "append": tuple(replay.journal.take_unsaved())})


async def _report_of(flow: Flow, job: Job) -> Report:
    running = flow(job)
    if not inspect.isawaitable(running):
        raise TypeError("A flow must be an `async def` function")
    return ready_report(await running)
