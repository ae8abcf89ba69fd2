"""Posts each Attention once, updates it once it is decided, and says when a ticket has ended.

Posts go out in order, so one that can never be made would hold up all the others. It is left out, and the ticket's
history says so.
"""

import hashlib
import logging
import time
from collections.abc import Awaitable
from contextlib import suppress
from datetime import datetime
from typing import TypeVar

from orchestrator.service.service import Service
from orchestrator.sources.cards import has_a_password
from orchestrator.sources.source import Connection, Declined, Post, Unavailable, UnknownRefusal
from schemas.actors import BIDE, Sender
from schemas.attentions import Attention
from schemas.errors import BideError
from schemas.events import Event, EventFilter, EventType
from schemas.tickets import Card, Ticket

log = logging.getLogger("bide")
CLOSINGS: tuple[EventType, ...] = ("answered", "approved", "rejected", "released", "expired", "withdrawn")
NEWS = EventFilter.model_validate({"types": ("asked", "pushed", "ended", *CLOSINGS)})
_MOST_TRIES = 5
"""How often a post is tried when it fails for a reason that bide does not know."""
_T = TypeVar("_T")


def key_for(ticket: Ticket, what: str) -> str:
    """Another project can have a ticket of the same number, but not one made at the same moment too."""
    return hashlib.sha256(f"{ticket.id} {ticket.created_at.timestamp()} {what}".encode()).hexdigest()[:32]


async def asking_for_a_password(service: Service, tickets: list[Ticket], since: datetime) -> Attention | None:
    """Return such a form if one is open, or has been since then. A message can be heard long after it was sent."""
    attentions = [attention for ticket in tickets for attention in ticket.attentions]
    for ticket in tickets:
        async for batch in service.feed.read(0, EventFilter(ticket=ticket.id, types=CLOSINGS, since=since)):
            attentions += [await service.inbox.attention(it.attention) for it in batch.events if it.attention]
    return next(filter(has_a_password, attentions), None)


async def post_once(connection: Connection, place: str, post: Post) -> str:
    """The attempt is stored first. If it is found unfinished, only the service knows whether the post arrived."""
    name = f"post/{post.key}"
    record = await connection.records.get(name)
    if "id" in record:
        return str(record["id"])
    id = await _counted(connection, name, connection.find(record["place"], post, record["begun"])) if record else None
    if not record:
        record = {"place": place, "begun": time.time()}
        await connection.records.put(name, record)
    id = id or await _counted(connection, name, connection.send(record["place"], post))
    await connection.records.put(name, record | {"id": id, "failures": 0})
    return id


async def _counted(connection: Connection, name: str, request: Awaitable[_T]) -> _T:
    """Make a request for the post whose record has that name. Raise `Declined` once it has failed too often.

    A service that is down, or a token that is refused, is no fault of the post's and does not count.
    """
    try:
        return await request
    except Exception as error:
        if isinstance(error, Unavailable | Declined | BideError) and not isinstance(error, UnknownRefusal):
            raise
        record = await connection.records.get(name)
        failures = record.get("failures", 0) + 1
        await connection.records.put(name, record | {"failures": failures})
        if failures < _MOST_TRIES:
            raise
        reason = str(error) if isinstance(error, UnknownRefusal) else f"It failed with {type(error).__name__}."
        raise Declined(f"{reason} It was tried {failures} times.") from error


async def leave_out(connection: Connection, ticket: int | None, key: str, what: str, error: Declined) -> None:
    """Say in the ticket's history, once for each key, that `what` was not posted."""
    text = f"{what} was not posted. {error}"
    log.warning("%s", text)
    if ticket is not None:
        await connection.service.replies.note(Sender(BIDE, f"{key} {error}"), ticket, text)


async def tell(connection: Connection, event: Event) -> None:
    """This goes by how the ticket stands now, so an Attention that was decided meanwhile is never posted."""
    service = connection.service
    if not await service.tickets.some([event.ticket]):
        return
    ticket, cards = await service.inbox.cards(event.ticket)
    card = next((card for card in cards if card.attention.id == event.attention), None)
    try:
        if event.attention and not card:
            await _update(connection, ticket, await service.inbox.attention(event.attention))
            return
        place = await connection.place_of(ticket, has_a_card=card is not None and card.attention.on != "pause")
        if place and card and card.attention.on != "pause":
            await _post_a_card(connection, place, card)
        elif place and event.type == "ended":
            text = f"Ticket {ticket.id} has ended: {event.data['outcome']}."
            await post_once(connection, place, Post(key_for(ticket, f"event {event.number}"), text))
    except Declined as error:
        what = f"The card for {event.attention}" if card else f"The outcome of {event.attention or 'the ticket'}"
        what = f"The new work of ticket {ticket.id}" if event.type == "pushed" else what
        await leave_out(connection, ticket.id, f"event {event.number}", what, error)


async def _post_a_card(connection: Connection, place: str, card: Card) -> None:
    ticket, id = card.ticket, card.attention.id
    try:
        await post_once(connection, place, Post(key_for(ticket, id), card=card))
    except Declined:
        # If it was only the card's text that was refused, people there can still be told that the ticket waits.
        text = f"{id} waits for a person, but its card was refused here. See it with: bide show {ticket.id}"
        with suppress(Declined):
            await post_once(connection, place, Post(key_for(ticket, f"in place of {id}"), text))
        raise


async def _how_it_closed(connection: Connection, ticket: Ticket, attention: Attention) -> str:
    if ticket.attempts and attention.resolution == "withdrawn" and attention.closed_by_kind == "bide":
        # Only the event that ends the ticket says which other attempt was accepted.
        async for batch in connection.service.feed.read(0, EventFilter(ticket=ticket.id, types=("ended",))):
            for ended in batch.events:
                if ended.at == attention.closed_at and ended.data["outcome"] == "cancelled":
                    return f"{attention.id} was withdrawn: {ended.text.removeprefix('cancelled: ')}."
    edited = ", with edits," if attention.edited else ""
    return f"{attention.id} was {attention.resolution}{edited} by {attention.closed_by}."


async def _update(connection: Connection, ticket: Ticket, attention: Attention) -> None:
    text = await _how_it_closed(connection, ticket, attention)
    post = Post(key_for(ticket, attention.id), text, Card(attention=attention, ticket=ticket))
    name = f"post/{post.key}"
    record = await connection.records.get(name)
    if record and not record.get("is_closed"):
        place = record["place"]
        id = record.get("id") or await _counted(connection, name, connection.find(place, post, record["begun"]))
        if id:
            await _counted(connection, name, connection.update(place, id, post))
        await connection.records.put(name, record | {"id": id, "is_closed": True})
