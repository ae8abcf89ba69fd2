"""The page on which a person works: the inbox, one ticket with its card and composer, and its diff."""

from collections.abc import Sequence
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response

from orchestrator.service.inbox import LARGEST_GROUP
from orchestrator.ui.web.access import only_visible, require_visible
from orchestrator.ui.web.api.requests import TicketId
from orchestrator.ui.web.live import live_of
from orchestrator.ui.web.pages.buttons import composer_for
from orchestrator.ui.web.pages.frame import Values, one_page_of, page, place_of, waiting
from orchestrator.ui.web.pages.notices import decided
from orchestrator.ui.web.pages.reading import end_of_history, end_of_transcript
from orchestrator.ui.web.sessions import OpenService, scope_of, service_of
from orchestrator.ui.web.sight import sight_of
from schemas.attentions import Attention, split_id
from schemas.tickets import Card, Ticket

router = APIRouter()
_MOST_RELATIVES, _MOST_WAITS = 200, 100


@router.get("/tickets/{id}")
async def ticket(request: Request, id: TicketId) -> Response:
    return await ticket_page(request, id)


@router.get("/attentions/{id}")
async def card(
    service: OpenService,
    request: Request,
    id: str,
    others: Annotated[list[str] | None, Query(alias="with", max_length=LARGEST_GROUP)] = None,
) -> Response:
    attention = await service.inbox.attention(id)
    for other in others or ():
        await require_visible(request, other)
    return await ticket_page(request, attention.ticket, only=attention, others=others or ())


async def ticket_page(
    request: Request,
    id: int,
    status: int = 200,
    only: Attention | None = None,
    others: Sequence[str] = (),
    **given: Any,
) -> Response:
    """`only` is the Attention to show, if it is open, and `others` are those that one reply will decide with it."""
    service, live = service_of(request), live_of(request)
    relatives = [other.id for tickets in (await _relatives(request, id)).values() for other in tickets]
    related = [id, *relatives, *(split_id(other)[0] for other in others)]

    async def version() -> str:
        last, preview = await service.feed.end_of_transcript(id, 1), service.previews.current(id)
        return f"{live.version(related)}-{last[0].position if last else 0}-{preview and preview.status}"

    async def read() -> Values:
        sight = await sight_of(request)
        shown, open_cards = sight(await service.inbox.cards(id))
        members = sight(await _members(request, [only.id, *others])) if only else []
        cards = sight(await _cards_of(request, members, open_cards)) if only else open_cards
        # A link to a card that has closed never shows another in its place, which could be approved by mistake.
        card = next(iter(cards), None)
        entries, has_earlier = await end_of_transcript(request, id, None)
        return given | {
            "ticket": shown,
            "open_cards": open_cards,
            "card": card,
            "only": members[0] if members else None,
            "members": members if len(members) > 1 else [],
            "cards_of_members": {it.attention.id: it for it in cards},
            "decided": decided,
            "composer": composer_for(shown, card, open_cards, len(members) > 1, bool(scope_of(request))),
            "whole": "whole" in request.query_params,
            "preview": service.previews.current(id),
            "can_preview": service.previews.is_set_up(shown.executor, shown.repo),
            "relatives": {name: sight(tickets) for name, tickets in (await _relatives(request, id)).items()},
            "most_relatives": _MOST_RELATIVES,
            "events": await end_of_history(request, id, None),
            "entries": entries,
            "has_earlier_entries": has_earlier,
        }

    return await page(request, "ticket", read, version, status, lambda: inbox_beside(request, [id], only))


async def inbox_beside(request: Request, tickets: Sequence[int], only: Attention | None = None) -> Values:
    """Return the waits to list beside a page about those tickets, with the ones before and after its own."""
    search = request.query_params.get("search", "")
    groups = await waiting(request, search)
    here = place_of(groups, lambda it: it.id == only.id if only else it.ticket in tickets or tickets[0] in it.attempts)
    around = groups if here is None else [*groups[here + 1 :], *groups[:here]]
    first = max((here or 0) - _MOST_WAITS // 2, 0) if (here or 0) >= _MOST_WAITS else 0
    beside, elsewhere = one_page_of(groups, first, _MOST_WAITS)
    return {
        "beside": beside,
        "elsewhere": elsewhere,
        "here": None if here is None else groups[here],
        "next_wait": around[0] if around else None,
        "previous_wait": around[-1] if around else None,
        "search": search,
    }


async def _members(request: Request, ids: Sequence[str]) -> list[Attention]:
    """Anybody can write an address, so an open Attention that is unlike the rest is left out."""
    found = [await service_of(request).inbox.attention(id) for id in dict.fromkeys(ids)]
    alike = live_of(request).alike(it.id for it in found)
    return [it for it in found if it is found[0] or it.status != "pending" or it.id in alike]


async def _cards_of(request: Request, members: list[Attention], known: list[Card]) -> list[Card]:
    """`known` are the open cards of the first member's ticket."""
    cards = []
    for member in members:
        if member.status == "pending":
            is_known = member.ticket == members[0].ticket
            of_its_ticket = known if is_known else (await service_of(request).inbox.cards(member.ticket))[1]
            cards += [card for card in of_its_ticket if card.attention.id == member.id]
    return cards


async def _relatives(request: Request, id: int) -> dict[str, list[Ticket]]:
    """One more child is read than is shown, to tell whether there are more."""
    tickets = service_of(request).tickets
    (ticket,) = await tickets.some([id]) or [await tickets.show(id)]
    numbers: dict[str, Sequence[int | None]] = {
        "Its parent": [ticket.parent],
        "It comes after": ticket.after,
        "It is built on": ticket.on,
        "The other attempts": [number for number in ticket.attempts if number != id],
        "It undoes": [ticket.undoes],
        "It is undone by": [ticket.undone_by],
    }
    relatives = {name: await tickets.some([*filter(None, it)][: _MOST_RELATIVES + 1]) for name, it in numbers.items()}
    relatives["Its children"] = await tickets.children(id, _MOST_RELATIVES + 1)
    return {name: visible for name, others in relatives.items() if (visible := only_visible(request, others))}
