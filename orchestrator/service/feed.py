"""The events of all tickets, in the order of their commits. Everything that shows or awaits a change reads this."""

from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import aclosing
from dataclasses import dataclass
from datetime import datetime

import anyio

from orchestrator.lifecycle.draft import Change
from orchestrator.lifecycle.state import TicketState
from orchestrator.project import Project
from orchestrator.store.store import Store
from orchestrator.store.writing.listeners import Alarm
from schemas.events import Entry, Event, EventFilter

_SECONDS_BETWEEN_READS = 0.2


@dataclass(frozen=True)
class Batch:
    """Some events, each with its position in the feed."""

    entries: list[tuple[int, Event]]
    position: int
    """The position from which to go on reading. It can be past the last entry, if a filter left events out."""
    is_caught_up: bool
    """Whether there were no more events to read."""

    @property
    def events(self) -> list[Event]:
        return [event for _, event in self.entries]


class Feed:
    def __init__(self, project: Project) -> None:
        self._store, self._reads = project.store, project.store.reads

    async def position(self) -> int:
        """Return the position of the latest event."""
        return await self._reads.last_position()

    async def read(self, after: int, wanted: EventFilter) -> AsyncIterator[Batch]:
        """Yield the events after that position. There is always at least one batch, which may be empty."""
        # Positions are committed in order, so no event up to this one can still turn up.
        reached = max(after, await self.position())
        while True:
            entries, more_after = await self._reads.events(after, wanted)
            if more_after is None:
                yield Batch(entries, max(reached, entries[-1][0] if entries else after), is_caught_up=True)
                return
            yield Batch(entries, more_after, is_caught_up=False)
            after = more_after

    async def follow(self, after: int, wanted: EventFilter) -> AsyncGenerator[Batch]:
        """Read as `read` does, and then again after every change and at least once a second. This never ends.

        A batch comes even if no event is wanted, since tickets, holds and tokens also change without one.
        """
        alarm = Alarm()
        with self._store.listeners.listen(alarm.ring, wanted.ticket):
            while True:
                async for batch in self.read(after, wanted):
                    after = batch.position
                    yield batch
                await alarm.sleep()

    async def follow_events(self, after: int) -> AsyncGenerator[Event]:
        """As `follow`, but yield every event by itself, with its position."""
        async with aclosing(self.follow(after, EventFilter())) as batches:
            async for batch in batches:
                for position, event in batch.entries:
                    yield event.model_copy(update={"position": position})

    async def follow_tickets(self, after: int) -> AsyncGenerator[dict[int, int]]:
        """As `follow`, but yield only the tickets that have changed, each with the position of its latest event."""
        alarm = Alarm()
        with self._store.listeners.listen(alarm.ring):
            while True:
                changed = await self._reads.changed_after(after)
                after = max(changed.values(), default=after)
                yield changed
                await alarm.sleep()

    async def history(self, ticket: int, last: int | None = None, before: int | None = None) -> list[Event]:
        """Return one ticket's events, or only the `last` so many of those whose numbers are below `before`."""
        total = (await self._reads.ticket(ticket)).counts.events
        end = total if before is None else min(total, before - 1)
        start = max(end - last, 0) if last else 0
        return await self._reads.history(ticket, start, most=end - start)

    async def of_ticket(self, ticket: int, until_it_ends: bool) -> AsyncIterator[Event]:
        """Yield a ticket's history, and with `until_it_ends`, each further event as it comes."""
        await self._reads.ticket(ticket)
        given = 0
        async with aclosing(self.follow(0, EventFilter(ticket=ticket))) as batches:
            async for batch in batches:
                for event in batch.events:
                    given = event.number
                    yield event
                state = await self._reads.ticket(ticket)
                is_over = state.outcome and state.run.turn is None and given >= state.counts.events
                if batch.is_caught_up and (is_over or not until_it_ends):
                    return

    async def what_ran(self, tool: str | None, since: datetime | None) -> AsyncIterator[Event]:
        """Yield the actions that passed the gate and the work that was accepted, or only the uses of one tool."""
        async for batch in self.read(0, EventFilter(types=("allowed", "ended"), since=since)):
            for event in batch.events:
                if tool:
                    is_wanted = event.data.get("tool", "").casefold() == tool.casefold()
                else:
                    is_wanted = event.type == "allowed" or event.data["outcome"] == "succeeded"
                if is_wanted:
                    yield event

    async def transcript(self, ticket: int, after: int = 0, until_it_ends: bool = False) -> AsyncIterator[Entry]:
        """Yield a ticket's transcript after that position, and with `until_it_ends`, each further entry as it comes."""
        async with aclosing(self.follow_transcript(ticket, after)) as pages:
            async for entries in pages:
                if not entries and not until_it_ends:
                    return
                for entry in entries:
                    yield entry

    async def follow_transcript(self, ticket: int, after: int) -> AsyncGenerator[list[Entry]]:
        """Yield pages of entries until the ticket has ended. While nothing is new, an empty one comes now and then."""
        while True:
            is_complete = await self._store.transcripts.is_complete(ticket)
            entries = await self._store.transcripts.after(ticket, after)
            yield entries
            if entries:
                after = entries[-1].position
            elif is_complete:
                return
            else:
                await anyio.sleep(_SECONDS_BETWEEN_READS)

    async def end_of_transcript(self, ticket: int, most: int, before: int | None = None) -> list[Entry]:
        return await self._store.transcripts.last(ticket, most, before)

    def cursor(self, reader: str, scheduler: str) -> "Cursor":
        return Cursor(self._store, reader, scheduler)


class Cursor:
    """How far a named reader has come in the feed. It is stored, and only one scheduler at a time moves it on."""

    def __init__(self, store: Store, reader: str, scheduler: str) -> None:
        self._store, self._reader, self._scheduler = store, reader, scheduler

    async def position(self) -> int:
        """A new reader starts at the end of the feed."""
        return await self._store.cursors.position(self._reader)

    async def take(self) -> int | None:
        """Return its position and keep other schedulers from taking it, or return None if one of them has it."""
        position = await self.position()
        others = set(await self._store.leases.alive()) - {self._scheduler}
        return position if await self._store.cursors.take(self._reader, position, self._scheduler, others) else None

    async def advance(self, position: int) -> None:
        await self._store.cursors.move(self._reader, position, self._scheduler, keep=True)

    async def release(self, position: int) -> None:
        await self._store.cursors.move(self._reader, position, self._scheduler, keep=False)


async def wait_until(store: Store, ticket: int, condition: Callable[[TicketState], bool]) -> TicketState:
    """Return the ticket as soon as the condition is true of it. A change made in this process costs no read."""
    alarm, heard = Alarm(), list[TicketState]()

    def listen(change: Change | None) -> None:
        if change is None or condition(change.ticket):
            heard[:] = [change.ticket] if change else []
            alarm.ring()

    with store.listeners.listen(listen, ticket):
        while True:
            state = heard.pop() if heard else await store.reads.ticket(ticket)
            if condition(state):
                return state
            await alarm.sleep()
