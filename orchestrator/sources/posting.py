"""Posts each Attention once, updates it once it is decided, and says when a ticket has ended."""

import hashlib
import logging
import time

from orchestrator.sources.source import Connection, Declined, Post
from schemas.attentions import Attention
from schemas.events import Event, EventFilter
from schemas.tickets import Card, Ticket

log = logging.getLogger("bide")
_CLOSINGS = ("answered", "approved", "rejected", "released", "expired", "withdrawn")
NEWS = EventFilter.model_validate({"types": ("asked", "pushed", "ended", *_CLOSINGS)})


def key_for(ticket: Ticket, what: str) -> str:
    """Another project can have a ticket of the same number, but not one made at the same moment too."""
    return hashlib.sha256(f"{ticket.id} {ticket.created_at.timestamp()} {what}".encode()).hexdigest()[:32]


async def post_once(connection: Connection, place: str, post: Post) -> str:
    """The attempt is stored first. If it is found unfinished, only the service knows whether the post arrived."""
    name = f"post/{post.key}"
    record = await connection.records.get(name)
    if "id" in record:
        return str(record["id"])
    id = await connection.find(record["place"], post, record["begun"]) if record else None
    if not record:
        record = {"place": place, "begun": time.time()}
        await connection.records.put(name, record)
    id = id or await connection.send(record["place"], post)
    await connection.records.put(name, record | {"id": id})
    return id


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
            await post_once(connection, place, Post(key_for(ticket, card.attention.id), card=card))
        elif place and event.type == "ended":
            text = f"Ticket {ticket.id} has ended: {event.data['outcome']}."
            await post_once(connection, place, Post(key_for(ticket, f"event {event.number}"), text))
    except Declined as error:
        log.warning("A post about ticket %s was refused, and is left out: %s", ticket.id, error)


async def _update(connection: Connection, ticket: Ticket, attention: Attention) -> None:
    edited = ", with edits," if attention.edited else ""
    text = f"{attention.id} was {attention.resolution}{edited} by {attention.closed_by}."
    post = Post(key_for(ticket, attention.id), text, Card(attention=attention, ticket=ticket))
    record = await connection.records.get(f"post/{post.key}")
    if record and not record.get("is_closed"):
        if id := record.get("id") or await connection.find(record["place"], post, record["begun"]):
            await connection.update(record["place"], id, post)
        await connection.records.put(f"post/{post.key}", record | {"id": id, "is_closed": True})
