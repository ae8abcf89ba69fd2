"""Keeps a token that is limited to some labels or repositories to those tickets. To it, no other ticket exists."""

from collections.abc import Iterable, Sequence

from fastapi import Request

from orchestrator.ui.web.sessions import scope_of, service_of
from schemas.attachments import Upload
from schemas.attentions import split_id
from schemas.errors import BideError
from schemas.forms.typed import fold
from schemas.tickets import Attempt, Ticket, TicketEdit
from schemas.values import JsonObject, parse


def only_visible(request: Request, tickets: Iterable[Ticket]) -> list[Ticket]:
    scope = scope_of(request)
    return [ticket for ticket in tickets if scope is None or scope.covers(ticket.labels, ticket.repo)]


async def require_visible(request: Request, id: int | str) -> None:
    """`id` is that of a ticket or of an Attention."""
    if scope_of(request):
        number, _ = split_id(str(id))
        if not only_visible(request, await service_of(request).tickets.some([number])):
            raise BideError("not_found", f"There is no ticket {number} that this token may see.")


async def guard_the_path(request: Request) -> None:
    """Every route depends on this, and calls its ticket or Attention `id`."""
    if "id" in request.path_params:
        await require_visible(request, request.path_params["id"])


def _require_in_scope(request: Request, labels: Iterable[str], repo: str | None) -> None:
    scope = scope_of(request)
    if scope and not scope.covers(labels, repo):
        raise BideError("forbidden", f"This token is only for {scope.describe()}. Make the ticket one of those.")


async def visible_attempts(request: Request, attempts: list[Attempt]) -> list[Attempt]:
    tickets = only_visible(request, await service_of(request).tickets.some([it.ticket for it in attempts]))
    return [it for it in attempts if it.ticket in {ticket.id for ticket in tickets}]


async def submit_within_scope(
    request: Request,
    fields: JsonObject,
    uploads: tuple[Upload, ...],
    attempts: tuple[Sequence[str], Sequence[str], int] | None = None,
) -> list[Ticket]:
    """`attempts` has their executors, their models, and how many times each is tried."""
    if scope := scope_of(request):
        repo = next((name for name in scope.repos if fold(name) == fold(fields.get("repo") or "")), None)
        _require_in_scope(request, fields["labels"], repo)
        fields = fields | {"repo": repo} if repo else fields
        # A dependency would hand its result over.
        for number in (*fields["after"], *fields["on"]):
            await require_visible(request, number)
    tickets, by = service_of(request).tickets, request.state.holder.actor
    if attempts:
        made = await tickets.submit_attempts(fields, by, *attempts, uploads)
    else:
        made = [await tickets.submit_one(fields, by, uploads)]
    if only_visible(request, made) != made:
        raise BideError("forbidden", "That key belongs to a ticket that this token may not see. Choose another.")
    return made


async def require_edit_within_scope(request: Request, id: int, fields: JsonObject) -> None:
    if scope_of(request):
        edit, ticket = parse(TicketEdit, fields, f"Ticket {id}"), await service_of(request).tickets.show(id)
        for number in edit.after:
            await require_visible(request, number)
        kept = {label.casefold() for label in ticket.labels} - {label.casefold() for label in edit.unlabel}
        _require_in_scope(request, [*kept, *edit.label], ticket.repo)
