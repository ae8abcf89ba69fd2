"""Tickets as they are submitted, as executors see them and as people see them, and who may see which."""

import unicodedata
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Annotated, Any, Literal, get_args

from pydantic import AfterValidator, Field
from pydantic.json_schema import SkipJsonSchema

from schemas.actors import Actor
from schemas.attentions import Attention, Reply
from schemas.comments import QuotedComment
from schemas.errors import BideError, suggest
from schemas.inputs import Message
from schemas.usage import Usage
from schemas.values import AnyCase, JsonObject, Moment, OneOrMany, Value
from schemas.work import Diff, Evidence, PullRequest, QueueStatus, Work

Phase = Literal[
    "ended/succeeded",
    "ended/failed",
    "ended/cancelled",
    "person/delivery",
    "person/answer",
    "person/review",
    "person/blocked",
    "person/failed",
    "idle",
    "working/queued",
    "working",
]
Facet = Literal["phase", "label", "executor", "repo"]
PHASES: tuple[Phase, ...] = get_args(Phase)


def _clean_name(text: str) -> str:
    name = unicodedata.normalize("NFC", text.strip())
    if not name:
        raise ValueError("must not be empty.")
    if len(name) > 500:
        raise ValueError("is longer than 500 characters. Shorten it.")
    if "\0" in name:
        raise ValueError("contains a NUL character. Remove it.")
    return name


Name = Annotated[str, Field(min_length=0), AfterValidator(_clean_name)]


Priority = Annotated[int, Field(ge=-1_000_000, le=1_000_000)]


Mode = Literal["work", "plan", "ask"]
Numbers = Annotated[
    tuple[int, ...], OneOrMany, Field(max_length=1000), AfterValidator(lambda numbers: tuple(sorted({*numbers})))
]


class NewTicket(Value):
    """A ticket as it is submitted."""

    title: Name
    body: str = ""
    data: JsonObject = Field(default_factory=dict)
    executor: str
    labels: Annotated[tuple[Name, ...], Field(max_length=100)] = ()
    priority: Priority = 0
    key: Name | None = None
    mode: Annotated[Mode, AnyCase] = "work"
    """It becomes `work` once a plan with no tickets of its own has been approved."""
    after: Numbers = ()
    """The tickets that this one depends on."""
    after_keys: Annotated[tuple[Name, ...], Field(max_length=1000)] = ()
    """The keys of further such tickets, from the same file. The store turns them into numbers."""
    on: Numbers = ()
    """The tickets whose work it starts from, as soon as that is ready for review."""
    repo: Name | None = None
    """The repository to work in, if it is not the project's own."""
    base: Name | None = None
    """The branch to start from and to merge into. If none is given, one is chosen as it is submitted."""
    start_from: Name | None = None
    """A remote's branch to start from in place of the base, such as `origin/main`."""
    model: Name | None = None
    """The model for its agent to use, in place of the executor's own."""
    at: Annotated[Moment, Field(lt=datetime(3000, 1, 1, tzinfo=UTC))] | None = None
    """The time before which it does not start."""


class TicketEdit(Value):
    """The changes that a person makes to a ticket. What is left out stays as it is."""

    title: Name | None = None
    body: str | None = None
    label: Annotated[tuple[Name, ...], OneOrMany] = ()
    unlabel: Annotated[tuple[Name, ...], OneOrMany] = ()
    priority: Priority | None = None
    executor: Name | None = None
    base: Name | None = None
    after: Numbers = ()
    not_after: Numbers = ()


class Scope(Value):
    """The tickets that somebody may see: those with any of these labels, in any of these repositories."""

    labels: tuple[Name, ...] = ()
    repos: tuple[Name, ...] = ()

    def covers(self, labels: Iterable[str], repo: str | None) -> bool:
        has_a_label = any(label.casefold() in map(str.casefold, self.labels) for label in labels)
        return (has_a_label or not self.labels) and (repo in self.repos or not self.repos)

    def describe(self) -> str:
        labelled = f" labelled {' or '.join(self.labels)}" if self.labels else ""
        return f"tickets{labelled}" + (f" in {' or '.join(self.repos)}" if self.repos else "")


class TicketFilter(Value):
    """Which tickets are wanted. A condition that is left out lets every ticket through."""

    phase: str | None = None
    """The beginning of the name of a phase."""
    is_exact: bool = False
    """Whether that is the whole name."""
    ended_too: bool = False
    """Whether ended tickets are wanted, when no phase is given."""
    label: str | None = None
    executor: str | None = None
    repo: str | None = None
    search: str | None = None
    """Words that must all be in its title, body or summary."""
    scope: Scope | None = None

    def phases(self) -> list[Phase]:
        if self.phase is None:
            return [phase for phase in PHASES if self.ended_too or not phase.startswith("ended")]
        if phases := [phase for phase in PHASES if phase.startswith(self.phase.strip().lower())]:
            return [phase for phase in phases if phase == self.phase or not self.is_exact]
        raise BideError("invalid_input", f"No phase starts with {self.phase!r}. {suggest(self.phase, PHASES)}")


