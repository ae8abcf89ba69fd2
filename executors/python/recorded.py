"""The outcomes that earlier turns recorded, which a flow is given again in the same order as it comes to them."""

import time
from collections import deque
from collections.abc import Container, Mapping

from executors.python.calls import Call
from executors.python.journal import Journal, JournalMismatch, label
from executors.python.matching import Matcher
from schemas.values import JsonObject

_SPARE_SECONDS = 3
"""A branch may take this much longer to reach a call than it did when the call was recorded."""


class Recorded:
    def __init__(self, journal: Journal, matcher: Matcher) -> None:
        self._matcher = matcher
        self._entries, self._optional_before = journal.entries, journal.optional_before
        self.positions = deque(sorted(journal.recorded.values()))
        """The positions of the entries that the flow has yet to come to."""
        self._skipped: set[int] = set()

    def bring_back(self, position: int | None) -> None:
        """The flow has made the call of this entry, which comes next if it had been skipped."""
        if position is not None and position in self._skipped:
            self.positions.appendleft(position)

    def seconds_left(self, since: float) -> float:
        """Return how much longer the flow may take to come to the next entry, if it has not moved since that time."""
        return float(since + self._entries[self.positions[0]].get("seconds", 0) + _SPARE_SECONDS - time.monotonic())

    def take_if_reached(self, calls: Mapping[str, Call], begun: int, timeouts: Container[str]) -> int | None:
        """Return the position of the next entry if the flow has come to it. `calls` are its open ones, by id."""
        entry = self._entries[self.positions[0]]
        call = calls.get(entry["id"])
        if "timeout" in entry:
            is_reached = entry["id"] in timeouts and begun >= entry["begun"]
        else:
            is_reached = call is not None and (call.cancellation is not None or "cancelled" not in entry)
        return self.positions.popleft() if is_reached else None

    def skip_if_allowed(self, calls: Mapping[str, Call], has_waited_enough: bool) -> bool:
        """Pass over the next entry if the flow need not come to it. Raise JournalMismatch if it must but will not."""
        position = self.positions[0]
        entry = self._entries[position]
        is_optional = position < self._optional_before or ("timeout" in entry and has_waited_enough)
        # This branch may be behind others that it was ahead of, and those cannot go on before the journal has run out.
        is_optional |= "branch" in entry and self._matcher.is_in_any_order
        if is_optional and entry["id"] not in calls:
            self._skipped.add(self.positions.popleft())
            return True
        if "timeout" not in entry:
            _refuse_a_changed_flow(entry, calls, has_waited_enough)
        return False

    def check_that_none_is_left(self) -> None:
        """Raise JournalMismatch if a flow that has returned left out a call of its own task."""
        for position in self.positions:
            entry = self._entries[position]
            if position >= self._optional_before and not {"branch", "timeout"} & entry.keys():
                raise JournalMismatch(entry, "returns")


def _refuse_a_changed_flow(entry: JsonObject, calls: Mapping[str, Call], has_waited_enough: bool) -> None:
    if entry["id"] in calls:
        if has_waited_enough:
            raise JournalMismatch(entry, "does not cancel it")
        return
    # The flow's own task cannot come to one call while it is in another.
    others = [call for call in calls.values() if not call.is_in_a_branch and "branch" not in entry]
    if others or has_waited_enough:
        found = (others or list(calls.values()))[-1]
        raise JournalMismatch(entry, f"calls {label(found.kind, found.name)}")
