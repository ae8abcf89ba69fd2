"""Finding the Attention that a reply names, or saying why it takes none."""

from orchestrator.store.store import Store
from schemas.attentions import Attention, split_id
from schemas.errors import BideError


async def find_attention(store: Store, written: str) -> Attention:
    ticket, number = split_id(str(written))
    if number is not None and (wait := (await store.reads.ticket(ticket)).wait(number)):
        return wait.attention
    raise await why_closed(store, ticket, number)


async def why_closed(store: Store, ticket: int, number: int | None) -> BideError:
    record = await store.reads.ticket(ticket)
    listed = "".join(
        f"\n  {wait.attention.id} ({wait.attention.kind}) {wait.attention.prompt.strip():.100}" for wait in record.waits
    )
    still_open = f"Open on ticket {ticket}:{listed}" if listed else f"Nothing is open on it: bide show {ticket}"
    if number is None:
        return BideError("invalid_input", f"{ticket} is a ticket, and a reply takes an Attention's id. {still_open}")
    attention = await store.reads.attention(ticket, number)
    if attention is None or attention.closed_at is None:
        return BideError("not_found", f"Ticket {ticket} has no Attention {ticket}.{number}. {still_open}")
    when = f"{attention.closed_at.astimezone():%Y-%m-%d %H:%M:%S}"
    if attention.status == "expired":
        return BideError("expired", f"{attention.id} expired at {when}. Let it ask afresh with: bide resume {ticket}")
    closing = await store.reads.closing_event(ticket, number)
    detail = f" ({closing.text:.200})" if closing and closing.text else ""
    return BideError(
        "already_resolved",
        f"{attention.id} was already {attention.resolution} by {attention.closed_by} at {when}{detail}. {still_open}",
    )
