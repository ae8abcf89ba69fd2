"""The routes under /api. None of them waits for a person."""

from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Header, Path, Query, Request, Response
from fastapi.responses import StreamingResponse
from fastapi.security import HTTPBearer
from pydantic import ConfigDict, Field

from orchestrator.api import workspaces
from orchestrator.store.changes import Alarm
from orchestrator.web.errors import STATUSES, Refusal
from orchestrator.web.sessions import Anyone, App, Person
from schemas.attentions import Attention
from schemas.errors import BideError
from schemas.events import Event
from schemas.tickets import Ticket
from schemas.values import JsonObject, Value
from schemas.work import Diff

router = APIRouter(
    prefix="/api",
    dependencies=[Depends(HTTPBearer(auto_error=False))],  # Only to describe it: the entrance has checked it.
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


class Message(_Body):
    text: str
    now: bool = False
    key: str | None = None


class Answer(_Body):
    values: JsonObject


class Rejection(_Body):
    note: str | None = None


class Approval(Rejection):
    edit: JsonObject | None = None
    similar: bool = False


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
async def submit(app: App, bearer: Anyone, given: Submission, key: Key = None) -> Ticket:
    """Add a ticket. The same key again returns the first."""
    fields = {
        "labels": [*_listed(given.label), *given.labels],
        "after": _listed(given.after),
        "key": _one(given.key, key),
    }
    return await app.submit_as(bearer, given.model_dump(exclude={"label"}) | fields)


@router.get("/tickets")
async def ls(
    app: App,
    request: Request,
    response: Response,
    phase: str | None = None,
    label: str | None = None,
    all: bool = False,
    limit: Limit = 100,
    after: Annotated[int, Query(ge=0, lt=2**31)] = 0,
) -> list[Ticket]:
    """Oldest first. A `Link` header leads to the next page."""
    tickets = await app.page(phase, label, all, limit + 1, after)
    if len(tickets) > limit:
        _link(request, response, tickets[limit - 1].id)
    return tickets[:limit]


@router.get("/tickets/{id}")
async def show(app: App, id: TicketId) -> Ticket:
    return await app.show(id)


@router.get("/tickets/{id}/events")
async def log(app: App, id: TicketId) -> list[Event]:
    return await app.log(id)


@router.get("/tickets/{id}/diff")
async def diff(app: App, id: TicketId) -> Diff:
    return await workspaces.diff(app, id)


@router.post("/tickets/{id}/messages")
async def say(app: App, bearer: Anyone, id: TicketId, given: Message, key: Key = None) -> Ticket:
    """A bot's is a machine's message, which releases nothing."""
    bot = bearer.name if bearer.bot else None
    return await app.say(id, given.text, now=given.now, key=_one(given.key, key), bot=bot, by=bearer.name)


@router.get("/attentions")
async def inbox(
    app: App,
    request: Request,
    response: Response,
    label: str | None = None,
    limit: Limit = 100,
    after: str | None = None,
) -> list[Attention]:
    """The open ones, oldest first. A `Link` header leads to the next page."""
    attentions = await app.inbox_page(label, limit + 1, after)
    if len(attentions) > limit:
        _link(request, response, attentions[limit - 1].id)
    return attentions[:limit]


@router.get("/attentions/{id}")
async def attention(app: App, id: AttentionId) -> Attention:
    return await app.any_attention(id)


@router.post("/attentions/{id}/answer")
async def answer(app: App, by: Person, id: AttentionId, given: Answer) -> Ticket:
    return await app.answer(id, given.values, by=by)


@router.post("/attentions/{id}/approve")
async def approve(app: App, by: Person, id: AttentionId, given: Approval | None = None) -> Ticket:
    given = given or Approval()
    return await app.approve(id, note=given.note, edit=given.edit, similar=given.similar, by=by)


@router.post("/attentions/{id}/reject")
async def reject(app: App, by: Person, id: AttentionId, given: Rejection | None = None) -> Ticket:
    return await app.reject(id, note=given.note if given else None, by=by)


@router.get("/events", response_class=Response, responses={200: {"content": {"text/event-stream": {}}}})
async def events(
    app: App,
    request: Request,
    after: Position = 0,
    follow: bool = True,
    last_event_id: Annotated[Position | None, Header()] = None,
) -> Response:
    """The events of all tickets, in the order of their commits. Resume from an `id` with `Last-Event-ID` or `after`."""
    store, alarm = app.project.store, Alarm()

    async def stream(position: int) -> AsyncIterator[str]:
        # If the store fails, the stream ends and its reader resumes.
        with store.changes.listen(alarm.ring), suppress(BideError):
            said_at = 0.0
            while not request.app.state.is_closing and await store.tokens.bearer(request.state.token):
                async for reached, event in store.reads.events(position):
                    position = reached
                    yield f"id: {position}\ndata: {event.model_dump_json(ensure_ascii=True)}\n\n"
                if not follow:
                    return
                if (now := app.project.clock().timestamp()) - said_at > _QUIET_SECONDS:
                    said_at = now
                    yield ": still here\n\n"
                await alarm.sleep()

    return StreamingResponse(stream(after if last_event_id is None else last_event_id), media_type="text/event-stream")
