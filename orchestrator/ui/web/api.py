"""The routes under /api. None of them waits for a person."""

import time
from collections.abc import AsyncIterator
from contextlib import aclosing, suppress
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Header, Path, Query, Request, Response
from fastapi.responses import StreamingResponse
from fastapi.security import HTTPBearer
from pydantic import ConfigDict, Field

from orchestrator.ui.web.errors import STATUSES, Refusal
from orchestrator.ui.web.sessions import Anyone, OpenService, Person, Uploads
from schemas.actors import Actor, Sender
from schemas.attentions import Attention
from schemas.comments import Comment, read_comments
from schemas.errors import BideError
from schemas.events import Event, EventFilter
from schemas.tickets import Ticket, TicketFilter
from schemas.transcripts import Entry
from schemas.values import JsonObject, Value
from schemas.work import Diff

router = APIRouter(
    prefix="/api",
    dependencies=[Depends(HTTPBearer(auto_error=False))],  # This only documents it. `auth.py` checks it.
    responses={
        status: {"model": Refusal, "description": ", ".join(code for code in STATUSES if STATUSES[code] == status)}
        for status in STATUSES.values()
    },
)
TicketId = Annotated[int, Path(ge=0)]
AttentionId = Annotated[str, Path(examples=["1.1"])]
Limit = Annotated[int, Query(ge=1, le=1000)]
Key = Annotated[str | None, Header(alias="Idempotency-Key", description="The same as `key`.")]
Position = Annotated[int, Field(ge=0, le=2**62)]
_QUIET_SECONDS = 15


class _Body(Value):
    model_config = ConfigDict(strict=True, defer_build=False)


class Submission(_Body):
    title: str
    body: str = ""
    data: JsonObject = Field(default_factory=dict)
    executor: str | None = None
    label: str | list[str] = Field(default_factory=list)
    labels: list[str] = Field(default_factory=list)
    priority: int = 0
    key: str | None = None
    after: int | list[int] = Field(default_factory=list)
    repo: str | None = None
    base: str | None = None
    model: str | None = None
    at: str | None = None


class _Reply(_Body):
    key: str | None = Field(default=None, description="The same key again does nothing.")
    seen: int | None = Field(
        default=None,
        description="Refuse if the ticket has moved on since it had this many `events`.",
        ge=0,
        le=2**31 - 1,
    )

    def sender(self, actor: Actor, key_header: str | None) -> Sender:
        return Sender(actor, _one(self.key, key_header), self.seen)


class Message(_Reply):
    text: str
    now: bool = False


class Control(_Reply):
    pass


class Retry(_Reply):
    say: str | None = None
    fresh: bool = False
    executor: str | None = None


class Edit(_Reply):
    title: str | None = None
    body: str | None = None
    label: str | list[str] = Field(default_factory=list)
    unlabel: str | list[str] = Field(default_factory=list)
    priority: int | None = None
    executor: str | None = None
    base: str | None = None


class Answer(_Reply):
    values: JsonObject


class Rejection(_Reply):
    note: str | None = None
    comments: list[Comment] = Field(default_factory=list)


class Approval(_Reply):
    note: str | None = None
    edit: JsonObject | None = None
    similar: bool = False


def _marked_if_repeated(response: Response, ticket: Ticket) -> Ticket:
    if ticket.repeated:
        response.headers["Idempotent-Replayed"] = "true"
    return ticket


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _one(key: str | None, header: str | None) -> str | None:
    if key and header and key != header:
        raise BideError("invalid_input", "key and Idempotency-Key differ. Give one of them.")
    return key or header


def _link(request: Request, response: Response, after: object) -> None:
    url = request.url.include_query_params(after=after)
    response.headers["Link"] = f'<{url.path}?{url.query}>; rel="next"'


@router.post("/tickets")
async def submit(
    service: OpenService, by: Anyone, response: Response, given: Submission, uploads: Uploads, key: Key = None
) -> Ticket:
    """Add a ticket. The same key again returns the first.

    To attach files, send them as `multipart/form-data`, with this body in a field called `json`.
    """
    fields = {
        "labels": [*_listed(given.label), *given.labels],
        "after": _listed(given.after),
        "key": _one(given.key, key),
    }
    ticket = await service.tickets.submit_one(given.model_dump(exclude={"label"}) | fields, by, uploads)
    return _marked_if_repeated(response, ticket)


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
    wanted = TicketFilter(phase=phase, label=label, search=search, executor=executor, repo=repo, ended_too=all)
    tickets = await service.tickets.page(wanted, limit + 1, after)
    if len(tickets) > limit:
        _link(request, response, tickets[limit - 1].id)
    return tickets[:limit]


@router.get("/tickets/{id}")
async def show(service: OpenService, id: TicketId) -> Ticket:
    return await service.tickets.show(id)


@router.get("/tickets/{id}/events")
async def log(service: OpenService, id: TicketId) -> list[Event]:
    return await service.feed.history(id)


