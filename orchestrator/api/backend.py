"""What bide's own front ends need beyond the public API. None of it is promised to users."""

from collections.abc import AsyncIterator
from datetime import datetime

import anyio

from orchestrator.api.orchestrator import Orchestrator, phases_for
from orchestrator.api.people import person
from orchestrator.api.replies import find_attention, why_closed
from orchestrator.lifecycle.masking import mask
from orchestrator.lifecycle.view import view
from orchestrator.project import Project
from orchestrator.store import presence
from orchestrator.store.changes import Alarm
from orchestrator.store.leases import Holder
from orchestrator.store.tokens import Bearer
from schemas.attentions import Attention, split_id
from schemas.events import Event
from schemas.inputs import Message
from schemas.tickets import Card, Ticket
from schemas.usage import Hold
from schemas.values import JsonObject


class Backend(Orchestrator):
    @property
    def project(self) -> Project:
        return self._project

    async def run_until(self, stop: anyio.Event, slots: int | None = None, until_idle: bool = False) -> None:
        await self._schedule(slots, until_idle, stop)

    async def schedulers(self, here: bool = False) -> list[Holder]:
        alive = (await self._store.leases.alive()).values()
        return [holder for holder in alive if not here or holder.host == self._store.host]

    async def shutdown(self) -> int:
        """Ask this host's schedulers to drain, and wait until they have. Returns how many there were."""
        person(None)
        here = set(presence.running(self._store.data))
        while waiting := here & set(presence.running(self._store.data)):
            await self._store.leases.ask_to_stop(sorted(waiting))
            await anyio.sleep(0.1)
        return len(here)

    async def pause_all(self) -> None:
        await self._store.holds.place(Hold(cause="pause", reason=f"paused by {person(None)}"))

    async def resume_all(self, executor: str | None = None) -> None:
        person(None)
        await self._store.holds.lift(executor)

    async def send(
        self, ticket: int, text: str, now: bool = False, bot: str | None = None, key: str | None = None
    ) -> tuple[Ticket, bool]:
        """`say`, and whether the message had to be kept as a note."""
        change = await self._say(ticket, text, now, bot, key, None)
        return view(change.ticket), any(event.type == "noted" for event in change.events)

    async def submit_as(self, bearer: Bearer, fields: JsonObject) -> Ticket:
        (ticket,) = await self._store.submit(
            [await self._project.new_ticket(fields, "The ticket")], bearer.name, bearer.bot
        )
        return view(ticket)

    async def page(self, phase: str | None, label: str | None, all: bool, limit: int, after: int) -> list[Ticket]:
        return await self._views(await self._store.reads.tickets(phases_for(phase, all), label, limit, after))

    async def inbox_page(self, label: str | None, limit: int, after: str | None) -> list[Attention]:
        last = await self.any_attention(after) if after else None
        return await self._store.reads.open_attentions(label, limit, last)

    async def any_attention(self, written: str) -> Attention:
        """Open or not."""
        ticket, number = split_id(written)
        if number is not None and (found := await self._store.reads.attention(ticket, number)):
            return found
        raise await why_closed(self._store, ticket, number)

    async def attention(self, written: str) -> Attention:
        return await find_attention(self._store, written)

    async def cards(self, ticket: int) -> tuple[Ticket, list[Card]]:
        record = await self._store.reads.ticket(ticket)
        (shown,) = await self._views([record])
        inputs, _ = await self._store.reads.inputs_and_journal(record, record.inputs_read, record.journal)
        unread = tuple(
            item.model_copy(update={"text": mask(item.text, record.secrets)})
            for item in inputs
            if isinstance(item, Message) and item.text
        )
        is_at_review = any(attention.work and attention.work.changes for attention in shown.attentions)
        diff = await self._store.reads.diff(ticket) if is_at_review else None
        return shown, [
            Card(attention=a, ticket=shown, unread=unread, diff=diff if a.work else None) for a in shown.attentions
        ]

    async def family(self, ticket: int, limit: int) -> list[Ticket]:
        """Its whole tree, if it is in one."""
        family = (await self._store.reads.ticket(ticket)).family
        return await self._views(await self._store.reads.family(family.root, limit)) if family else []

    async def follow(self, ticket: int, until_it_ends: bool) -> AsyncIterator[Event]:
        """The ticket's history, and perhaps each event as it comes."""
        alarm, after = Alarm(), 0
        with self._store.changes.listen(alarm.ring, ticket):
            while True:
                record = await self._store.reads.ticket(ticket)
                for event in await self._store.reads.history(ticket, after):
                    after = event.number
                    yield event
                if not until_it_ends or (record.outcome and record.turn is None):
                    return
                await alarm.sleep()

    async def ran(self, tool: str | None, since: datetime | None) -> AsyncIterator[Event]:
        """The actions that passed the gate, and the work that was accepted, across all tickets."""
        async for _, event in self._store.reads.events(0, ("allowed", "ended"), since):
            if event.data.get("tool", "").casefold() == tool.casefold() if tool else _let_through(event):
                yield event


def _let_through(event: Event) -> bool:
    return event.type == "allowed" or event.data["outcome"] == "succeeded"
