"""The stored facts of a ticket. They are all that a command needs, and none of them grows with its history."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Annotated, Literal, TypeVar

from pydantic import BeforeValidator

from orchestrator.lifecycle.masking import Password, for_people
from schemas.actions import Action, Similar
from schemas.actors import BIDE, Actor
from schemas.attachments import Attachment
from schemas.attentions import Attention
from schemas.comments import QuotedComment
from schemas.plans import Plan
from schemas.signals import USUAL_ABILITIES, Abilities, Signal, WorkspaceKind
from schemas.text.cutting import clean_text
from schemas.tickets import NewTicket, Origin
from schemas.usage import Usage
from schemas.values import JsonObject, Value
from schemas.work import Changes, CheckResult, PullRequest, QueueStatus, Work

TicketOutcome = Literal["succeeded", "failed", "cancelled"]
Stage = Literal["work", "check", "accept"]
NOTHING_USED = Usage()
_StoredPassword = Annotated[Password, BeforeValidator(lambda it: (it, "password") if isinstance(it, str) else it)]
"""Before format 0004, the name of its field was not stored."""
Group = TypeVar("Group")


def _copy_of(group: Group) -> Group:
    """Every command makes seven copies, and both `copy.copy` and `dataclasses.replace` are several times slower."""
    copy = object.__new__(type(group))
    copy.__dict__ = group.__dict__.copy()
    return copy


class Setup(Value):
    """What the configuration said of the ticket's executor when its last turn began."""

    kind: str
    workspace: str
    workspace_kind: WorkspaceKind
    retries: int
    has_checks: bool = False
    on_accept: Literal["keep", "merge", "squash", "pull-request", "command"] = "keep"
    sandboxed: bool = False
    abilities: Abilities = USUAL_ABILITIES
    repo_path: str | None = None
    """Where its repository is, as `bide.toml` has it, unless that is the project's own."""
    uses_its_folder: bool = True


class WorktreeState(Value):
    """The branch and the commits of a ticket that works in a git worktree."""

    branch: str
    into: str | None
    """The branch to merge into, which is also called its target."""
    base: str
    """The commit that its own work starts from."""
    snapshot: str
    """The latest commit that bide made of its files."""
    refs: str | None = None
    """The folder of refs that keeps its snapshots. It is empty until one is claimed, and None before format 0004."""
    reviewed: str | None = None
    """The snapshot whose review a person last replied to."""
    reviewed_base: str | None = None
    """The commit that it was compared with."""
    comments: tuple[QuotedComment, ...] = ()
    """The comments on its lines."""
    conflicts: tuple[str, ...] = ()
    """The files in which a merge has left conflict markers."""
    built_on: tuple[str, ...] = ()
    """The work of the tickets below it, as that was when its base was made."""
    rebuilt: str | None = None
    """A commit whose files it has yet to be given. Only a crash in the middle of a rebuild leaves one."""


class Commits(Value):
    """The tip of the target just before a ticket's work, and just after it."""

    before: str
    after: str


class Setback(Value):
    """Why accepted work could not land."""

    tip: str
    """It is empty for a pull request, whose target is elsewhere."""
    conflicts: tuple[str, ...] = ()
    """The files that conflict, by their paths from the top of the repository."""
    failures: tuple[CheckResult, ...] = ()
    met: str = ""
    """Names the commits that the target has gained in those files."""

    def is_the_branchs_own(self) -> bool:
        return any(failure.base_output is not None for failure in self.failures)


class Landing(Value):
    """A ticket's place in the merge queue, which it keeps while a setback is being settled."""

    accepted_at: datetime
    approved: Changes
    """The work as it was last accepted."""
    approval: str | None = None
    """The id of the review that a person approved."""
    status: QueueStatus = "queued"
    reason: str = ""
    """Finishes the sentence "It waits for ..."."""
    commits: Commits | None = None
    """They are stored before the branch moves, so that after a crash the queue can tell whether it did."""
    setback: Setback | None = None


class LiveTurn(Value):
    number: int
    owner: str
    """The scheduler whose lease it runs under."""
    cancelled: str | None = None
    """Why it was cancelled. It stays here until its processes are gone, so that no other turn starts."""


class Wait(Value):
    """An open Attention, with the signal to judge again when its time is up."""

    attention: Attention
    signal: Signal


class Grant(Value):
    """An approval of one action, which the executor has not used yet."""

    asked: str
    """The digest of the action as it was asked for."""
    action: Action
    """The action as it was approved, with any edits."""
    by: Actor
    attention: str


class Idle(Value):
    """A wait for something other than a person."""

    until: datetime | None = None
    outcomes: int = 0
    """How many more children must end before that wakes the ticket."""
    cause: Literal["waiting", "limit", "reviews", "target", "pull_request", "parts", "below"] = "waiting"
    """Its executor reported `waiting`, its tree has used up its allowance, its reviewers are at work, it is in the
    merge queue, its pull request is open, its plan's tickets are open, or the tickets below it conflict."""
    reason: str = ""
    """Only format 0003 has one."""


