"""The routes that submit, read and control tickets."""

from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response

from orchestrator.ui.web.access import require_edit_within_scope, submit_within_scope
from orchestrator.ui.web.api import requests
from orchestrator.ui.web.api.common import (
    Key,
    Limit,
    TicketId,
    link_to_next,
    marked_if_repeated,
    one_key,
)
from orchestrator.ui.web.sessions import Anyone, OpenService, Person, Uploads, scope_of
from schemas.events import Event
from schemas.tickets import Ticket, TicketFilter
from schemas.work import Diff, QueueEntry

router = APIRouter()


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


@router.post("/tickets")
async def submit(
    request: Request, response: Response, given: requests.Submission, uploads: Uploads, key: Key = None
) -> Ticket:
    """Add a ticket. The same key again returns the first.

    To attach files, send them as `multipart/form-data`, with this body in a field called `json`.
    """
    fields = {
        "labels": [*_listed(given.label), *given.labels],
        "after": _listed(given.after),
        "key": one_key(given.key, key),
    }
    ticket = await submit_within_scope(request, given.model_dump(exclude={"label"}) | fields, uploads)
    return marked_if_repeated(response, ticket)


@router.get("/tickets")
async def ls(
    service: OpenService,
    request: Request,
    response: Response,
    phase: str | None = None,
    label: str | None = None,
    search: str | None = None,
    executor: str | None = None,
    repo: str | None = None,
    all: bool = False,
    limit: Limit = 100,
    after: Annotated[int, Query(ge=0, lt=2**31)] = 0,
) -> list[Ticket]:
    """Oldest first. A `Link` header leads to the next page."""
    wanted = TicketFilter(
        phase=phase, label=label, search=search, executor=executor, repo=repo, ended_too=all, scope=scope_of(request)
    )
    tickets = await service.tickets.page(wanted, limit + 1, after)
    if len(tickets) > limit:
        link_to_next(request, response, tickets[limit - 1].id)
    return tickets[:limit]


@router.get("/queue")
async def queue(service: OpenService, request: Request) -> list[QueueEntry]:
    """The accepted work that waits to land, in order."""
    return await service.tickets.queue(scope_of(request))


@router.get("/tickets/{id}")
async def show(service: OpenService, id: TicketId) -> Ticket:
    return await service.tickets.show(id)


@router.get("/tickets/{id}/events")
async def log(service: OpenService, id: TicketId) -> list[Event]:
    return await service.feed.history(id)


@router.get(
    "/tickets/{id}/attachments/{name}",
    response_class=Response,
    responses={200: {"content": {"application/octet-stream": {}}}},
)
async def attachment(service: OpenService, id: TicketId, name: str) -> Response:
    return Response(await service.tickets.attachment(id, name), media_type="application/octet-stream")


@router.get("/tickets/{id}/diff")
async def diff(service: OpenService, id: TicketId) -> Diff:
    return await service.workspaces.diff(id)


@router.post("/tickets/{id}/messages")
async def say(
    service: OpenService,
    by: Anyone,
    response: Response,
    id: TicketId,
    given: requests.Message,
    uploads: Uploads,
    key: Key = None,
) -> Ticket:
    """A bot's is a machine's message, which releases nothing. Files are attached as to a ticket."""
    receipt = await service.replies.say(given.sender(by, key), id, given.text, given.now, uploads)
    return marked_if_repeated(response, receipt.ticket)


@router.post("/tickets/{id}/retry")
async def retry(
    service: OpenService,
    by: Person,
    response: Response,
    id: TicketId,
    given: requests.Retry | None = None,
    key: Key = None,
) -> Ticket:
    """Run it again in place, even if it has ended."""
    given = given or requests.Retry()
    receipt = await service.replies.retry(given.sender(by, key), id, given.fresh, given.executor, given.say)
    return marked_if_repeated(response, receipt.ticket)


@router.post("/tickets/{id}/check")
async def check(
    service: OpenService,
    by: Person,
    response: Response,
    id: TicketId,
    given: requests.Control | None = None,
    key: Key = None,
) -> Ticket:
    """Run its checks again, on its files as they are now."""
    receipt = await service.replies.check((given or requests.Control()).sender(by, key), id)
    return marked_if_repeated(response, receipt.ticket)


@router.post("/tickets/{id}/undo")
async def undo(
    service: OpenService,
    by: Person,
    response: Response,
    id: TicketId,
    given: requests.Control | None = None,
    key: Key = None,
) -> Ticket:
    """Take its merged work out again. The answer is the new ticket that does that."""
    return marked_if_repeated(response, await service.tickets.undo((given or requests.Control()).sender(by, key), id))


@router.patch("/tickets/{id}")
async def edit(
    service: OpenService,
    by: Person,
    request: Request,
    response: Response,
    id: TicketId,
    given: requests.Edit,
    key: Key = None,
) -> Ticket:
    """Change a ticket that has not ended."""
    fields = given.model_dump(exclude={"key", "seen"})
    await require_edit_within_scope(request, id, fields)
    receipt = await service.replies.edit(given.sender(by, key), id, fields)
    return marked_if_repeated(response, receipt.ticket)


@router.post("/tickets/{id}/pause")
async def pause(
    service: OpenService,
    by: Person,
    response: Response,
    id: TicketId,
    given: requests.Control | None = None,
    key: Key = None,
) -> Ticket:
    """Cancel its turn and block it."""
    receipt = await service.replies.pause((given or requests.Control()).sender(by, key), id)
    return marked_if_repeated(response, receipt.ticket)


@router.post("/tickets/{id}/resume")
async def resume(
    service: OpenService,
    by: Person,
    response: Response,
    id: TicketId,
    given: requests.Control | None = None,
    key: Key = None,
) -> Ticket:
    """Release a paused, blocked or failed ticket."""
    receipt = await service.replies.resume((given or requests.Control()).sender(by, key), id)
    return marked_if_repeated(response, receipt.ticket)


@router.post("/tickets/{id}/stop")
async def stop(
    service: OpenService,
    by: Person,
    response: Response,
    id: TicketId,
    given: requests.Control | None = None,
    key: Key = None,
) -> Ticket:
    """End it as cancelled."""
    receipt = await service.replies.stop((given or requests.Control()).sender(by, key), id)
    return marked_if_repeated(response, receipt.ticket)


@router.post("/tickets/{id}/notes")
async def note(
    service: OpenService, by: Person, response: Response, id: TicketId, given: requests.Note, key: Key = None
) -> Ticket:
    """Add to its history, without waking it."""
    receipt = await service.replies.note(given.sender(by, key), id, given.text)
    return marked_if_repeated(response, receipt.ticket)
