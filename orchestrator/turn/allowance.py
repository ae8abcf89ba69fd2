"""Checks a running turn against its ticket's limits."""

import time
from collections.abc import Mapping

from orchestrator.lifecycle.commands import CutShort
from orchestrator.lifecycle.rules.limits import reached
from orchestrator.lifecycle.state import TicketState
from orchestrator.turn.place.output import OutputBuffer
from schemas.actions import Action
from schemas.text.cutting import beginning
from schemas.text.durations import roughly
from schemas.usage import Limits, Usage

_GRACE = 2.0
"""A turn that is over its limit has this many seconds to reach a checkpoint or a report, so that its work is kept."""


class Allowance:
    """Measures one turn. Each check returns the reason to cut the turn short, or None if it may go on."""

    def __init__(self, limits: Mapping[str, Limits], executor: str, output: OutputBuffer) -> None:
        self.limits, self._executor_limits, self._output = limits, limits[executor], output
        self._started = time.monotonic()
        self._over_since: float | None = None

    def leave_out(self, seconds: float) -> None:
        """Take time that was spent waiting for a person or a slot off the turn's running time."""
        self._started += seconds

    def elapsed(self) -> Usage:
        return Usage(seconds=time.monotonic() - self._started)

    def spent(self, ticket: TicketState) -> CutShort | None:
        """Return the limit that the ticket has reached, counting what this turn has not yet stored."""
        return reached(ticket, self.limits, None, self._output.usage + self.elapsed())

    def before_an_action(self, ticket: TicketState) -> CutShort | None:
        """Do as `spent` does, and also check that the ticket may take one more action."""
        return reached(ticket, self.limits, "actions", self._output.usage + self.elapsed())

    def after_an_action(self, ticket: TicketState, action: Action) -> CutShort | None:
        """Return a reason to stop if this same action has been refused too often."""
        refusals = ticket.gate.refusals.get(action.digest(), 0) if ticket.gate.refusals else 0
        most = self._executor_limits.repeats
        if refusals > most:
            what = beginning(action.headline(), 200)
            reason = f"Was refused {refusals} times for {what} (limits.repeats is {most})"
            return CutShort("over_limit", reason)
        return None

    def overdue(self, ticket: TicketState) -> CutShort | None:
        """Return a reason to cut the turn short at once: it has been silent too long, or its grace has run out."""
        now = time.monotonic()
        if now - self._output.heard_at > self._executor_limits.silence.total_seconds():
            return CutShort("over_limit", f"Was silent for {roughly(self._executor_limits.silence)} (limits.silence)")
        spent = self.spent(ticket)
        if not spent:
            self._over_since = None
            return None
        self._over_since = self._over_since or now
        return spent if now - self._over_since > _GRACE else None
