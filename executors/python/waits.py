"""Ends a turn in which a flow has to wait, and finds the flow's timeouts again on a later turn.

A turn has one report, however many of the flow's branches wait.
"""

from collections.abc import Callable, Iterable, Mapping
from datetime import datetime, timedelta

import anyio

from executors.python.branches import Branches, Timer
from executors.python.calls import Call
from executors.python.journal import FOR_A_PERSON, Journal
from schemas.reports import Ask, Report, Waiting
from schemas.values import JsonObject


def need_a_person(calls: Iterable[Call]) -> bool:
    return any(call.kind in FOR_A_PERSON for call in calls)


class Wait:
    """The wait that the flow would be in if its turn ended now. None of its open calls is running."""

    def __init__(self, journal: Journal, calls: list[Call], timers: Iterable[Timer], now: datetime) -> None:
        self._journal, self._now, self._calls = journal, now, calls
        waiting = [call for call in calls if call.state == "waiting"]
        found = {call: call.look(call.id) for call in waiting if call.look}
        self._reports = {call: report for call, report in found.items() if isinstance(report, Report)}
        self._suspended = [call for call in waiting if not call.look]
        self._idle = {call: report for call, report in self._reports.items() if isinstance(report, Waiting)}
        # Replies do not name their call, so a person is asked one thing at a time, and first what was asked before.
        for_a_person = self._reports.keys() - self._idle
        self._shown = min(for_a_person, key=lambda call: (not journal.open_wait(call.id), call.number), default=None)
        # A step that has been held back must not lose its time to the wait.
        held = [call for call in calls if call.state == "held"]
        self._deadlines = [
            (timer.deadline or now + timedelta(seconds=timer.time - anyio.current_time()), timer)
            for timer in timers
            if timer.timeout_set_by and not calls_inside(timer, held) and self._can_end_it(timer)
        ]

    def _can_end_it(self, timer: Timer) -> bool:
        """Waking the ticket withdraws its question, so that is left to the timeouts that are around it."""
        if self._suspended:
            return False
        return self._shown is None or (self._shown.kind == "ask" and bool(calls_inside(timer, [self._shown])))

    def overdue_timeout(self) -> Timer | None:
        deadline, timeout = min(self._deadlines, key=lambda pair: pair[0], default=(self._now, None))
        return timeout if deadline <= self._now else None

    def begin(self, fields_of: Callable[[Call], JsonObject]) -> Report | None:
        """Record the wait, and return its report. That is None if the turn ends because the gate has suspended it."""
        report = self._reports[self._shown] if self._shown else _all_of(list(self._idle.values()))
        for call in self._suspended:
            if not self._journal.open_wait(call.id):
                self._journal.add({"waiting": call.kind, **fields_of(call)})
        if self._suspended and not isinstance(report, Ask):
            return None
        for deadline, timer in self._deadlines:
            # Every turn sets a timeout afresh, but it keeps the deadline that it had at its first wait.
            if timer.deadline is None:
                self._journal.add({"deadline": deadline.isoformat(), **place_of(timer, self._calls)})
        for call in filter(None, [*self._idle, self._shown]):
            until = getattr(self._reports[call], "until", None)
            entry = {"waiting": call.kind, **fields_of(call), "until": until.isoformat() if until else None}
            self._journal.add(entry)
        if not self._deadlines:
            return report
        times = [getattr(report, "until", None), *(deadline for deadline, _ in self._deadlines)]
        return report.model_copy(update={"until": min(filter(None, times))})


def _all_of(reports: list[Waiting]) -> Waiting:
    until = min((report.until for report in reports if report.until), default=None)
    return Waiting(until=until, outcomes=min((report.outcomes for report in reports), default=0))


def calls_inside(timer: Timer, calls: Iterable[Call]) -> list[Call]:
    return [call for call in calls if timer.branch in call.branch.line()]


def place_of(timer: Timer, calls: Iterable[Call]) -> JsonObject:
    """It is known by an open call that it is around. With none, it is known by the function that set it."""
    if inside := calls_inside(timer, calls):
        return {"around": inside[-1].id, "depth": inside[-1].branch.timeouts().index(timer)}
    return {"in": timer.timeout_set_by}


def find_timeout(entry: JsonObject, calls: Mapping[str, Call], branches: Branches) -> Timer | None:
    if "around" in entry:
        around = calls[entry["around"]].branch.timeouts() if entry["around"] in calls else []
        return around[entry["depth"]] if entry["depth"] < len(around) else None
    # Format 0003 does not name the function.
    named = [
        timer
        for timer in branches.timers()
        if timer.timeout_set_by and timer.timeout_set_by == entry.get("in", timer.timeout_set_by)
    ]
    finished = [call for call in calls.values() if call.position is not None and "in" in entry]
    if known := calls.get(entry.get("id", "").partition(".")[0]):
        named = [timer for timer in named if calls_inside(timer, [known])]
    return min((timer for timer in named if not calls_inside(timer, finished)), key=Timer.when, default=None)
