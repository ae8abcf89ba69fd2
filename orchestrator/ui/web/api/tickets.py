"""The routes that submit, read and control tickets."""

import dataclasses
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from pydantic import Field, create_model

from orchestrator.ui.web.access import require_edit_within_scope, submit_within_scope, visible_attempts
from orchestrator.ui.web.api import requests
from orchestrator.ui.web.api.requests import Key, Limit, TicketId, link_to_next, marked_if_repeated, one_key
from orchestrator.ui.web.sessions import Anyone, OpenService, Person, Uploads, scope_of
from orchestrator.ui.web.sight import RouteWithinSight
from schemas.controls import CONTROLS, Control
from schemas.digest import Digest
from schemas.events import Event
from schemas.tickets import Attempt, Ticket, TicketFilter
from schemas.values import JsonObject
from schemas.work import Diff, Preview, QueueEntry

router = APIRouter(route_class=RouteWithinSight)


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


@router.post("/tickets")
async def submit(
    request: Request, response: Response, given: requests.Submission, uploads: Uploads, key: Key = None
) -> Ticket:
    """Add a ticket. The same key again returns the first.

    To attach files, send them as `multipart/form-data`, with this body in a field called `json`.
    """
    (ticket,) = await submit_within_scope(request, _fields_of(given, key), uploads)
    return marked_if_repeated(response, ticket)


def _fields_of(given: requests.Submission, key: str | None) -> JsonObject:
    fields = given.model_dump(include=set(requests.Submission.model_fields) - {"label"})
    listed = {"labels": _listed(given.label), "after": _listed(given.after), "on": _listed(given.on)}
    return fields | listed | {"key": one_key(given.key, key)}


@router.post("/attempts")
async def attempts(request: Request, given: requests.Attempts, uploads: Uploads, key: Key = None) -> list[Ticket]:
    """Add `times` attempts at one task for each of the executors or models. Accepting one stops the others."""
    executors = given.executors or list(filter(None, [given.executor]))
    models = given.models or list(filter(None, [given.model]))
    return await submit_within_scope(request, _fields_of(given, key), uploads, (executors, models, given.times))


@router.get("/tickets/{id}/compare")
async def compare(service: OpenService, request: Request, id: TicketId) -> list[Attempt]:
    return await visible_attempts(request, await service.tickets.compare(id))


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


@router.get("/digest")
async def digest(service: OpenService, request: Request, since: str = "12h") -> Digest:
    """What has landed and failed since a duration ago or a date, what waits and runs now, and what it cost."""
    return await service.digests.since(since, scope_of(request))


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


@router.post("/tickets/{id}/preview")
async def preview(service: OpenService, by: Person, id: TicketId) -> Preview:
    """Start the dev server of work that is up for review. Send it again to see whether it is running yet."""
    return await service.previews.start(by, id)


@router.post("/tickets/{id}/preview/stop", status_code=204)
async def stop_preview(service: OpenService, by: Person, id: TicketId) -> None:
    await service.previews.stop(by, id)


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


def _add_route(kind: type[Control]) -> None:
    own: dict[str, Any] = {
        it.name: (it.type, Field(it.default, description=it.metadata["help"])) for it in dataclasses.fields(kind)
    }
    body = create_model(kind.__name__, __base__=requests.Reply, **own)

    async def send(
        service: OpenService, by: Person, response: Response, id: TicketId, given: Any = None, key: Key = None
    ) -> Ticket:
        given = given or body()
        receipt = await service.replies.control(given.sender(by, key), id, kind(**given.model_dump(include=set(own))))
        return marked_if_repeated(response, receipt.ticket)

    send.__annotations__["given"] = body | None
    router.post(f"/tickets/{{id}}/{kind.name}", name=kind.name, description=kind.__doc__)(send)


for _kind in CONTROLS.values():
    _add_route(_kind)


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


@router.post("/tickets/{id}/notes")
async def note(
    service: OpenService, by: Person, response: Response, id: TicketId, given: requests.Note, key: Key = None
) -> Ticket:
    """Add to its history, without waking it."""
    receipt = await service.replies.note(given.sender(by, key), id, given.text)
    return marked_if_repeated(response, receipt.ticket)
