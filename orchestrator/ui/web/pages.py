"""The web inbox."""

import re
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse

from orchestrator.service.replies import Receipt
from orchestrator.service.service import Service
from orchestrator.ui.display.edits import edits
from orchestrator.ui.web.api import Position, TicketId
from orchestrator.ui.web.errors import STATUSES
from orchestrator.ui.web.posted import Form, Posted
from orchestrator.ui.web.render import fingerprint, render
from orchestrator.ui.web.sessions import OpenService, Person, cookie_name
from schemas.actors import Sender
from schemas.attentions import Attention
from schemas.errors import BideError
from schemas.tickets import TicketFilter

router = APIRouter(include_in_schema=False)
_ROWS, _EVENTS = 100, 200
_A_MONTH = 30 * 24 * 3600


@router.get("/login")
async def login_page(request: Request) -> Response:
    return render(request, "login", next="/")


@router.post("/login")
async def login(service: OpenService, request: Request) -> Response:
    posted = Posted(await request.body())
    token = posted["token"].strip()
    page = posted["next"] if re.fullmatch(r"/(attentions|tickets)(/[0-9.]+)?", posted["next"]) else "/"
    holder = await service.tokens.holder_of(token)
    if holder is None or holder.bot:
        return render(request, "login", 401, next=page, error="That is not a person's token, or it has been revoked.")
    response = RedirectResponse(page, 303)
    is_secure = request.headers.get("origin", "").startswith("https:")
    response.set_cookie(cookie_name(service), token, max_age=_A_MONTH, httponly=True, samesite="lax", secure=is_secure)
    return response


@router.post("/logout")
async def logout(service: OpenService, _: Form) -> Response:
    response = RedirectResponse("/login", 303)
    response.delete_cookie(cookie_name(service))
    return response


@router.get("/")
async def inbox(
    service: OpenService, request: Request, done: str = "", noted: bool = False, start: Position = 0
) -> Response:
    attentions = await service.inbox.most_urgent_first(None, _ROWS + 1, start=start)
    decided = await service.inbox.attention(done) if done else None
    next_start = start + _ROWS if len(attentions) > _ROWS else None
    return render(request, "inbox", attentions=attentions[:_ROWS], next_start=next_start, decided=decided, noted=noted)


@router.get("/tickets")
async def tickets(service: OpenService, request: Request, phase: str | None = None, after: Position = 0) -> Response:
    found = await service.tickets.page(TicketFilter(phase=phase or None), limit=_ROWS + 1, after=min(after, 2**31 - 1))
    return render(request, "tickets", tickets=found[:_ROWS], more=len(found) > _ROWS, phase=phase)


@router.get("/tickets/{id}")
async def ticket(
    service: OpenService, request: Request, id: TicketId, whole: bool = False, noted: bool = False
) -> Response:
    return await _ticket_page(service, request, id, whole=whole, noted=noted)


@router.get("/tickets/{id}/diff")
async def diff(service: OpenService, request: Request, id: TicketId) -> Response:
    return render(request, "diff", id=id, diff=(await service.workspaces.diff(id)).whole)


@router.get("/attentions/{id}")
async def card(service: OpenService, request: Request, id: str) -> Response:
    attention = await service.inbox.attention(id)
    return await _ticket_page(service, request, attention.ticket, only=attention)


async def _ticket_page(
    service: Service, request: Request, id: int, status: int = 200, whole: bool = False, **values: Any
) -> Response:
    ticket, cards = await service.inbox.cards(id)
    events = await service.feed.history(id, None if whole else _EVENTS)
    entries = await service.feed.end_of_transcript(id, _EVENTS)
    return render(request, "ticket", status, ticket=ticket, open_cards=cards, events=events, entries=entries, **values)


@router.post("/attentions/{id}")
async def reply(service: OpenService, request: Request, by: Person, id: str, posted: Form) -> Response:
    attention = await service.inbox.attention(id)
    try:
        receipt = await _send_reply(service, posted.sender_of_a_reply(by), attention, posted)
    except BideError as error:
        again = {"only": attention, "typed": posted.lists, "error": error.message}
        return await _ticket_page(service, request, attention.ticket, STATUSES[error.code], False, **again)
    noted = "&noted=true" if receipt.text_is_only_noted else ""
    return RedirectResponse(f"/?done={attention.id}{noted}", 303)


async def _send_reply(service: Service, sender: Sender, attention: Attention, posted: Posted) -> Receipt:
    replies, note = service.replies, posted["note"].strip() or None
    match posted["do"]:
        case "answer":
            return await replies.answer(sender, attention.id, posted.values(attention.form))
        case "check":
            return await replies.check(posted.sender_of_a_control(sender.actor), attention.ticket)
        case "approve" | "similar" | "resume":
            edits_now = await service.inbox.hand_edits(attention)
            if edits_now and fingerprint(edits_now) != posted["hand_edits"]:
                raise BideError("out_of_date", "Its files have been edited by hand. Look at that before you approve.")
            return await replies.approve(sender, attention.id, note, similar=posted["do"] == "similar")
        case "edit" if attention.action:
            typed = {name: posted[f"argument{number}"] for number, name in enumerate(attention.action.args)}
            return await replies.approve(sender, attention.id, note, edits(attention.action.args, typed))
        case "reject" | "decline":
            return await replies.reject(sender, attention.id, note)
        case _:
            raise BideError("invalid_input", "That is no reply. Use one of the card's buttons.")


@router.post("/tickets/{id}")
async def control(service: OpenService, request: Request, by: Person, id: TicketId, posted: Form) -> Response:
    replies, sender = service.replies, posted.sender_of_a_control(by)
    send = {"pause": replies.pause, "stop": replies.stop, "retry": replies.retry}.get(posted["do"])
    try:
        receipt = await send(sender, id) if send else await replies.say(sender, id, posted["message"])
    except BideError as error:
        return await _ticket_page(service, request, id, STATUSES[error.code], typed=posted.lists, error=error.message)
    noted = "?noted=true" if receipt.text_is_only_noted else ""
    return RedirectResponse(f"/tickets/{id}{noted}", 303)
