"""The pages of one ticket: its card, its diff, its history, its transcript and its attachments."""

from collections.abc import Sequence
from functools import partial
from typing import Annotated, Any, TypeVar
from urllib.parse import quote

import anyio
from fastapi import APIRouter, Query, Request, Response

from orchestrator.ui.display.review import Review
from orchestrator.ui.web.access import only_visible
from orchestrator.ui.web.api.requests import TicketId
from orchestrator.ui.web.live import live_of
from orchestrator.ui.web.pages.outcomes import decided, said
from orchestrator.ui.web.render import fingerprint, render
from orchestrator.ui.web.sessions import OpenService, scope_of, service_of
from schemas.attachments import image_type
from schemas.attentions import Attention, split_id
from schemas.errors import BideError
from schemas.events import Entry, Event
from schemas.tickets import Card, Ticket

router = APIRouter()
Item = TypeVar("Item", Event, Entry)
Before = Annotated[int | None, Query(ge=1, le=2**62)]
_ON_A_PAGE, _CHARACTERS_ON_A_PAGE, _MOST_RELATIVES = 50, 60_000, 200


@router.get("/tickets/{id}")
async def ticket(request: Request, id: TicketId) -> Response:
    return await ticket_page(request, id, said=await said(request))


@router.get("/attentions/{id}")
async def card(service: OpenService, request: Request, id: str, group: bool = False, search: str = "") -> Response:
    attention, others = await service.inbox.attention(id), []
    if group and "Bide-Version" not in request.headers:
        groups = await live_of(request).groups(search, scope_of(request))
        members = next((it.attentions for it in groups if any(one.id == attention.id for one in it.attentions)), ())
        others = [member.id for member in members if member.id != attention.id]
    return await ticket_page(request, attention.ticket, only=attention, others=others)


async def ticket_page(
    request: Request,
    id: int,
    status: int = 200,
    only: Attention | None = None,
    others: Sequence[str] = (),
    **values: Any,
) -> Response:
    """`only` is the Attention to show, if it is open, and `others` are those that one reply will decide with it."""
    service, live = service_of(request), live_of(request)
    related = [id, *(other.id for others in (await _relatives(request, id)).values() for other in others)]

    async def version() -> str:
        last = await service.feed.end_of_transcript(id, 1)
        return f"{live.version(related)}-{last[0].position if last else 0}"

    if "Bide-Version" not in request.headers:
        await live.look_for_warnings()
    elif not await live.has_news(request, version):
        return Response(status_code=204)
    values |= {"version": await version(), "warnings": live.warnings}
    shown, open_cards = await service.inbox.cards(id)
    only = await service.inbox.attention(only.id) if only else None
    chosen = [card for card in open_cards if only is None or card.attention.id == only.id]
    # A link to a card that has closed never shows another in its place, which could be approved by mistake.
    values |= {"only": only, "ticket": shown, "open_cards": open_cards, "card": chosen[0] if chosen else None}
    values |= {"closed": decided(only) if only and only.resolution else None, "form_version": _form_version(shown)}
    values["needs_form"] = request.headers.get("Bide-Form") != values["form_version"]
    values |= {"others": await _open_cards(request, others) if chosen else [], "whole": "whole" in request.query_params}
    values["preview"] = service.previews.current(id)
    values["can_preview"] = service.previews.is_set_up(shown.executor, shown.repo)
    values["relatives"] = await _relatives(request, id)
    values["events"] = _that_fit(await service.feed.history(id, _ON_A_PAGE))
    values["entries"], values["has_earlier_entries"] = await _end_of_transcript(request, id, None)
    # Colouring a diff takes long enough to hold up a scheduler that runs beside the server.
    return await anyio.to_thread.run_sync(partial(render, request, "ticket", status, **values))


def _form_version(ticket: Ticket) -> str:
    """It differs once the buttons that fit the ticket do."""
    stage = "ended" if ticket.phase.startswith("ended") else "open"
    return " ".join([stage, *(attention.id for attention in ticket.attentions)])


async def _open_cards(request: Request, ids: Sequence[str]) -> list[Card]:
    inbox = service_of(request).inbox
    return [card for id in ids for card in (await inbox.cards(split_id(id)[0]))[1] if card.attention.id == id]


async def _relatives(request: Request, id: int) -> dict[str, list[Ticket]]:
    tickets = service_of(request).tickets
    ticket = await tickets.show(id)
    found = {
        "Its parent": await tickets.some([ticket.parent] if ticket.parent else []),
        "It comes after": await tickets.some(ticket.after[:_MOST_RELATIVES]),
        "Its children": await tickets.children(id, _MOST_RELATIVES),
    }
    return {name: visible for name, others in found.items() if (visible := only_visible(request, others))}


def _that_fit(items: list[Item]) -> list[Item]:
    """Return as many of the last as fit on a page, and at least one."""
    while len(items) > 1 and sum(len(item.text) for item in items) > _CHARACTERS_ON_A_PAGE:
        items = items[1:]
    return items


async def _end_of_transcript(request: Request, id: int, before: int | None) -> tuple[list[Entry], bool]:
    """Return a page of entries, and whether there are earlier ones."""
    found = await service_of(request).feed.end_of_transcript(id, _ON_A_PAGE + 1, before)
    entries = _that_fit(found[-_ON_A_PAGE:])
    return entries, len(entries) < len(found)


@router.get("/tickets/{id}/history")
async def history(service: OpenService, request: Request, id: TicketId, before: Before = None) -> Response:
    events = _that_fit(await service.feed.history(id, _ON_A_PAGE, before))
    return render(request, "earlier", ticket=await service.tickets.show(id), events=events)


@router.get("/tickets/{id}/transcript")
async def transcript(service: OpenService, request: Request, id: TicketId, before: Before = None) -> Response:
    shown = await service.tickets.show(id)
    entries, has_earlier = await _end_of_transcript(request, id, before)
    return render(request, "earlier", ticket=shown, entries=entries, has_earlier_entries=has_earlier)


@router.get("/tickets/{id}/diff")
async def diff(service: OpenService, request: Request, id: TicketId, file: str | None = None, of: str = "") -> Response:
    """With `file`, this is one file of the diff whose fingerprint is `of`."""
    shown, open_cards = await service.inbox.cards(id)
    found = await service.workspaces.diff(id)
    is_the_latest = found.since_review is not None and fingerprint(found.since_review) == of
    if of and not is_the_latest and fingerprint(found.whole) != of:
        raise BideError("out_of_date", "The work has changed since that page was drawn. Open the ticket again.")
    review = Review(found, [it for card in open_cards for it in card.comments], whole=not is_the_latest)
    files = [it for it in review.files if it.path == file]
    return await anyio.to_thread.run_sync(partial(render, request, "diff", ticket=shown, review=review, files=files))


@router.get("/tickets/{id}/image")
async def image(service: OpenService, id: TicketId, commit: str, path: str) -> Response:
    """An image that the work changes, as that commit has it."""
    content, kind = await service.workspaces.image(id, commit, path)
    return Response(content, media_type=kind)


@router.get("/tickets/{id}/attachments/{name}")
async def attachment(service: OpenService, id: TicketId, name: str) -> Response:
    """Only an image is shown. Anything else is saved, so that a browser never runs it as one of these pages."""
    content = await service.tickets.attachment(id, name)
    kind = image_type(content)
    disposition = f"{'inline' if kind else 'attachment'}; filename*=UTF-8''{quote(name, safe='')}"
    return Response(
        content, media_type=kind or "application/octet-stream", headers={"Content-Disposition": disposition}
    )
