"""Runs a flow for one turn, and turns how it ended into a report."""

import inspect
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from executors.protocol import Channel
from executors.python.errors import Transient
from executors.python.job import Job, ready_report
from executors.python.journal import JournalMismatch
from executors.python.loading import describe
from executors.python.replay import Replay, Unwind
from schemas.errors import BideError
from schemas.reports import Failed, Report

Flow = Callable[[Job], Awaitable[Any]]


async def run_flow(flow: Flow, channel: Channel) -> Report | None:
    """Run the flow from the top. Return its report with the unsaved state and journal, or None if it was suspended."""
    replay = Replay(channel)
    state = None
    try:
        report = await _run(flow, replay)
        state = replay.take_changed_state() if report else None
    except JournalMismatch as mismatch:
        return Failed(error=str(mismatch), append=tuple(replay.journal.take_unsaved()))
    except (Exception, SystemExit) as error:
        replay.forget_errors(error)
        if isinstance(error, Transient):
            report = Failed(error=describe(error), transient=True, retry_at=error.retry_at)
        else:
            report = Failed(error=describe(error))
        with suppress(TypeError, BideError):
            state = replay.take_changed_state()
    if report is None:
        return None
    return report.model_copy(update={"state": state, "append": tuple(replay.journal.take_unsaved())})


async def _run(flow: Flow, replay: Replay) -> Report | None:
    try:
        running = flow(Job(replay))
        if not inspect.isawaitable(running):
            raise TypeError("A flow must be an `async def` function")
        result = await running
    except (Unwind, Exception):
        if not replay.unwound:
            raise
    # Even a flow that swallowed the unwinding has asked to wait.
    if replay.unwound:
        return replay.report
    replay.journal.check_replayed()
    return ready_report(result)
