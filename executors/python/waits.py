"""Ends a turn in which a flow has to wait. A turn has one report, however many of the flow's branches wait."""

from datetime import datetime, timedelta
from typing import Protocol

from executors.protocol import Channel
from executors.python.calls import Call
from executors.python.event_loop import Timeout, until_quiet
from executors.python.journal import Journal
from schemas.reports import Ask, Report, Waiting
from schemas.values import JsonObject


class Run(Protocol):
    channel: Channel
    journal: Journal
    mark: object


async def begin_waiting(run: Run, calls: list[Call], timeouts: dict[str, Timeout], fields: JsonObject) -> Report | None:
    """Record the waits, and return the report. It is None if the turn ends only because the gate has suspended it."""
    found = {call: call.look(call.id) for call in calls if call.look}
    reports = {call: report for call, report in found.items() if isinstance(report, Report)}
    idle = {call: report for call, report in reports.items() if isinstance(report, Waiting)}
    # Replies do not name their call, so a person is asked one thing at a time, and first what has been asked before.
    for_a_person = sorted(reports.keys() - idle, key=lambda call: (not run.journal.open_wait(call.id), call.number))
    shown = for_a_person[:1] or list(idle)
    report = reports[shown[0]] if for_a_person else _all_of(list(idle.values()))
    is_suspended = len(found) < len(calls)
    if is_suspended and not isinstance(report, Ask):
        return None
    deadlines = _deadlines(run, timeouts)
    entries = {call: {"waiting": call.kind, **call.fields(), **fields} for call in (*idle, *shown)}
    for call, entry in entries.items():
        until = getattr(reports[call], "until", None)
        entry |= {"until": until.isoformat() if until else None}
    if deadlines:
        entries[shown[0]]["deadlines"] = {id: deadline.isoformat() for id, deadline in deadlines.items()}
    if isinstance(report, Ask | Waiting):
        for id in sorted(deadlines, key=deadlines.__getitem__):
            if enclosed := await _cancelled_by(run, timeouts[id], shown):
                entries[enclosed]["within"] = id
                report = report.model_copy(update={"until": min(filter(None, [report.until, deadlines[id]]))})
                break
    for entry in entries.values():
        run.journal.add(entry)
    return report


def _all_of(reports: list[Waiting]) -> Waiting:
    until = min((report.until for report in reports if report.until), default=None)
    return Waiting(until=until, outcomes=min((report.outcomes for report in reports), default=0))


def _deadlines(run: Run, timeouts: dict[str, Timeout]) -> dict[str, datetime]:
    """Every turn sets a timeout afresh, but it keeps the deadline that it had at the first wait."""
    known, now = run.journal.deadlines, run.channel.now()
    return {
        id: datetime.fromisoformat(known[id]) if id in known else now + timedelta(seconds=timeout.seconds_left())
        for id, timeout in timeouts.items()
        if timeout.is_running
    }


async def _cancelled_by(run: Run, timeout: Timeout, calls: list[Call]) -> Call | None:
    """Find out whether a timeout is around one of the calls, by letting it expire. The turn is over anyway."""
    timeout.expire()
    await until_quiet(run.mark)
    return next((call for call in calls if call.cancellation), None)


def overdue_timeout(run: Run, call: Call, timeouts: dict[str, Timeout]) -> Timeout | None:
    """Return the timeout around this call, if it ran out while the ticket was waiting."""
    id = (run.journal.open_wait(call.id) or {}).get("within", "")
    if id in timeouts and id in run.journal.deadlines:
        return timeouts[id] if datetime.fromisoformat(run.journal.deadlines[id]) <= run.channel.now() else None
    return None
