"""Runs a flow for one turn, and turns how it ended into a report."""

import inspect
import os
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from typing import Any

from executors.loading import describe, where_raised
from executors.protocol import Channel
from executors.python.calls import Call, members_of_a_group, part_of_the_failure
from executors.python.errors import Refused, Transient
from executors.python.job import Job, ready_report
from executors.python.journal import JournalMismatch
from executors.python.replay import Replay
from schemas.errors import BideError
from schemas.reports import Failed, Report
from schemas.text.cutting import beginning

Flow = Callable[[Job], Awaitable[Any]]


async def run_flow(flow: Flow, channel: Channel, stand_ins: Iterable[str] = ()) -> Report | None:
    """Run the flow from the top. Return its report with the unsaved state and journal, or None if it was suspended."""
    package = getattr(flow, "__module__", "").partition(".")[0]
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
        for position in part_of_the_failure(replay.calls, ending):
            replay.journal.add({"forget": position})
        ending = _failure(ending, replay.calls)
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


def _failure(fatal: BaseException, calls: list[Call]) -> Failed:
    errors = members_of_a_group(fatal)
    text = "\n".join(dict.fromkeys(_describe(error, calls) for error in errors))
    transient = [error for error in errors if isinstance(error, Transient)]
    if len(transient) < len(errors):
        return Failed(error=text)
    return Failed(
        error=text, transient=True, retry_at=max(filter(None, (it.retry_at for it in transient)), default=None)
    )


def _describe(error: BaseException, calls: list[Call]) -> str:
    call = next((call for call in calls if call.error is error and call.kind in ("ask", "act")), None)
    if call is None or not isinstance(error, Refused):
        return describe(error)
    what = "question" if call.kind == "ask" else "action"
    name = beginning(call.name.partition("\0")[0], 200)
    return (
        f"The {what} {name!r} was refused: {error}\n"
        f"The flow cannot go on without it, because it does not catch Refused{where_raised(error)}. "
        "Resume the ticket to have it ask again, or stop it."
    )