class Below(Value):
    """What a ticket knows of one whose work it is built on."""

    commit: str | None = None
    """The work as it was last ready for review."""
    sandboxed: bool = False
    has_succeeded: bool = False
    has_landed: bool = False
    went_to: str | None = None
    """Once it has succeeded, the branch that got its work. That is empty if none did."""


class Proposal(Value):
    """A plan that waits for a decision, with what `bide.toml` says of its tickets. Each is named by its key."""

    plan: Plan
    leaving_the_sandbox: tuple[str, ...] = ()
    stacked: tuple[str, ...] = ()
    """Those that can start from the work of their dependencies. The others wait until those have succeeded."""


class Family(Value):
    """What a tree of tickets shares. The root holds it, and a descendant is given a copy with each command."""

    root: int
    executor: str
    """The root's executor, whose limits apply to the whole tree."""
    used: Usage
    size: int = 0
    """How many descendants the root has, not counting reviewers."""
    asker: int | None = None
    """The ticket that is asking a person for a new allowance. Others that reach the limit wait for that reply."""


@dataclass(kw_only=True)
class Pending:
    """Everything that keeps a ticket from starting its next turn."""

    admitted: bool = False
    """Whether its `submit` signal has been allowed to proceed."""
    signal: Signal | None = None
    """The signal that is waiting for a verdict."""
    waits: tuple[Wait, ...] = ()
    idle: Idle | None = None
    not_before: datetime | None = None
    """The end of a retry delay."""
    redeliver: bool = False
    """Whether to try to start the executor again, although a `delivery` Attention is open."""
    released: bool = False
    """Whether a person has just let it go on, which puts it at the front of the queue."""
    starts_at: datetime | None = None
    """The time that it was submitted for, until that has come. Unlike other waits, no message ends this one."""
    holds_its_executor: str | None = None
    """The executor whose other tickets wait while this one asks a person to mend its account."""


@dataclass(kw_only=True)
class Relatives:
    """A ticket's links to other tickets: its dependencies, its parent, its children and its reviewers."""

    awaits: tuple[int, ...] = ()
    """The dependencies that have not succeeded, and that nobody has let it go on without."""
    failed_after: dict[int, str] = field(default_factory=dict)
    """The phase of each dependency that has ended without succeeding."""
    is_watched: bool = False
    """Whether another ticket has asked to be told when this one ends."""
    family: Family | None = None
    parent: int | None = None
    depth: int = 0
    children: int = 0
    open_children: int = 0
    starts_from: str | None = None
    """The snapshot of its parent's worktree that it starts from. Its own work is merged back into that worktree."""
    incoming: tuple[str, ...] = ()
    """Commits with other tickets' work, which have yet to be merged into its worktree."""
    check: str | None = None
    """If this ticket reviews its parent's work, the name of that check."""
    reviewers: tuple[int, ...] = ()
    """The children that are still reviewing its work."""
    findings: tuple[CheckResult, ...] = ()
    """The results of the reviewers that have finished."""
    forked: Origin | None = None
    leaves_sandbox: bool = False
    """Whether its parent or its last executor worked in a sandbox, while its own executor has none."""
    undoes: int | None = None
    undone_by: int | None = None
    conflicts_with: tuple[int, ...] = ()
    """The open tickets whose finished work conflicts with its own."""
    below: dict[int, Below] = field(default_factory=dict)
    """The tickets whose work it is built on, unless a person has let it go on without them."""
    attempts: tuple[int, ...] = ()
    """All of the attempts at its task, with itself."""
    failed_parts: tuple[int, ...] = ()
    """The tickets of its plan that have ended without succeeding."""


@dataclass(kw_only=True)
class Run:
    """Where a ticket's work runs, and how far it has come."""

    stage: Stage = "work"
    """What the next turn does: run the executor, run the checks, or carry out `on_accept`."""
    turn: LiveTurn | None = None
    setup: Setup | None = None
    host: str | None = None
    """The host that has its workspace."""
    worktree: WorktreeState | None = None
    work: Work | None = None
    """What the executor last reported as ready."""
    proposal: Proposal | None = None
    plan: str | None = None
    """The text of the plan that was approved for it, or for its parent."""
    first_summary: str | None = None
    """The summary of the work itself. It is kept while later turns only answer a check or a merge."""
    is_handed_over: bool = False
    """Whether it has been given to another executor, which has yet to start."""
    is_recheck: bool = False
    """Whether a person asked for the checks that are under way. They then cover the files as they are now."""
    accepted_by: Actor = BIDE
    accepting_rules: tuple[str, ...] = ()
    """The rules that accepted its work, if no person did. They are suspended if the work is undone."""
    accepted_commit: str | None = None
    """The commit that has its accepted work, if merging or signing made one other than the snapshot."""
    landing: Landing | None = None
    landed: Commits | None = None
    landings: int = 0
    pull_request: PullRequest | None = None
    has_run: bool = False
    """Whether its executor has ever started."""
    has_done_without_a_folder: bool = False
    """Whether none of its turns so far has needed its workspace to be made."""
    offers: int = 0
    """How often it has reported work as ready."""
    reruns: int = 0
    """How often it was retried after it had succeeded."""


