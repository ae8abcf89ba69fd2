"""A running turn against its ticket's limits."""

import time
from collections.abc import Mapping

from orchestrator.lifecycle.commands import CutShort
from orchestrator.lifecycle.limits import reached
from orchestrator.lifecycle.state import TicketState
from orchestrator.runner.output import OutputBuffer
from schemas.actions import Action
from schemas.durations import roughly
from schemas.usage import Limits, Usage

_GRACE = 2.0
"""Seconds that a turn over its limit has to reach a checkpoint or a report, so that its work is kept."""


class Allowance:
    def __init__(self, limits: Mapping[str, Limits], executor: str, output: OutputBuffer) -> None:
        self.limits, self._own, self._output = limits, limits[executor], output
        self._started = time.monotonic()
        self._over_since: float | None = None

    def leave_out(self, seconds: float) -> None:
        """Time spent waiting for a person is not running time."""
        self._started += seconds

    def elapsed(self) -> Usage:
        return Usage(seconds=time.monotonic() - self._started)

    def spent(self, ticket: TicketState) -> CutShort | None:
        return reached(ticket, self.limits, None, self._output.usage + self.elapsed())

    def before_an_action(self, ticket: TicketState) -> CutShort | None:
        return reached(ticket, self.limits, "actions", self._output.usage + self.elapsed())

    def after_an_action(self, ticket: TicketState, action: Action) -> CutShort | None:
        refusals, most = ticket.gate.refusals.get(action.digest(), 0) if ticket.gate.refusals else 0, self._own.repeats
        if refusals > most:
            reason = f"Was refused {refusals} times for {action.headline():.200} (limits.repeats is {most})"
            return CutShort("over_limit", reason)
        return None

    def overdue(self, ticket: TicketState) -> CutShort | None:
        """The limit for which the turn must be cut now, wherever it is."""
        now = time.monotonic()
        if now - self._output.heard_at > self._own.silence.total_seconds():
            return CutShort("over_limit", f"Was silent for {roughly(self._own.silence)} (limits.silence)")
        spent = self.spent(ticket)
        self._over_since = (self._over_since or now) if spent else None
        return spent if self._over_since and now - self._over_since > _GRACE else None
