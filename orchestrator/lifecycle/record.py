"""The stored facts of a ticket. Everything that a command needs is here, and nothing that grows with history."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from schemas.actions import Action
from schemas.attentions import Attention
from schemas.signals import Signal, WorkspaceKind
from schemas.tickets import NewTicket
from schemas.usage import Usage
from schemas.values import JsonObject, Value
from schemas.work import Work

Outcome = Literal["succeeded", "failed", "cancelled"]
Stage = Literal["work", "check", "accept"]
NOTHING_USED = Usage()


class Setup(Value):
    """What the configuration said of the ticket's executor when its last turn began."""

    kind: str
    workspace: str
    workspace_kind: WorkspaceKind
    retries: int
    has_checks: bool = False
    on_accept: Literal["keep", "merge", "command"] = "keep"


class Tree(Value):
    """Its worktree."""

    branch: str
    into: str | None
    """The branch that the project had checked out, which is the one to merge into."""
    base: str
    snapshot: str
    """The latest."""
    reviewed: str | None = None
    """The snapshot whose review a person last replied to."""


class LiveTurn(Value):
    number: int
    owner: str
    """The scheduler whose lease it runs under."""
    started_at: datetime
    cancelled: str | None = None
    """Why. A cancelled turn can write nothing, but stays here until its processes are gone."""


class Wait(Value):
    """An open Attention, with the signal to judge again when its time is up."""

    attention: Attention
    signal: Signal


class Grant(Value):
    """An approval that has not been spent."""

    asked: str
    """The digest of the action as it was asked for."""
    action: Action
    """As approved, with any edits."""
    by: str
    attention: str


class Idle(Value):
    until: datetime | None = None


@dataclass(kw_only=True)
class Record:
    """Only a `Draft` assigns to one, and only to its own copy."""

    id: int
    spec: NewTicket
    created_at: datetime
    updated_at: datetime
    revision: int = 0

    state: JsonObject = field(default_factory=dict)
    work: Work | None = None
    accepted_by: str = ""
    tree: Tree | None = None
    outcome: Outcome | None = None
    activity: str = ""
    secrets: tuple[str, ...] = ()

    # What it waits for.
    admitted: bool = False
    signal: Signal | None = None
    waits: tuple[Wait, ...] = ()
    idle: Idle | None = None
    not_before: datetime | None = None
    redeliver: bool = False
    released: bool = False

    # Its turns.
    stage: Stage = "work"
    turn: LiveTurn | None = None
    setup: Setup | None = None
    has_run: bool = False

    # The gate. Actions are named by their digests.
    grants: tuple[Grant, ...] = ()
    rejected: dict[str, str] = field(default_factory=dict)
    refusals: dict[str, int] = field(default_factory=dict)
    running: tuple[str, ...] = ()
    cut_off: tuple[str, ...] = ()

    # Since a person last wrote.
    used: Usage = NOTHING_USED
    setbacks: int = 0
    crashes: int = 0
    failed_launches: int = 0
    failed_checks: int = 0

    # The numbers of the last rows in its other tables.
    usage: Usage = NOTHING_USED
    events: int = 0
    turns: int = 0
    attentions: int = 0
    inputs: int = 0
    inputs_read: int = 0
    last_message: int = 0
    """The last input that is a person's message."""
    journal: int = 0
    journal_start: int = 0

    def wait(self, number: int) -> Wait | None:
        return next((wait for wait in self.waits if wait.attention.number == number), None)

    def delivery(self) -> Wait | None:
        return next((wait for wait in self.waits if wait.attention.kind == "delivery"), None)

    def is_live(self, turn: int) -> bool:
        return self.turn is not None and self.turn.number == turn and self.turn.cancelled is None
