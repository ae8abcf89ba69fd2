"""The events that make up a ticket's history, which is only ever appended to."""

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
    "edited",
    "paused",
    "retried",
    "woken",
    "spawned",
    "heard",
    "forked",
    "pushed",
    "ended",
]


class Event(Value):
    """One entry in a ticket's history, which says what happened, when, and who did it."""

    ticket: int
    number: int
    at: datetime
    type: EventType
    by: str
    text: str
    attention: str | None = None
    data: JsonObject = Field(default_factory=dict)
    position: int | None = Field(default=None, exclude_if=lambda position: position is None)
    """Its place among the events of all tickets. Only those from `Orchestrator.events` have one."""


class EventFilter(Value):
    """Which events a reader wants. A condition that is left empty lets every event through."""

    ticket: int | None = None
    types: tuple[EventType, ...] = ()
    but: tuple[EventType, ...] = ()
    """The types of event to leave out."""
    since: datetime | None = None
