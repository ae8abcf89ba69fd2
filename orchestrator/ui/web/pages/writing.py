"""The pages on which a ticket is submitted or edited."""

from typing import Any

from fastapi import APIRouter, Request, Response

from orchestrator.service.actors import digest_of
from orchestrator.ui.display import ticket_fields
from orchestrator.ui.web.access import require_edit_within_scope, submit_within_scope
from orchestrator.ui.web.api.requests import TicketId
from orchestrator.ui.web.errors import STATUSES
from orchestrator.ui.web.pages.frame import Values, page
from orchestrator.ui.web.pages.notices import CAME_TWICE, Notice, redirect
from orchestrator.ui.web.posted import Form, Posted
from orchestrator.ui.web.render import fingerprint
from orchestrator.ui.web.sessions import OpenService, Person, scope_of, service_of
from orchestrator.ui.web.times import read_local_time
from schemas.errors import BideError
from schemas.forms.editing import only_controls
from schemas.tickets import Scope
from schemas.values import JsonObject

router = APIRouter()


async def _choices(request: Request) -> dict[str, Any]:
    service, scope = service_of(request), scope_of(request) or Scope()
    elsewhere = sorted(await service.admin.executors_elsewhere())
    names = [service.settings.default_executor, *service.admin.executors(), *elsewhere]
    return {
        "executors": list(dict.fromkeys(filter(None, names))),
        "repos": scope.repos or ["", *service.settings.repositories],
        "label": next(iter(scope.labels), ""),
    }


def _require_a_writer(request: Request) -> None:
    if request.state.holder.read_only:
        raise BideError("forbidden", "This token is read-only, so it cannot submit or edit tickets.")


def _refusal(error: BideError, posted: Posted) -> Values:
    """The controls are named as the fields of a ticket are, with a capital."""
    problems = {error.field.capitalize(): error.message} if error.field else {}
    return {"error": error.message, "problems": problems, "posted": posted}


async def _new_page(request: Request, status: int = 200, **values: Any) -> Response:
    async def read() -> Values:
        return values | await _choices(request)

    return await page(request, "submit", read, status=status)


@router.get("/tickets/new")
async def new(request: Request) -> Response:
    _require_a_writer(request)
    return await _new_page(request)


@router.post("/tickets/new")
async def submit(request: Request, _: Person, posted: Form) -> Response:
    try:
        ticket, *others = await submit_within_scope(
            request, _submission(posted), posted.body.uploads(), _attempts(posted)
        )
        if ticket.repeated and posted["Key"].strip():
            owner = f"ticket {ticket.id} ({ticket.title})"
            message = f"Nothing was added, because that is the key of {owner}. Change the key, or leave it out."
            raise BideError("invalid_input", message, field="key")
    except BideError as error:
        return await _new_page(request, STATUSES[error.code], **_refusal(error, posted))
    made = f"{len(others) + 1} attempts were submitted." if others else "It was submitted."
    address = f"/tickets/{ticket.id}{'/compare' if others else ''}"
    return redirect(request, address, posted, Notice([made, *[CAME_TWICE] * ticket.repeated]))


def _submission(posted: Posted) -> JsonObject:
    typed = {name: posted[name] for name in ticket_fields.to_submit("", None)}
    try:
        fields = ticket_fields.submission(typed | {ticket_fields.MODE: posted["Mode"]})
        at = read_local_time(posted["At"], posted["zone"]) if posted["At"] else None
    except ValueError as error:
        raise BideError("invalid_input", f"Start at: {error}", field="at") from None
    return fields | {"at": at, "key": fields["key"] or f"page-{digest_of(posted.key)}"}


def _attempts(posted: Posted) -> tuple[list[str], list[str], int] | None:
    executors = list(dict.fromkeys([posted["Executor"], *posted.lists.get("Also", [])]))
    times = ticket_fields.whole_number("Attempts", posted["Attempts"].strip() or "1")
    models = [posted["Model"].strip()] if posted["Model"].strip() else []
    return (executors, models, times) if len(executors) * times != 1 else None


async def _edit_page(request: Request, id: int, status: int = 200, **values: Any) -> Response:
    async def read() -> Values:
        ticket = await service_of(request).tickets.show(id)
        fields = ticket_fields.to_edit(ticket, only_controls)
        return values | {"ticket": ticket, "fields": fields} | await _choices(request)

    return await page(request, "edit", read, status=status)


@router.get("/tickets/{id}/edit")
async def edit_page(request: Request, id: TicketId) -> Response:
    _require_a_writer(request)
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
            return redirect(request, f"/tickets/{id}", posted, Notice(["Nothing differed, so nothing was changed."]))
        await require_edit_within_scope(request, id, changes)
        await service.replies.edit(posted.sender_of_a_reply(by), id, changes)
    except BideError as error:
        return await _edit_page(request, id, STATUSES[error.code], **_refusal(error, posted))
    names = [name.lower() for name, text in typed.items() if text != fields[name].shown]
    return redirect(request, f"/tickets/{id}", posted, Notice([f"You changed its {', '.join(names)}."]))
