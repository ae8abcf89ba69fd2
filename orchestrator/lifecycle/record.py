"""The stored facts of a ticket. Everything that a command needs is here, and nothing that grows with history."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from schemas.actions import Action, Similar
from schemas.attentions import Attention
from schemas.signals import Signal, WorkspaceKind
from schemas.tickets import NewTicket, Origin
from schemas.usage import Usage
from schemas.values import JsonObject, Value
from schemas.work import CheckResult, Work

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
    sandboxed: bool = False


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
    conflicts: tuple[str, ...] = ()
    """Files that other tickets' work was merged into, conflict markers and all."""


class LiveTurn(Value):
    number: int
    owner: str
    """The scheduler whose lease it runs under."""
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
    outcomes: int = 0
    cause: Literal["waiting", "limit", "reviews"] = "waiting"


class Family(Value):
    """What a tree of tickets shares. The root's is the true one, and is copied to a descendant for each command."""

    root: int
    executor: str
    """The root's, whose limits hold for all."""
    used: Usage
    size: int = 0
    asker: int | None = None
    """The one that asks a person for more. The others that reach the limit wait for that reply."""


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

    # Other tickets.
    awaits: tuple[int, ...] = ()
    """Those of `spec.after` that have neither succeeded nor been waived."""
    failed_after: dict[int, str] = field(default_factory=dict)
    is_watched: bool = False
    family: Family | None = None
    parent: int | None = None
    depth: int = 0
    children: int = 0
    open_children: int = 0
    starts_from: str | None = None
    """A snapshot of its parent's worktree, to which its own work goes back."""
    incoming: tuple[str, ...] = ()
    """Other tickets' work, to be merged into its worktree."""
    check: str | None = None
    """It is that check on its parent's work."""
    reviewers: tuple[int, ...] = ()
    findings: tuple[CheckResult, ...] = ()
    forked: Origin | None = None
    leaves_sandbox: bool = False
    """Its parent works in a sandbox, and it would not."""

    # Its turns.
    stage: Stage = "work"
    turn: LiveTurn | None = None
    setup: Setup | None = None
    host: str | None = None
    """The one that has its workspace."""
    has_run: bool = False
    offers: int = 0
    """How often it has been ready."""
    reruns: int = 0
    """How often it was retried after it had succeeded."""

    # The gate. Actions are named by their digests.
    grants: tuple[Grant, ...] = ()
    similar: tuple[Similar, ...] = ()
    """What a person has allowed until the ticket ends."""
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
    last_urgent: int = 0
    """The last that is not a child's outcome."""
    journal: int = 0
    journal_start: int = 0

    def wait(self, number: int) -> Wait | None:
        return next((wait for wait in self.waits if wait.attention.number == number), None)

    def waits_on(self, action: Action) -> bool:
        asked = [wait.attention.action for wait in self.waits]
        return any(other is not None and other.digest() == action.digest() for other in asked)

    def waits_on_a_connection(self) -> bool:
        return any(wait.attention.action and wait.attention.action.during for wait in self.waits)

    def delivery(self) -> Wait | None:
        return next((wait for wait in self.waits if wait.attention.kind == "delivery"), None)

    def is_live(self, turn: int) -> bool:
        return self.turn is not None and self.turn.number == turn and self.turn.cancelled is None
