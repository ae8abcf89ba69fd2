"""The pages on which a ticket is submitted or edited."""

from typing import Any

from fastapi import APIRouter, Request, Response

from orchestrator.ui.display import ticket_fields
from orchestrator.ui.web.access import require_edit_within_scope, submit_within_scope
from orchestrator.ui.web.api.requests import TicketId
from orchestrator.ui.web.errors import STATUSES
from orchestrator.ui.web.pages.outcomes import redirect
from orchestrator.ui.web.posted import Form, Posted
from orchestrator.ui.web.render import fingerprint, render
from orchestrator.ui.web.sessions import OpenService, Person, scope_of, service_of
from orchestrator.ui.web.times import read_local_time
from schemas.errors import BideError
from schemas.forms.editing import only_controls
from schemas.tickets import Scope
from schemas.values import JsonObject

router = APIRouter()


async def _choices(request: Request) -> dict[str, Any]:
    service, scope = service_of(request), scope_of(request) or Scope()
    elsewhere = [name for scheduler in await service.admin.schedulers() for name in scheduler.executors]
    names = [service.settings.default_executor, *service.admin.executors(), *elsewhere]
    return {
        "executors": list(dict.fromkeys(filter(None, names))),
        "repos": scope.repos or ["", *service.settings.repositories],
        "label": next(iter(scope.labels), ""),
    }


@router.get("/tickets/new")
async def new(request: Request) -> Response:
    return render(request, "submit", **await _choices(request))


@router.post("/tickets/new")
async def submit(request: Request, _: Person, posted: Form) -> Response:
    try:
        (ticket,) = await submit_within_scope(request, _submission(posted), posted.body.uploads())
    except BideError as error:
        again = {"error": error.message, "posted": posted} | await _choices(request)
        return render(request, "submit", STATUSES[error.code], **again)
    return redirect(f"/tickets/{ticket.id}", posted, "submit", ticket.repeated and "again")


def _submission(posted: Posted) -> JsonObject:
    fields = ticket_fields.submission({name: posted[name] for name in ticket_fields.to_submit("", None)})
    try:
        at = read_local_time(posted["At"], posted["zone"]) if posted["At"] else None
    except ValueError as error:
        raise BideError("invalid_input", f"Start at: {error}") from None
    return fields | {"at": at, "key": fields["key"] or f"page-{posted.key[:16]}"}


async def _edit_page(request: Request, id: int, status: int = 200, **values: Any) -> Response:
    ticket = await service_of(request).tickets.show(id)
    fields = ticket_fields.to_edit(ticket, only_controls)
    return render(request, "edit", status, ticket=ticket, fields=fields, **await _choices(request), **values)


@router.get("/tickets/{id}/edit")
async def edit_page(request: Request, id: TicketId) -> Response:
    return await _edit_page(request, id)


@router.post("/tickets/{id}/edit")
async def edit(service: OpenService, request: Request, by: Person, id: TicketId, posted: Form) -> Response:
    fields = ticket_fields.to_edit(await service.tickets.show(id), only_controls)
    # Only what this person changed is sent, so that somebody else's edit of another field is not undone.
    typed = {name: posted[name] for name in fields if fingerprint(posted[name]) != posted[f"was-{name}"]}
    posted.lists = {name: texts for name, texts in posted.lists.items() if name in typed or name not in fields}
    try:
        conflicts = [
            f"Somebody has changed the {name.lower()} meanwhile, to: {fields[name].shown:.2000}"
            for name, text in typed.items()
            if fields[name].shown != text and fingerprint(fields[name].shown) != posted[f"was-{name}"]
        ]
        if conflicts:
            raise BideError("out_of_date", "\n".join([*conflicts, "Save again to replace that."]))
        changes = ticket_fields.changes(fields, typed)
        if not changes:
            return redirect(f"/tickets/{id}", posted, "edit" if typed else "unchanged")
        await require_edit_within_scope(request, id, changes)
        await service.replies.edit(posted.sender_of_a_reply(by), id, changes)
    except BideError as error:
        return await _edit_page(request, id, STATUSES[error.code], error=error.message, posted=posted)
    return redirect(f"/tickets/{id}", posted, "edit")
