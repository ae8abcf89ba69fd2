"""Ends a turn in which a flow has to wait. A turn has one report, however many of the flow's branches wait."""

from collections.abc import Callable, Iterable
from datetime import datetime, timedelta

from executors.python.calls import Call
from executors.python.event_loop import Timeout
from executors.python.journal import FOR_A_PERSON, Journal
from schemas.reports import Ask, Report, Waiting
from schemas.values import JsonObject


def need_a_person(calls: Iterable[Call]) -> bool:
    return any(call.kind in FOR_A_PERSON for call in calls)


class Wait:
    """The wait that the flow would be in if its turn ended now. None of its open calls is running."""

    def __init__(self, journal: Journal, calls: list[Call], timeouts: Iterable[Timeout], now: datetime) -> None:
        self._journal, self._now = journal, now
        waiting = [call for call in calls if call.state == "waiting"]
        found = {call: call.look(call.id) for call in waiting if call.look}
        self._reports = {call: report for call, report in found.items() if isinstance(report, Report)}
        self._is_suspended = len(found) < len(waiting)
        self._idle = {call: report for call, report in self._reports.items() if isinstance(report, Waiting)}
        # Replies do not name their call, so a person is asked one thing at a time, and first what was asked before.
        for_a_person = self._reports.keys() - self._idle
        self._shown = min(for_a_person, key=lambda call: (not journal.open_wait(call.id), call.number), default=None)
        # A step that has been held back must not lose its time to the wait.
        held = [call.task for call in calls if call.state == "held"]
        self._deadlines = [
            (self._deadline_of(timeout), timeout)
            for timeout in timeouts
            if timeout.is_running and timeout.task not in held and self._can_end_it(timeout)
        ]

    def _can_end_it(self, timeout: Timeout) -> bool:
        """Waking the ticket withdraws its question, so that is left to the timeouts that could be around it."""
        if self._is_suspended:
            return False
        return self._shown is None or (self._shown.kind == "ask" and timeout.begun <= self._shown.number)

    def _deadline_of(self, timeout: Timeout) -> datetime:
        """Every turn sets a timeout afresh, but it keeps the deadline that it had at its first wait."""
        known = self._journal.deadlines.get(timeout.id)
        return datetime.fromisoformat(known) if known else self._now + timedelta(seconds=timeout.seconds_left())

    def overdue_timeout(self) -> Timeout | None:
        deadline, timeout = min(self._deadlines, key=lambda pair: pair[0], default=(self._now, None))
        return timeout if deadline <= self._now else None

    def begin(self, fields_of: Callable[[Call], JsonObject]) -> Report | None:
        """Record the wait, and return its report. That is None if the turn ends because the gate has suspended it."""
        report = self._reports[self._shown] if self._shown else _all_of(list(self._idle.values()))
        if self._is_suspended and not isinstance(report, Ask):
            return None
        deadlines = {timeout.id: deadline.isoformat() for deadline, timeout in self._deadlines}
        for call in filter(None, [*self._idle, self._shown]):
            until = getattr(self._reports[call], "until", None)
            entry = {"waiting": call.kind, **fields_of(call), "until": until.isoformat() if until else None}
            self._journal.add(entry | ({"deadlines": deadlines} if deadlines else {}))
        if not self._deadlines:
            return report
        times = [getattr(report, "until", None), *(deadline for deadline, _ in self._deadlines)]
        return report.model_copy(update={"until": min(filter(None, times))})


def _all_of(reports: list[Waiting]) -> Waiting:
    until = min((report.until for report in reports if report.until), default=None)
    return Waiting(until=until, outcomes=min((report.outcomes for report in reports), default=0))
