"""What happened in a period, what is open now, and what it cost."""

from datetime import datetime

from schemas.tickets import Phase
from schemas.usage import Hold
from schemas.values import Value


class Item(Value):
    """One ticket in a digest."""

    ticket: int
    title: str
    phase: Phase
    executor: str
    repo: str | None
    at: datetime
    """When it ended, began to wait, or last changed."""
    text: str
    """One line on how it ended, what it waits for, or what it is doing."""
    attention: str | None = None
    kind: str | None = None
    """The id and the kind of its first open Attention."""
    cost: float
    """What it has cost in its whole life."""


class Point(Value):
    """What happened in one step of a digest's period."""

    at: datetime
    """When the step begins."""
    cost: float | None
    reviews: int
    """How many reviews were opened for a person."""
    landed: int


class Spent(Value):
    tokens: int
    cost: float


class Digest(Value):
    """The tickets that ended in a period, and all that are open now.

    Spending is recorded by executor and not by ticket, so a digest of only some tickets has None for it.
    """

    since: datetime
    until: datetime
    waiting: list[Item]
    """The tickets that wait for a person, but for those that have failed. The longest wait comes first."""
    failed: list[Item]
    """Those that have failed and wait for a person, and then those that ended as failed."""
    landed: list[Item]
    """Those whose work was merged, or was delivered by `on_accept`. The latest comes first."""
    finished: list[Item]
    """Those that succeeded with nothing to land."""
    stopped: list[Item]
    running: list[Item]
    """Those that go on by themselves: first the working ones, and then the queued and the idle."""
    holds: list[Hold]
    cost: float | None
    executors: dict[str, Spent] | None
    step_seconds: int
    series: list[Point]
