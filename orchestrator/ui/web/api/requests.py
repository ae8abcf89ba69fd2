"""The bodies of requests to the API."""

from pydantic import ConfigDict, Field

from orchestrator.ui.web.api.common import one_key
from schemas.actors import Actor, Sender
from schemas.comments import Comment
from schemas.values import JsonObject, Value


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
        return Sender(actor, one_key(self.key, key_header), self.seen)


class Message(_Reply):
    text: str
    now: bool = False


class Note(_Reply):
    text: str


class Fork(_Body):
    key: str | None = None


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
