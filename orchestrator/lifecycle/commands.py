"""Every command that can be applied to a ticket, grouped by who sends it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from orchestrator.lifecycle.state import (
    NOTHING_USED,
    Commits,
    Family,
    Proposal,
    Setback,
    Setup,
    TicketState,
    WorktreeState,
)
from schemas.actions import Action, Actions
from schemas.actors import BIDE, Actor, Sender
from schemas.attachments import Upload
from schemas.comments import QuotedComment
from schemas.inputs import Result
from schemas.reports import Report
from schemas.signals import Signal, Verdict
from schemas.tickets import NewTicket, TicketEdit
from schemas.usage import Limits, Usage
from schemas.values import JsonObject
from schemas.work import Changes, CheckResult, Diff, QueueStatus

# From people. A bot can send only `Say`.


@dataclass(frozen=True)
class Answer:
    sender: Sender
    attention: int
    values: JsonObject


@dataclass(frozen=True)
class Approve:
    sender: Sender
    attention: int
    note: str | None = None
    edit: JsonObject = field(default_factory=dict)
    similar: bool = False
    proposal: Proposal | None = None
    """For a plan, what the edit has made of it."""


@dataclass(frozen=True)
class Reject:
    sender: Sender
    attention: int
    note: str | None = None
    comments: tuple[QuotedComment, ...] = ()
    uploads: tuple[Upload, ...] = ()


@dataclass(frozen=True)
class Release:
    """Resume a ticket from its card, which may have closed by the time that this arrives."""

    sender: Sender
    attention: int
    note: str | None = None


Reply = Answer | Approve | Reject | Release


@dataclass(frozen=True)
class Say:
    sender: Sender
    text: str
    now: bool = False
    """Whether to interrupt the running turn, so that the next one reads the message at once."""
    uploads: tuple[Upload, ...] = ()


@dataclass(frozen=True)
class Note:
    sender: Sender
    text: str


@dataclass(frozen=True)
class Pause:
    sender: Sender
    verdict: Verdict


@dataclass(frozen=True)
class Resume:
    sender: Sender


@dataclass(frozen=True)
class Stop:
    sender: Sender
    verdict: Verdict


@dataclass(frozen=True)
class Restart:
    """How a ticket is to be run again."""

    dependencies: tuple[Result, ...] = ()
    """How its dependencies ended, as it was first told. A ticket that starts over needs to be told again."""
    recap: str | None = None
    """What has happened so far, if the executor is to start a fresh conversation."""
    executor: str | None = None
    """Another executor to hand the ticket to."""
    has_a_sandbox: bool = False
    """Whether that one has a sandbox."""
    keeps_its_conversation: bool = False
    """Whether a ticket that has succeeded goes on from there, instead of starting over."""
    starts_over: bool = False
    """Whether it starts over, with an empty journal and new children, even if it has not succeeded."""


@dataclass(frozen=True)
class Retry:
    sender: Sender
    restart: Restart = Restart()
    message: str | None = None


@dataclass(frozen=True)
class Recheck:
    """Run the checks again, on the files as they are now."""

    sender: Sender


@dataclass(frozen=True)
class Edit:
    sender: Sender
    changes: TicketEdit
    restart: Restart | None = None
    """It is given if the executor changes."""
    judged: tuple[Signal, Verdict] | None = None
    """The `submit` signal of the ticket as edited, and the verdict on it."""


@dataclass(frozen=True)
class Undo:
    """Make a ticket that takes this one's work out again. `changes` are the reverse of what had landed."""

    sender: Sender
    changes: Changes
    diff: Diff
    workspace: Callable[[int], str]
    """Returns the workspace that a ticket like it has, if it has that number."""
    number: int = 0
    """The new ticket's number, which the store fills in."""


FromAPerson = Reply | Say | Note | Pause | Resume | Stop | Retry | Recheck | Edit | Undo

# From the merge queue. Each is stale unless the ticket still has that `acceptance`.


@dataclass(frozen=True)
class InTheQueue:
    """Record where the ticket stands. From the status `landing` on, a person can no longer take its work back."""

    acceptance: tuple[str | None, ...]
    status: QueueStatus
    reason: str = ""
    commits: Commits | None = None


@dataclass(frozen=True)
class Landed:
    commits: Commits
    has_its_worktree_followed: bool
    kept_both: tuple[str, ...] = ()


