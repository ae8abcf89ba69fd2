"""The web inbox."""

import re
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse

from orchestrator.api import workspaces
from orchestrator.api.backend import Backend
from orchestrator.display.edits import edits
from orchestrator.web.api import Position, TicketId
from orchestrator.web.errors import STATUSES
from orchestrator.web.posted import Form, Posted
from orchestrator.web.render import render
from orchestrator.web.sessions import App, Person, cookie_name
from schemas.attentions import Attention
from schemas.errors import BideError

router = APIRouter(include_in_schema=False)
_ROWS, _EVENTS = 100, 200
_A_MONTH = 30 * 24 * 3600


@router.get("/login")
async def login_page(request: Request) -> Response:
    return render(request, "login", next="/")


@router.post("/login")
async def login(app: App, request: Request) -> Response:
    posted = Posted(await request.body())
    token = posted["token"].strip()
    page = posted["next"] if re.fullmatch(r"/(attentions|tickets)(/[0-9.]+)?", posted["next"]) else "/"
    if not (bearer := await app.project.store.tokens.bearer(token)) or bearer.bot:
        return render(request, "login", 401, next=page, error="That is not a person's token, or it has been revoked.")
    response = RedirectResponse(page, 303)
    is_secure = request.headers.get("origin", "").startswith("https:")
    response.set_cookie(cookie_name(app), token, max_age=_A_MONTH, httponly=True, samesite="lax", secure=is_secure)
    return response


@router.post("/logout")
async def logout(app: App, _: Form) -> Response:
    response = RedirectResponse("/login", 303)
    response.delete_cookie(cookie_name(app))
    return response


@router.get("/")
async def inbox(app: App, request: Request, done: str = "", after: str = "") -> Response:
    attentions = await app.inbox_page(None, _ROWS + 1, after)
    decided = await app.any_attention(done) if done else None
    return render(request, "inbox", attentions=attentions[:_ROWS], more=len(attentions) > _ROWS, decided=decided)


@router.get("/tickets")
async def tickets(app: App, request: Request, phase: str | None = None, after: Position = 0) -> Response:
    found = await app.page(phase or None, None, False, _ROWS + 1, min(after, 2**31 - 1))
    return render(request, "tickets", tickets=found[:_ROWS], more=len(found) > _ROWS, phase=phase)


@router.get("/tickets/{id}")
async def ticket(app: App, request: Request, id: TicketId, whole: bool = False) -> Response:
    return await _ticket_page(app, request, id, whole=whole)


@router.get("/tickets/{id}/diff")
async def diff(app: App, request: Request, id: TicketId) -> Response:
    return render(request, "diff", id=id, diff=(await workspaces.diff(app, id)).whole)


@router.get("/attentions/{id}")
async def card(app: App, request: Request, id: str) -> Response:
    attention = await app.any_attention(id)
    return await _ticket_page(app, request, attention.ticket, only=attention)


async def _ticket_page(
    app: Backend, request: Request, id: int, status: int = 200, whole: bool = False, **values: Any
) -> Response:
    (ticket, cards), reads = await app.cards(id), app.project.store.reads
    events = await reads.history(id, 0 if whole else (await reads.ticket(id)).events - _EVENTS)
    return render(request, "ticket", status, ticket=ticket, open_cards=cards, events=events, **values)


@router.post("/attentions/{id}")
async def reply(app: App, request: Request, by: Person, id: str, posted: Form) -> Response:
    attention = await app.any_attention(id)
    try:
        await _reply(app, attention, posted, by)
    except BideError as error:
        again = {"only": attention, "typed": posted.lists, "error": error.message}
        return await _ticket_page(app, request, attention.ticket, STATUSES[error.code], False, **again)
    return RedirectResponse(f"/?done={attention.id}", 303)


async def _reply(app: Backend, attention: Attention, posted: Posted, by: str) -> None:
    note = posted["note"].strip() or None
    match posted["do"]:
        case "answer":
            await app.answer(attention.id, posted.values(attention.form), by=by)
        case "approve":
            await app.approve(attention.id, note=note, by=by)
        case "similar":
            await app.approve(attention.id, note=note, similar=True, by=by)
        case "edit" if attention.action:
            typed = {name: posted[f"argument{number}"] for number, name in enumerate(attention.action.args)}
            await app.approve(attention.id, note=note, edit=edits(attention.action.args, typed), by=by)
        case "reject":
            await app.reject(attention.id, note=note, by=by)
        case _:
            raise BideError("invalid_input", "That is no reply. Use one of the card's buttons.")


@router.post("/tickets/{id}")
async def steer(app: App, request: Request, by: Person, id: TicketId, posted: Form) -> Response:
    try:
        # A message would answer or withdraw whatever is open now.
        if new := [a.id for a in (await app.show(id)).attentions if a.id not in posted["seen"].split()]:
            raise BideError("already_resolved", f"{new[0]} has opened meanwhile. Read it, then try again.")
        if control := {"pause": app.pause, "stop": app.stop, "retry": app.retry}.get(posted["do"]):
            await control(id, by=by)
        else:
            await app.say(id, posted["message"], by=by)
    except BideError as error:
        return await _ticket_page(app, request, id, STATUSES[error.code], typed=posted.lists, error=error.message)
    return RedirectResponse(f"/tickets/{id}", 303)
