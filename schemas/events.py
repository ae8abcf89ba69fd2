"""A ticket's append-only history."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from schemas.values import JsonObject, Value

EventType = Literal[
    "submitted",
    "judged",
    "notified",
    "started",
    "printed",
    "progressed",
    "allowed",
    "refused",
    "reported",
    "checked",
    "interrupted",
    "asked",
    "answered",
    "approved",
    "rejected",
    "released",
    "expired",
    "withdrawn",
    "said",
    "noted",
    "paused",
    "retried",
    "woken",
    "spawned",
    "heard",
    "forked",
    "ended",
]


class Event(Value):
    """What happened, when, and by whom."""

    ticket: int
    number: int
    at: datetime
    type: EventType
    by: str
    text: str
    attention: str | None = None
    data: JsonObject = Field(default_factory=dict)


class EventFilter(Value):
    """Which events a reader wants. A condition that is left empty lets every event through."""

    ticket: int | None = None
    types: tuple[EventType, ...] = ()
    but: tuple[EventType, ...] = ()
    since: datetime | None = None
