"""A running turn against its ticket's limits."""

import time

from orchestrator.lifecycle.record import Record
from orchestrator.scheduler.output import OutputBuffer
from schemas.actions import Action
from schemas.durations import roughly
from schemas.usage import Limits, Usage

_GRACE = 2.0
"""Seconds that a turn over its limit has to reach a checkpoint or a report, so that its work is kept."""


class Allowance:
    def __init__(self, limits: Limits, output: OutputBuffer) -> None:
        self._limits, self._output = limits, output
        self._started = time.monotonic()
        self._over_since: float | None = None

    def elapsed(self) -> Usage:
        return Usage(seconds=time.monotonic() - self._started)

    def spent(self, ticket: Record) -> str | None:
        return self._limits.spent(ticket.used + self._output.usage + self.elapsed())

    def before_an_action(self, ticket: Record) -> str | None:
        if ticket.used.actions >= self._limits.actions:
            return f"Asked for {ticket.used.actions} actions (limits.actions is {self._limits.actions})"
        return self.spent(ticket)

    def after_an_action(self, ticket: Record, action: Action) -> str | None:
        refusals = ticket.refusals.get(action.digest(), 0) if ticket.refusals else 0
        if refusals > self._limits.repeats:
            return (
                f"Was refused {refusals} times for {action.headline():.200} (limits.repeats is {self._limits.repeats})"
            )
        return None

    def overdue(self, ticket: Record) -> str | None:
        """The limit for which the turn must be cut now, wherever it is."""
        now = time.monotonic()
        if now - self._output.heard_at > self._limits.silence.total_seconds():
            return f"Was silent for {roughly(self._limits.silence)} (limits.silence)"
        spent = self.spent(ticket)
        self._over_since = (self._over_since or now) if spent else None
        return spent if self._over_since and now - self._over_since > _GRACE else None
