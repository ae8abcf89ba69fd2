"""Everything that can be done to a ticket."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from orchestrator.lifecycle.record import NOTHING_USED, Family, Record, Setup, Tree
from schemas.actions import Action, Actions
from schemas.reports import Report
from schemas.signals import Signal, Verdict
from schemas.tickets import NewTicket
from schemas.usage import Limits, Usage
from schemas.values import JsonObject
from schemas.work import Changes, CheckResult, Diff

# From people.


@dataclass(frozen=True)
class Answer:
    attention: int
    values: JsonObject
    by: str


@dataclass(frozen=True)
class Approve:
    attention: int
    by: str
    note: str | None = None
    edit: JsonObject = field(default_factory=dict)
    similar: bool = False


@dataclass(frozen=True)
class Reject:
    attention: int
    by: str
    note: str | None = None


@dataclass(frozen=True)
class Say:
    text: str
    by: str
    human: bool = True
    now: bool = False


@dataclass(frozen=True)
class Note:
    text: str
    by: str


@dataclass(frozen=True)
class Pause:
    by: str
    verdict: Verdict


@dataclass(frozen=True)
class Resume:
    by: str


@dataclass(frozen=True)
class Stop:
    by: str
    verdict: Verdict


@dataclass(frozen=True)
class Retry:
    by: str


# From the scheduler.


@dataclass(frozen=True)
class Judge:
    revision: int
    signal: Signal
    verdict: Verdict


@dataclass(frozen=True)
class Tick:
    """Fire the timers that are due. `verdicts` are today's, for the Attentions whose time is up."""

    revision: int
    verdicts: dict[int, Verdict]


@dataclass(frozen=True)
class Claim:
    owner: str
    host: str
    setup: Setup
    limits: Mapping[str, Limits]
    """Of each executor."""
    is_one_of_several: bool
    """Otherwise the workspace is here, whatever this host used to be called."""


@dataclass(frozen=True)
class Strand:
    host: str


@dataclass(frozen=True)
class Rejoin:
    """Its host is back."""


@dataclass(frozen=True)
class Interrupt:
    turn: int
    reason: str


# From a turn, fenced by its number.


@dataclass(frozen=True)
class Output:
    """What a turn has printed and used since it last wrote."""

    lines: tuple[tuple[Literal["printed", "progressed"], str], ...] = ()
    usage: Usage = NOTHING_USED


@dataclass(frozen=True)
class Place:
    turn: int
    tree: Tree
    merged: tuple[str, ...] = ()
    conflicts: tuple[str, ...] = ()


@dataclass(frozen=True)
class Spawn:
    turn: int
    spec: NewTicket
    key: str
    limits: Limits
    snapshot: str | None
    check: str | None = None
    leaves_sandbox: bool = False
    child: int = 0
    """The number that the store has for it."""


@dataclass(frozen=True)
class Progress:
    turn: int
    output: Output
    launched: bool


@dataclass(frozen=True)
class Checkpoint:
    turn: int
    output: Output
    read: int
    state: JsonObject | None
    append: tuple[Any, ...]
    actions: Actions


@dataclass(frozen=True)
class Request:
    """Put an action to the gate, with the verdict on the signal that it raises."""

    turn: int
    output: Output
    action: Action
    signal: Signal
    verdict: Verdict
    snapshot: str | None = None


@dataclass(frozen=True)
class Reported:
    """`report` is None where the turn only left because the gate suspended it."""

    report: Report | None
    read: int
    suspended: bool = False
    over_limit: "CutShort | None" = None
    changes: tuple[Changes, Diff] | None = None


@dataclass(frozen=True)
class Checked:
    results: tuple[CheckResult, ...]


@dataclass(frozen=True)
class Accepted:
    note: str


@dataclass(frozen=True)
class SentBack:
    """Accepted work that cannot be merged as it is."""

    reason: str


@dataclass(frozen=True)
class CutShort:
    """A turn that ended with no report: it has read no input and finished no action."""

    how: Literal["not_launched", "broke", "interrupted", "crashed", "over_limit"]
    reason: str
    shared: bool = False
    """The limit is its whole tree's."""


Ending = Reported | Checked | Accepted | SentBack | CutShort


@dataclass(frozen=True)
class EndTurn:
    """Sent only once the turn's processes are gone."""

    turn: int
    output: Output
    ending: Ending
    snapshot: str | None = None
    diff: Diff | None = None
    """Of work that is not ready yet, for other hosts to read."""


# From other tickets, in the commit that changes those.


@dataclass(frozen=True)
class Watch:
    watcher: int


@dataclass(frozen=True)
class Hear:
    """A child or a dependency has ended, or has been retried."""

    other: Record


@dataclass(frozen=True)
class Share:
    family: Family


@dataclass(frozen=True)
class Refill:
    """Nobody in the tree is asking for more any longer."""


@dataclass(frozen=True)
class Dismiss:
    reason: str


Between = Watch | Hear | Share | Refill | Dismiss

Command = (
    Between
    | Spawn
    | Answer
    | Approve
    | Reject
    | Say
    | Note
    | Pause
    | Resume
    | Stop
    | Retry
    | Judge
    | Tick
    | Claim
    | Strand
    | Rejoin
    | Interrupt
    | Place
    | Progress
    | Checkpoint
    | Request
    | EndTurn
)
