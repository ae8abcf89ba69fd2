"""What a request to the API can have: its parameters, its headers and its body."""

from typing import Annotated, Any

from fastapi import Depends, Header, Path, Query, Request, Response
from fastapi.security import HTTPBearer
from pydantic import ConfigDict, Field

from orchestrator.ui.web.errors import STATUSES, Refusal
from schemas.actors import Actor, Sender
from schemas.comments import Comment
from schemas.errors import BideError
from schemas.tickets import Mode, Ticket
from schemas.values import JsonObject, Value

BEARER = Depends(HTTPBearer(auto_error=False))
"""This only documents the token. `auth.py` checks it."""
REFUSALS: dict[int | str, dict[str, Any]] = {
    status: {"model": Refusal, "description": ", ".join(code for code in STATUSES if STATUSES[code] == status)}
    for status in STATUSES.values()
}
TicketId = Annotated[int, Path(ge=0)]
AttentionId = Annotated[str, Path(examples=["1.1"])]
Limit = Annotated[int, Query(ge=1, le=1000)]
Key = Annotated[str | None, Header(alias="Idempotency-Key", description="The same as `key`.")]
Position = Annotated[int, Field(ge=0, le=2**62)]


def marked_if_repeated(response: Response, ticket: Ticket) -> Ticket:
    if ticket.repeated:
        response.headers["Idempotent-Replayed"] = "true"
    return ticket


def one_key(key: str | None, header: str | None) -> str | None:
    if key and header and key != header:
        raise BideError("invalid_input", "key and Idempotency-Key differ. Give one of them.")
    return key or header


def link_to_next(request: Request, response: Response, after: object) -> None:
    url = request.url.include_query_params(after=after)
    response.headers["Link"] = f'<{url.path}?{url.query}>; rel="next"'


class _Body(Value):
    model_config = ConfigDict(strict=True, defer_build=False)


class Submission(_Body):
    title: str
    body: str = ""
    data: JsonObject = Field(default_factory=dict)
    executor: str | None = None
    label: str | list[str] = Field(default_factory=list)
    priority: int = 0
    key: str | None = None
    after: int | list[int] = Field(default_factory=list)
    repo: str | None = None
    base: str | None = None
    model: str | None = None
    at: str | None = None
    mode: Mode = "work"
    on: int | list[int] = Field(default_factory=list)


class Attempts(Submission):
    executors: list[str] = Field(default_factory=list)
    models: list[str] = Field(default_factory=list)
    times: int = 1


class Reply(_Body):
    key: str | None = Field(default=None, description="The same key again does nothing.")
    seen: int | None = Field(
        default=None,
        description="Refuse if the ticket has moved on since it had this many `events`.",
        ge=0,
        le=2**31 - 1,
    )

    def sender(self, actor: Actor, key_header: str | None) -> Sender:
        return Sender(actor, one_key(self.key, key_header), self.seen)


class Message(Reply):
    text: str
    now: bool = False


class Note(Reply):
    text: str


class Fork(_Body):
    key: str | None = None


class Edit(Reply):
    title: str | None = None
    body: str | None = None
    label: str | list[str] = Field(default_factory=list)
    unlabel: str | list[str] = Field(default_factory=list)
    priority: int | None = None
    executor: str | None = None
    base: str | None = None
    after: int | list[int] = Field(default_factory=list)
    not_after: int | list[int] = Field(default_factory=list)


class Answer(Reply):
    values: JsonObject


class Rejection(Reply):
    note: str | None = None
    comments: list[Comment] = Field(default_factory=list)


class Approval(Reply):
    note: str | None = None
    edit: JsonObject | None = None
    similar: bool = False