def link_of(data: JsonObject) -> str | None:
    """Return the URL of the page that a ticket came from, if its data has one."""
    links = (value.strip() for name, value in data.items() if name.casefold() == "url" and isinstance(value, str))
    return next((link for link in links if link.startswith(("https://", "http://"))), None)


class Origin(Value):
    """Where a fork comes from, and what going back could not undo."""

    attention: str
    """The id of the Attention that the fork went back to."""
    ran: tuple[str, ...]
    """The actions of the original ticket whose effects remain."""
    not_restored: tuple[str, ...]
    """What the fork did not get back, in words for a person."""


class Brief(Value):
    """The part of a ticket that its executor is given."""

    id: int
    title: str
    body: str
    data: JsonObject
    attachments: list[str] = Field(default_factory=list)
    """An executor is given their paths. Everyone else is given their names."""
    mode: Mode = "work"
    plan: str | None = None
    """The text of the approved plan that it is to carry out, or to carry out a part of."""


class Ticket(Brief):
    """A ticket as it stood when it was read."""

    key: str | None
    executor: str
    repo: str | None = None
    model: str | None = None
    labels: list[str]
    priority: int
    after: list[int]
    on: list[int] = Field(default_factory=list)
    attempts: list[int] = Field(default_factory=list)
    """If it is one of several attempts at a task, all of them."""
    parent: int | None
    forked: Origin | None
    phase: Phase
    state: JsonObject
    result: Any
    summary: str
    attentions: list[Attention]
    """The Attentions that are open."""
    waiting_for: str | None
    """Why the ticket is not running, if it waits for something other than a person."""
    wakes_on_message: bool = False
    """Whether it is idle, and any message would start another turn."""
    inputs: int
    unread: int
    """How many of its inputs the executor has yet to read."""
    activity: str
    turns: int
    events: int = 0
    """How many events its history has. Pass this as `seen` to act only if nothing important has happened since."""
    usage: Usage
    workspace: str | None
    host: str | None
    """The host that has the ticket's workspace."""
    branch: str | None
    base: str | None = None
    """The branch that it starts from and is merged into, once that is known."""
    pull_request: PullRequest | None = None
    queue_status: QueueStatus | None = None
    """Where it stands in the merge queue, from its acceptance until it has landed."""
    undoes: int | None = None
    """The ticket whose work this one takes out again."""
    undone_by: int | None = None
    reverted_by_hand: str | None = None
    """Says how its work has left the branch with no `undo`. It is looked into only when one ticket is shown."""
    created_at: datetime
    updated_at: datetime
    repeated: SkipJsonSchema[bool] = Field(default=False, exclude=True)
    """Whether the call that returned this ticket changed nothing, because its key had been used before."""
    result_for_people: SkipJsonSchema[Any] = Field(default=None, exclude=True, repr=False)
    """The result, with any password in it masked."""
    reads_messages: SkipJsonSchema[bool] = Field(default=True, exclude=True, repr=False)
    """Whether a message can reach its executor. A fixed command reads none."""

    def __eq__(self, other: object) -> bool:
        """`repeated` describes the call and not the ticket, so it takes no part in comparisons, as in JSON."""
        return isinstance(other, Ticket) and self.model_dump() == other.model_dump()


class Card(Value):
    """What a person needs in front of them to reply to an Attention."""

    attention: Attention
    ticket: Ticket
    unread: tuple[Message, ...] = ()
    diff: Diff | None = None
    comments: tuple[QuotedComment, ...] = ()
    """The comments with which its last review was sent back."""
    hand_edits: str = ""
    """The diff of what has been changed in the worktree since the work was offered. Approving leaves it out."""
    obstacle: str = ""
    """Why the work could not be merged if it were approved now."""
    message_effect: str = ""
    """A sentence that says what a person's message would do to the Attention."""
    passes_note_on: tuple[Reply, ...] = ()
    """The replies whose note reaches the executor. With any other, a note is only kept in history."""
    rejection_stops_it: bool = False


class Attempt(Value):
    """One of several attempts at a task, with all that is needed to choose between them."""

    ticket: int
    executor: str
    model: str | None
    phase: Phase
    attention: str | None
    """The review or the plan to approve, in order to keep this one."""
    summary: str
    evidence: Evidence | None
    files: int | None
    lines: int | None
    cost: float
    usage: Usage
    work: Work | None
    diff: str


class TokenHolder(Value):
    name: Name
    bot: bool
    created_at: datetime
    read_only: bool = False
    scope: Scope | None = None

    @property
    def actor(self) -> Actor:
        return Actor("bot" if self.bot else "person", self.name)