@dataclass(frozen=True)
class NotMerged:
    """Something that only a person can correct is in the way."""

    reason: str
    cause: Literal["base", "branch"] | None = None
    """Whether that is that it has no base, or that the branch itself cannot be prepared."""


@dataclass(frozen=True)
class LeavesTheQueue:
    acceptance: tuple[str | None, ...]
    how: Landed | Setback | NotMerged | None
    """It is None if `on_accept` has been changed, and no longer merges."""
    checks: tuple[CheckResult, ...] = ()
    note: str | None = None


# From a source.


@dataclass(frozen=True)
class PullRequestNews:
    what: Literal["opened", "refused", "stuck", "merged", "closed"]
    text: str
    """Its URL, or why it could not be opened, or why it cannot be merged."""
    by: Actor = BIDE
    commit: str | None = None
    """The commit that merged it, or the one that is stuck."""
    conflicts: tuple[str, ...] = ()
    failures: tuple[CheckResult, ...] = ()
    """The checks that failed in the service's own merge queue."""


# From the scheduler.


@dataclass(frozen=True)
class ApplyVerdict:
    """Act on the verdict on the ticket's pending signal, unless the ticket has changed since `revision`."""

    revision: int
    signal: Signal
    verdict: Verdict


@dataclass(frozen=True)
class FireTimers:
    """Fire the timers that are due. `verdicts` has the current verdict on each Attention whose time is up."""

    revision: int
    verdicts: dict[int, Verdict]


@dataclass(frozen=True)
class Claim:
    """Start the ticket's next turn, under the lease of the scheduler `owner`."""

    owner: str
    host: str
    setup: Setup
    limits: Mapping[str, Limits]
    """The limits of each executor, by its name."""
    has_other_hosts: bool
    """Whether the database is shared. If it is not, every workspace is here, even one from before a rename."""
    in_repositories: Mapping[str, Setup] = field(default_factory=dict)
    """What takes the place of `setup` for a ticket in each of the other repositories."""
    executor: str | None = None
    """The executor that the setups are for. The claim is stale if the ticket has another."""
    for_reading: Callable[[NewTicket], Setup] | None = None
    """Returns the setup of a ticket that plans, or answers a question."""


@dataclass(frozen=True)
class FallBack:
    """Hand a queued ticket to another executor while its own is held, unless it has changed since `revision`."""

    revision: int
    restart: Restart
    reason: str


@dataclass(frozen=True)
class SplitUp:
    """Make the tickets of a plan that has just been approved. The store sends it, with the first one's number."""

    first: int
    proposal: Proposal
    note: str | None = None


@dataclass(frozen=True)
class HostLost:
    """No scheduler on the host that has the ticket's workspace can run it."""

    host: str


@dataclass(frozen=True)
class HostReturned:
    """The host that was lost has a scheduler again."""


@dataclass(frozen=True)
class Interrupt:
    """Cancel a turn whose scheduler has gone, so that it can no longer change the ticket."""

    turn: int
    reason: str


# From a running turn. Each carries the turn's number, and is rejected once that turn is over.


@dataclass(frozen=True)
class TurnOutput:
    """What a turn has printed and used since it last wrote."""

    lines: tuple[tuple[Literal["printed", "progressed"], str], ...] = ()
    usage: Usage = NOTHING_USED


@dataclass(frozen=True)
class SetWorktree:
    turn: int
    worktree: WorktreeState
    merged: tuple[str, ...] = ()
    """The commits of other tickets that have now been merged into it."""
    conflicts: tuple[str, ...] = ()


@dataclass(frozen=True)
class Spawn:
    """Make a child ticket."""

    turn: int
    spec: NewTicket
    key: str
    limits: Limits
    snapshot: str | None
    check: str | None = None
    leaves_sandbox: bool = False
    child: int = 0
    """The child's number, which the store fills in."""


@dataclass(frozen=True)
class Progress:
    turn: int
    output: TurnOutput
    launched: bool
    """Whether the executor has shown any sign that it is running."""


@dataclass(frozen=True)
class Checkpoint:
    turn: int
    output: TurnOutput
    read: int
    """How many of the ticket's inputs the executor has been given."""
    state: JsonObject | None
    append: tuple[Any, ...]
    actions: Actions


@dataclass(frozen=True)
class RequestAction:
    """Put an action to the gate, with the verdict on the signal that it raises."""

    turn: int
    output: TurnOutput
    action: Action
    signal: Signal
    verdict: Verdict
    snapshot: str | None = None


