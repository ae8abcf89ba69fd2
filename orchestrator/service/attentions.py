"""Finds the Attention that an id names, or explains why it takes no reply."""

from orchestrator.lifecycle.rules.replies import expired
from orchestrator.lifecycle.view import view, with_replies
from orchestrator.store.store import Store
from schemas.attentions import Attention, split_id
from schemas.errors import BideError


async def find_attention(store: Store, written: str) -> Attention:
    """Return the Attention, whether it is open or not."""
    ticket, number = split_id(str(written))
    found = await store.reads.attention(ticket, number) if number is not None else None
    if found is None:
        raise await why_not_open(store, ticket, number)
    return with_replies(found)


async def why_not_open(store: Store, ticket: int, number: int | None) -> BideError:
    """Return the refusal for a reply to this id. It lists what is open on the ticket instead."""
    open_now = view(await store.reads.ticket(ticket)).attentions
    lines = [f"  {other.id} ({other.kind}) {other.prompt.strip():.100}" for other in open_now]
    still_open = "\n".join([f"Open on ticket {ticket}:", *lines]) if lines else f"Nothing is open on ticket {ticket}."
    if number is None:
        message = f"{ticket} is a ticket, and a reply takes an Attention's id. {still_open}"
        return BideError("invalid_input", message, remedy="show", ticket=ticket)
    attention = await store.reads.attention(ticket, number)
    if attention is None or attention.closed_at is None:
        message = f"Ticket {ticket} has no Attention {ticket}.{number}. {still_open}"
        return BideError("not_found", message, remedy="show", ticket=ticket)
    if attention.status == "expired":
        return expired(attention)
    message = f"{await how_it_closed(store, attention)} {still_open}"
    return BideError("already_resolved", message, remedy="show", ticket=ticket)


async def how_it_closed(store: Store, attention: Attention) -> str:
    """Return a sentence that says who decided a closed Attention, when, and with which words."""
    assert attention.closed_at is not None
    if attention.status == "expired":
        return expired(attention).message
    closing = await store.reads.closing_event(attention.ticket, attention.number)
    words = f" ({closing.text:.200})" if closing and closing.text else ""
    when = f"{attention.closed_at.astimezone():%Y-%m-%d %H:%M:%S}"
    return f"{attention.id} was already {attention.resolution} by {attention.closed_by} at {when}{words}."
