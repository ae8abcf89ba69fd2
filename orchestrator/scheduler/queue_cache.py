"""The queue as this scheduler knows it. While it is short and no other process writes, no claim needs a read."""

from collections.abc import Collection

from orchestrator.lifecycle.phases import place_in_queue
from orchestrator.lifecycle.state import TicketState
from orchestrator.store.queue import Queue

_MOST_KEPT = 200


class QueueCache:
    def __init__(self, queue: Queue) -> None:
        self._queue = queue
        self._known: dict[int, tuple[int, int, str]] = {}
        self._whole_for: set[str] = set()
        """The executors whose every queued ticket is known."""
        self._has_moved = False

    def forget(self) -> None:
        self._known, self._whole_for, self._has_moved = {}, set(), True

    def see(self, ticket: TicketState) -> bool:
        """True if it can be claimed here."""
        self._has_moved = True
        if (at := place_in_queue(ticket)) is None or not self._queue.is_here(ticket.run.host):
            self._known.pop(ticket.id, None)
            return False
        self._known[ticket.id] = at, ticket.id, ticket.spec.executor
        if len(self._known) > _MOST_KEPT:
            self.forget()
        return True

    async def first(self, executors: Collection[str], most: int) -> list[tuple[int, int, str]]:
        """Each with its place, its number and its executor."""
        if self._whole_for.issuperset(executors):
            return sorted(entry for entry in self._known.values() if entry[2] in executors)[:most]
        self._has_moved = False
        found = await self._queue.claimable(executors, most)
        if len(found) < most and not self._has_moved:
            self._known, self._whole_for = {entry[1]: entry for entry in found}, set(executors)
        return found