@dataclass(kw_only=True)
class GateState:
    """What the gate remembers about a ticket's actions. Each action is named by its digest."""

    grants: tuple[Grant, ...] = ()
    similar: tuple[Similar, ...] = ()
    """What a person has allowed until the ticket ends."""
    rejected: dict[str, str] = field(default_factory=dict)
    """The reason for which each action was rejected."""
    refusals: dict[str, int] = field(default_factory=dict)
    """How often each action has been refused."""
    running: tuple[str, ...] = ()
    """The actions that were allowed, and that the executor has not yet called finished."""
    cut_off: tuple[str, ...] = ()
    """The actions that were running when a turn was cut short. They may have taken effect."""
    connections: tuple[str, ...] = ()
    """The hosts and ports that a person allowed, which `prepare` and the checks may reach in the merge queue."""


@dataclass(kw_only=True)
class Unattended:
    """What a ticket has used, and how often it has gone wrong, since a person last wrote to it."""

    used: Usage = NOTHING_USED
    setbacks: int = 0
    """How many turns in a row have ended blocked or failed."""
    crashes: int = 0
    """How many turns in a row have lost their scheduler."""
    failed_launches: int = 0
    failed_checks: int = 0


@dataclass(kw_only=True)
class Counts:
    """How many rows a ticket has in its other tables. Those rows are numbered from 1."""

    events: int = 0
    last_turning_point: int = 0
    """The number of the last event that opened or closed an Attention, or ended or retried the ticket."""
    turns: int = 0
    attentions: int = 0
    inputs: int = 0
    inputs_read: int = 0
    last_message: int = 0
    """The number of the last input that is a person's message."""
    last_urgent: int = 0
    """The number of the last input that calls for a turn by itself. A child's outcome does not."""
    journal: int = 0
    journal_start: int = 0
    """How many journal entries belong to earlier runs, and are no longer given to the executor."""