@dataclass(frozen=True)
class Reported:
    """The executor returned. `report` is None if it left only because an action has to wait."""

    report: Report | None
    read: int
    suspended: bool = False
    over_limit: "CutShort | None" = None
    changes: tuple[Changes, Diff] | None = None
    uploads: tuple[Upload, ...] = ()
    """The files that a `ready` report names."""
    has_hooks: bool = False
    """Whether the repository has commit hooks, which are run as checks."""
    proposal: Proposal | None = None


@dataclass(frozen=True)
class Checked:
    results: tuple[CheckResult, ...]
    changes: tuple[Changes, Diff] | None = None
    """The work that was checked, if it may differ from what the executor reported."""
    tests_notice: tuple[bool | None, str] | None = None
    """Whether its tests fail without the rest of it, and the reason."""


@dataclass(frozen=True)
class Accepted:
    note: str
    commit: str | None = None


@dataclass(frozen=True)
class Pushed:
    """The accepted work is on the remote, for a source to open or update its pull request."""

    commit: str


@dataclass(frozen=True)
class SentBack:
    """The work was accepted, but it cannot be merged as it is."""

    reason: str
    base: str
    """The tip of the target, which the worktree now has."""
    conflicts: tuple[str, ...] = ()


@dataclass(frozen=True)
class CutShort:
    """The turn ended with no report, so nothing after its last checkpoint counts as read or finished."""

    how: Literal[
        "not_launched",
        "broke",
        "interrupted",
        "crashed",
        "over_limit",
        "over_sandbox_limit",
        "filled_the_disk",
        "no_base",
        "no_account",
        "no_foundation",
    ]
    reason: str
    shared: bool = False
    """For a limit, whether it is the one that its whole tree shares. For an account, whether it is held already."""


Ending = Reported | Checked | Accepted | Pushed | SentBack | CutShort


@dataclass(frozen=True)
class EndTurn:
    """Record how a turn ended. This is sent only once all of the turn's processes are gone."""

    turn: int
    output: TurnOutput
    ending: Ending
    snapshot: str | None = None
    diff: Diff | None = None
    """The changes so far, if the work is not ready yet. It is stored so that other hosts can show it."""
    conflicts_with: tuple[int, ...] | None = None
    """The open tickets that its work conflicts with, if the turn has finished any."""


# From other tickets. These are applied in the same transaction as the change that caused them.


@dataclass(frozen=True)
class AddWatcher:
    """Tell the ticket `watcher` whenever this one ends or is retried."""

    watcher: int


@dataclass(frozen=True)
class RemoveWatcher:
    watcher: int


@dataclass(frozen=True)
class WorkOffered:
    """A ticket that this one watches has work that is ready for review."""

    other: TicketState


@dataclass(frozen=True)
class TicketEnded:
    """A child or a dependency has ended."""

    other: TicketState


@dataclass(frozen=True)
class TicketRetried:
    """A child or a dependency that had ended is running again."""

    other: TicketState


@dataclass(frozen=True)
class UpdateFamily:
    """Store, on the root of a tree, what one of its descendants has changed of the facts that they share."""

    family: Family


@dataclass(frozen=True)
class AllowanceGranted:
    """No ticket of the tree is asking for a new allowance any more, so those that waited for it can go on."""


@dataclass(frozen=True)
class Cancel:
    reason: str


@dataclass(frozen=True)
class ConflictsWith:
    """Another ticket's work has come to conflict with this one's, or no longer does."""

    other: int
    does: bool


@dataclass(frozen=True)
class UndoneBy:
    """The ticket that undoes this one has been given up, or taken up again."""

    other: int
    is_given_up: bool


FromAnotherTicket = (
    AddWatcher
    | RemoveWatcher
    | WorkOffered
    | TicketEnded
    | TicketRetried
    | UpdateFamily
    | AllowanceGranted
    | Cancel
    | ConflictsWith
    | UndoneBy
)

FromTheScheduler = (
    Spawn
    | ApplyVerdict
    | FireTimers
    | Claim
    | FallBack
    | SplitUp
    | HostLost
    | HostReturned
    | InTheQueue
    | LeavesTheQueue
    | Interrupt
    | SetWorktree
    | Progress
    | Checkpoint
    | RequestAction
    | EndTurn
)
Command = FromAPerson | PullRequestNews | FromTheScheduler | FromAnotherTicket