@router.get(
    "/tickets/{id}/transcript", responses={200: {"content": {"text/event-stream": {}}}}, response_model=list[Entry]
)
async def transcript(
    service: OpenService,
    request: Request,
    id: TicketId,
    after: Position = 0,
    follow: bool = False,
    last_event_id: Annotated[Position | None, Header()] = None,
) -> Response | list[Entry]:
    """What its agent has said and done. With `follow`, server-sent events until the ticket ends."""
    if not follow:
        return [entry async for entry in service.feed.transcript(id, after)]
    await service.tickets.show(id)

    async def stream(start: int) -> AsyncIterator[str]:
        with suppress(BideError):
            async for entries in service.feed.follow_transcript(id, start):
                if request.app.state.is_closing or not await service.tokens.holder_of(request.state.token):
                    return
                for entry in entries:
                    yield f"id: {entry.position}\ndata: {entry.model_dump_json(ensure_ascii=True)}\n\n"

    return StreamingResponse(stream(after if last_event_id is None else last_event_id), media_type="text/event-stream")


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
    given: Message,
    uploads: Uploads,
    key: Key = None,
) -> Ticket:
    """A bot's is a machine's message, which releases nothing. Files are attached as to a ticket."""
    receipt = await service.replies.say(given.sender(by, key), id, given.text, given.now, uploads)
    return _marked_if_repeated(response, receipt.ticket)


@router.post("/tickets/{id}/retry")
async def retry(
    service: OpenService, by: Person, response: Response, id: TicketId, given: Retry | None = None, key: Key = None
) -> Ticket:
    """Run it again in place, even if it has ended."""
    given = given or Retry()
    receipt = await service.replies.retry(given.sender(by, key), id, given.fresh, given.executor, given.say)
    return _marked_if_repeated(response, receipt.ticket)


@router.post("/tickets/{id}/check")
async def check(
    service: OpenService, by: Person, response: Response, id: TicketId, given: Control | None = None, key: Key = None
) -> Ticket:
    """Run its checks again, on its files as they are now."""
    receipt = await service.replies.check((given or Control()).sender(by, key), id)
    return _marked_if_repeated(response, receipt.ticket)


@router.patch("/tickets/{id}")
async def edit(
    service: OpenService, by: Person, response: Response, id: TicketId, given: Edit, key: Key = None
) -> Ticket:
    """Change a ticket that has not ended."""
    receipt = await service.replies.edit(given.sender(by, key), id, given.model_dump(exclude={"key", "seen"}))
    return _marked_if_repeated(response, receipt.ticket)


@router.get("/attentions")
async def inbox(
    service: OpenService,
    request: Request,
    response: Response,
    label: str | None = None,
    limit: Limit = 100,
    after: str | None = None,
) -> list[Attention]:
    """The open ones, oldest first. A `Link` header leads to the next page."""
    attentions = await service.inbox.oldest_first(label, limit + 1, after)
    if len(attentions) > limit:
        _link(request, response, attentions[limit - 1].id)
    return attentions[:limit]


@router.get("/attentions/{id}")
async def attention(service: OpenService, id: AttentionId) -> Attention:
    return await service.inbox.attention(id)


@router.post("/attentions/{id}/answer")
async def answer(
    service: OpenService, by: Person, response: Response, id: AttentionId, given: Answer, key: Key = None
) -> Ticket:
    receipt = await service.replies.answer(given.sender(by, key), id, given.values)
    return _marked_if_repeated(response, receipt.ticket)


@router.post("/attentions/{id}/approve")
async def approve(
    service: OpenService,
    by: Person,
    response: Response,
    id: AttentionId,
    given: Approval | None = None,
    key: Key = None,
) -> Ticket:
    given = given or Approval()
    receipt = await service.replies.approve(given.sender(by, key), id, given.note, given.edit, given.similar)
    return _marked_if_repeated(response, receipt.ticket)


@router.post("/attentions/{id}/reject")
async def reject(
    service: OpenService,
    by: Person,
    response: Response,
    id: AttentionId,
    given: Rejection | None = None,
    key: Key = None,
) -> Ticket:
    given = given or Rejection()
    comments = read_comments(comment.model_dump() for comment in given.comments)
    receipt = await service.replies.reject(given.sender(by, key), id, given.note, comments)
    return _marked_if_repeated(response, receipt.ticket)


@router.get("/events", response_class=Response, responses={200: {"content": {"text/event-stream": {}}}})
async def events(
    service: OpenService,
    request: Request,
    after: Position = 0,
    follow: bool = True,
    last_event_id: Annotated[Position | None, Header()] = None,
) -> Response:
    """The events of all tickets, in the order of their commits. Resume from an `id` with `Last-Event-ID` or `after`."""

    async def stream(start: int) -> AsyncIterator[str]:
        said_at = 0.0
        # If the store fails, the stream ends, and its reader resumes it.
        with suppress(BideError):
            async with aclosing(service.feed.follow(start, EventFilter())) as batches:
                async for batch in batches:
                    if request.app.state.is_closing or not await service.tokens.holder_of(request.state.token):
                        return
                    for position, event in batch.entries:
                        yield f"id: {position}\ndata: {event.model_dump_json(ensure_ascii=True)}\n\n"
                    if batch.is_caught_up and not follow:
                        return
                    if follow and time.monotonic() - said_at > _QUIET_SECONDS:
                        said_at = time.monotonic()
                        yield ": still here\n\n"

    return StreamingResponse(stream(after if last_event_id is None else last_event_id), media_type="text/event-stream")