@dataclass(kw_only=True)
class TicketState:
    """All that is stored in a ticket's own row. Only a `Draft` assigns to one, and only to its own copy."""

    id: int
    spec: NewTicket
    created_at: datetime
    updated_at: datetime
    revision: int = 0
    """How many commands have been applied to it."""
    state: JsonObject = field(default_factory=dict)
    """The executor's own data, into which answers are merged."""
    outcome: TicketOutcome | None = None
    activity: str = ""
    """A line of its latest event, for lists."""
    secrets: tuple[_StoredPassword, ...] = ()
    """The values of password fields, which are masked wherever people can read them."""
    forgotten: tuple[str, ...] = ()
    """The fields whose passwords were removed when it ended. It must be given them again before it can go on."""
    usage: Usage = NOTHING_USED
    attachments: tuple[Attachment, ...] = ()

    pending: Pending = field(default_factory=Pending)
    relatives: Relatives = field(default_factory=Relatives)
    run: Run = field(default_factory=Run)
    gate: GateState = field(default_factory=GateState)
    unattended: Unattended = field(default_factory=Unattended)
    counts: Counts = field(default_factory=Counts)

    def editable_copy(self) -> "TicketState":
        """Return a copy whose groups are copies too. The values inside those are replaced, and never changed."""
        ticket = _copy_of(self)
        ticket.pending, ticket.relatives = _copy_of(self.pending), _copy_of(self.relatives)
        ticket.run, ticket.gate = _copy_of(self.run), _copy_of(self.gate)
        ticket.unattended, ticket.counts = _copy_of(self.unattended), _copy_of(self.counts)
        return ticket

    def has_unread_message(self) -> bool:
        """Say whether a person has written something that the executor has yet to read."""
        return self.counts.last_message > self.counts.inputs_read

    def reads_inputs(self) -> bool:
        """Say whether its executor can read messages. Before the first turn, that is assumed."""
        return self.run.setup is None or self.run.is_handed_over or self.run.setup.abilities.reads_inputs

    def shown_title(self) -> str:
        """Return the title as people may read it, in a commit or a branch's name. A child's can have a password."""
        return for_people(self.spec.title, self.secrets)

    def shown_summary(self) -> str:
        """Return the summary of its finished work, fit to be written where people read it."""
        return clean_text(for_people(self.run.work.summary, self.secrets)) if self.run.work else ""

    def squash_message(self) -> str:
        subject, summary = " ".join(self.shown_title().split()), self.shown_summary().strip()
        return f"{subject}\n\n{summary}" if summary and summary != subject else subject

    def changes(self) -> Changes | None:
        """Return what its finished work changes in its worktree."""
        return self.run.work.changes if self.run.work and self.run.worktree else None

    def texts(self) -> tuple[str, str, str]:
        """Return what a search looks in."""
        return self.spec.title, self.run.work.summary if self.run.work else "", self.spec.body

    def shown_texts(self) -> list[str]:
        return [for_people(text, self.secrets) for text in self.texts()]

    def base(self) -> str | None:
        """Return the branch that it starts from and is merged into, if that is known yet."""
        return self.run.worktree.into if self.run.worktree else self.spec.base

    def _on_accept(self) -> str:
        return self.run.setup.on_accept if self.run.setup else "keep"

    def hands_work_back(self) -> bool:
        """Say whether its accepted work is merged into its parent's worktree."""
        is_a_child = bool(self.relatives.parent and self.relatives.starts_from)
        return is_a_child and self._on_accept() in ("merge", "squash", "pull-request")

    def lands(self) -> bool:
        """Say whether its accepted work is merged into a branch of the user's."""
        return self._on_accept() in ("merge", "squash") and not self.hands_work_back()

    def target(self) -> str | None:
        """Return the user's branch that its accepted work goes to, by a merge or a pull request."""
        is_for_the_base = self._on_accept() in ("merge", "squash", "pull-request") and not self.hands_work_back()
        return self.base() if is_for_the_base else None

    def waits_for_its_pull_request(self) -> bool:
        return self.pending.idle is not None and self.pending.idle.cause == "pull_request"

    def follows_its_parts(self) -> bool:
        return self.pending.idle is not None and self.pending.idle.cause == "parts"

    def waits_in_the_queue(self) -> bool:
        return self.pending.idle is not None and self.pending.idle.cause == "target"

    def is_free_to_land(self) -> bool:
        pending = self.pending
        is_held = pending.waits or pending.signal or pending.not_before or self.waits_for_others()
        return self.waits_in_the_queue() and not is_held

    def waits_for_others(self) -> tuple[int, ...]:
        """Return its dependencies, and the tickets below it that are not far enough along for its next step."""
        awaits, below = self.relatives.awaits, self.relatives.below
        if not below:
            return awaits
        is_accepted = self.run.stage == "accept"
        behind = [number for number, it in below.items() if not it.has_succeeded and (is_accepted or not it.commit)]
        return (*awaits, *behind)

    def foundation(self) -> tuple[str, ...]:
        """Return the work that it should be built on. It is rebuilt if its worktree says otherwise."""
        return tuple(it.commit for it in self.relatives.below.values() if it.commit)

    def only_reads(self) -> bool:
        """Say whether it plans or answers a question, so that nothing in its workspace is kept."""
        return self.spec.mode != "work"

    def asks_about_its_branch(self) -> bool:
        """Say whether it has come to a person because its target fails, or cannot be prepared, by itself."""
        setback = self.run.landing.setback if self.run.landing else None
        return any(signal.cause == "branch" or (setback and setback.is_the_branchs_own()) for signal in self.signals())

    def acceptance(self) -> tuple[str | None, ...]:
        """Return all that the queue makes its commits of. What it has worked out holds only while this is the same."""
        changes = self.changes()
        return changes.snapshot if changes else None, self.base(), self.spec.title

    def place_to_land(self) -> tuple[int, datetime, int]:
        """Return what the merge queue is sorted by."""
        return -self.spec.priority, self.run.landing.accepted_at if self.run.landing else self.updated_at, self.id

    def signals(self) -> list[Signal]:
        """Return the signals that hold it, whether they wait for a verdict or for a person."""
        return [*filter(None, [self.pending.signal]), *(wait.signal for wait in self.pending.waits)]

    def wait(self, number: int) -> Wait | None:
        return next((wait for wait in self.pending.waits if wait.attention.number == number), None)

    def waits_on(self, action: Action) -> bool:
        asked = [wait.attention.action for wait in self.pending.waits]
        return any(other is not None and other.digest() == action.digest() for other in asked)

    def waits_on_a_connection(self) -> bool:
        return any(wait.attention.action and wait.attention.action.during for wait in self.pending.waits)

    def delivery(self) -> Wait | None:
        """Return the wait that says that the executor cannot be started, if one is open."""
        return next((wait for wait in self.pending.waits if wait.attention.kind == "delivery"), None)

    def is_live(self, turn: int) -> bool:
        """Say whether that turn is the current one, and has not been cancelled."""
        return self.run.turn is not None and self.run.turn.number == turn and self.run.turn.cancelled is None
