"""What is recorded of a ticket: the events of its history, and the entries of its agent's transcript."""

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


EntryType = Literal["text", "thought", "call", "result", "plan"]


class Entry(Value):
    """One piece of a transcript. A long message comes as several entries, each of which ends at the end of a line."""

    ticket: int
    position: int
    """It grows from each of a ticket's entries to the next, though not always by one."""
    turn: int
    at: datetime
    type: EntryType
    text: str
    call: str | None = None
    """For a call and its result, the id that pairs the two."""
    failed: bool = False
    """For a result, whether the call failed."""
