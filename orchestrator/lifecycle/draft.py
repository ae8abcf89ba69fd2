"""The working copy of a ticket while one command is applied to it, and the small steps that commands share."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal, get_args

from orchestrator.lifecycle.commands import Cancel, FromAnotherTicket, SplitUp
from orchestrator.lifecycle.masking import Secrets, for_people, mask_fields
from orchestrator.lifecycle.state import NOTHING_USED, TicketOutcome, TicketState, Unattended, Wait
from schemas import sizes
from schemas.actions import Gate
from schemas.actors import BIDE, Actor
from schemas.attachments import Attachment, Upload, check_count, unused_name
from schemas.attentions import Attention, Resolution, Status
from schemas.errors import BideError
from schemas.events import Event, EventType
from schemas.inputs import Decision, Input, Message
from schemas.signals import On, Signal
from schemas.usage import Hold, Usage
from schemas.values import JsonObject, copied
from schemas.work import Diff

TURNING_POINTS: tuple[EventType, ...] = ("asked", *get_args(Resolution), "ended", "retried", "edited")
"""The events after which a reply or a control could mean something that its sender did not intend."""
_STATUS: dict[Resolution, Status] = {"expired": "expired", "withdrawn": "withdrawn"}


class Stale(Exception):
    """The command was made for a turn or a revision that is over. It changes nothing."""


class NotOpen(Exception):
    """The reply names an Attention that is not open. Only the store knows whether it ever was."""

    def __init__(self, attention: int) -> None:
        super().__init__(attention)
        self.attention = attention


class OutOfDate(Exception):
    """The ticket has passed a turning point that the sender had not seen. Its history says which."""


Group = Literal["watchers", "children", "tree"]
"""Tickets that a command can be sent to together. The store looks up their numbers."""


@dataclass
class Change:
    """What one command did. The store writes all of it in one transaction."""

    ticket: TicketState
    events: list[Event] = field(default_factory=list)
    inputs: list[Input] = field(default_factory=list)
    journal: tuple[Any, ...] = ()
    opened: list[Attention] = field(default_factory=list)
    revised: list[Attention] = field(default_factory=list)
    spent: Usage = NOTHING_USED
    hold: Hold | None = None
    suspends: dict[str, str] = field(default_factory=dict)
    """The rules that are to accept no more work until a person trusts them again, each with the reason."""
    lifts_hold: str | None = None
    """The executor whose hold is over."""
    diff: Diff | None = None
    gate: Gate | None = None
    """The gate's reply, if the command asked for an action."""
    sends: list[tuple[int | Group, FromAnotherTicket]] = field(default_factory=list)
    """The commands to apply to other tickets."""
    watchers: tuple[int, ...] = ()
    former_watchers: tuple[int, ...] = ()
    children: "list[Change]" = field(default_factory=list)
    """The tickets that it has made."""
    splits_up: SplitUp | None = None
    """A plan has been approved, and the store is to send this once it has numbers for its tickets."""
    forgotten: Secrets = ()
    """The passwords to remove from the ticket's other rows."""
    restored: Secrets = ()
    """The passwords to put back into those rows."""
    text_is_only_noted: bool = False
    """Whether the sender's text was kept in history, but will not reach the executor."""
    is_edit: bool = False
    """Whether the ticket's title or labels may have changed."""
    has_new_words: bool = False
    """Whether what a search looks in has changed."""
    uploads: tuple[Upload, ...] = ()
    """The files that have been attached."""
    is_repeat: bool = False
    """Whether nothing was done, because the command's key had been used before."""
    is_superseded: bool = False
    """Whether the same transaction has a later change to this ticket."""


def signal_of(ticket: TicketState, on: On, **facts: Any) -> Signal:
    """Make a signal that has those facts, and the ticket's own."""
    if setup := ticket.run.setup:
        facts |= {
            "executor_kind": setup.kind,
            "abilities": setup.abilities,
            "workspace": setup.workspace,
            "workspace_kind": setup.workspace_kind,
            "retries": setup.retries,
            "sandboxed": setup.sandboxed,
        }
    spec = ticket.spec
    return Signal(on=on, ticket=ticket.id, executor=spec.executor, labels=spec.labels, repo=spec.repo, **facts)


def submit_signal(ticket: TicketState) -> Signal:
    """Make the signal that asks whether a ticket may start. It has only what would be known of a new ticket."""
    return Signal(
        on="submit",
        ticket=ticket.id,
        executor=ticket.spec.executor,
        labels=ticket.spec.labels,
        repo=ticket.spec.repo,
        text=ticket.spec.title,
        cause="leaves_sandbox" if ticket.relatives.leaves_sandbox else None,
    )


class Draft:
    """A copy of a ticket that a command may change, with the `Change` that records what it has done."""

    def __init__(self, ticket: TicketState, now: datetime) -> None:
        self.ticket = ticket.editable_copy()
        self.ticket.revision += 1
        self.ticket.updated_at = self.now = now
        self.change = Change(self.ticket)

    @property
    def executor(self) -> Actor:
        return Actor("executor", self.ticket.spec.executor)

    def log(self, type: EventType, text: str, by: Actor = BIDE, attention: str | None = None, **data: Any) -> None:
        """Add an event to the ticket's history."""
        ticket = self.ticket
        ticket.counts.events += 1
        self.change.events.append(
            Event(
                ticket=ticket.id,
                number=ticket.counts.events,
                at=self.now,
                type=type,
                by=str(by),
                text=text,
                attention=attention,
                data=data,
            )
        )
        if type in TURNING_POINTS:
            ticket.counts.last_turning_point = ticket.counts.events

    def finish(self) -> Change:
        """Return the change, with the passwords masked in all of it that people will read."""
        change = self.change
        if secrets := change.forgotten or self.ticket.secrets:
            change.events = [
                it.model_copy(update={"text": for_people(it.text, secrets), "data": mask_fields(it.data, secrets)})
                for it in change.events
            ]
            change.opened = [for_people(attention, secrets) for attention in change.opened]
            change.revised = [for_people(attention, secrets) for attention in change.revised]
            change.diff, change.hold = for_people(change.diff, secrets), for_people(change.hold, secrets)
        for event in reversed(change.events):
            if event.type not in ("judged", "noted") and event.text.strip():
                self.ticket.activity = event.text.strip().splitlines()[-1 if event.type == "printed" else 0][:200]
                break
        return change

    def raise_signal(self, on: On, text: str, **facts: Any) -> None:
        """Leave a signal for the scheduler to have judged. The ticket starts no turn until it has been."""
        self.ticket.pending.signal = signal_of(self.ticket, on, text=text, **facts)

    def give(self, item: Input) -> None:
        """Store an input, which the executor gets in its next turn or when it next asks."""
        counts = self.ticket.counts
        counts.inputs += 1
        self.change.inputs.append(item)
        if item.type != "child":
            counts.last_urgent = counts.inputs
        if isinstance(item, Message) and item.human:
            counts.last_message = counts.inputs
        # A person has asked for more or for something else, so the next summary is of that, and no approval holds.
        asks_for_changes = isinstance(item, Decision) and item.action is None
        if asks_for_changes or (isinstance(item, Message) and item.human and item.text):
            self.ticket.run.first_summary = self.ticket.run.landing = None

    def give_message(self, text: str, by: Actor, attached: Sequence[str] = ()) -> None:
        self.give(Message(text=text, by=str(by), human=by.is_person, attachments=list(attached)))

    def attach(self, uploads: tuple[Upload, ...]) -> list[str]:
        """Add those files to the ticket, and return the names that they get."""
        ticket, names = self.ticket, [attachment.name for attachment in self.ticket.attachments]
        earlier = len(names)
        check_count(earlier + len(uploads))
        for upload in uploads:
            names.append(unused_name(upload.name, names))
            ticket.attachments += (Attachment(name=names[-1], digest=upload.digest),)
        self.change.uploads += uploads
        return names[earlier:]

    def send(self, to: int | Group, command: FromAnotherTicket) -> None:
        self.change.sends.append((to, command))

    def update_family(self, **changes: Any) -> None:
        relatives = self.ticket.relatives
        if relatives.family:
            relatives.family = relatives.family.model_copy(update=changes)

    def update_worktree(self, **changes: Any) -> None:
        run = self.ticket.run
        if run.worktree:
            run.worktree = run.worktree.model_copy(update=changes)

    def set_state(self, state: JsonObject) -> None:
        sizes.check_size(state, f"The state of ticket {self.ticket.id}", sizes.STATE)
        self.ticket.state = copied(state)

    def use(self, usage: Usage) -> None:
        """Count that towards the ticket's totals, its limits, its tree's limits and the day's budget."""
        self.ticket.usage += usage
        self.ticket.unattended.used += usage
        self.change.spent += usage
        if family := self.ticket.relatives.family:
            self.update_family(used=family.used + usage)

    def revise(self, wait: Wait, **changes: Any) -> None:
        """Change fields of an open Attention. If that closes it, the ticket no longer waits on it."""
        pending = self.ticket.pending
        attention = wait.attention.model_copy(update=changes)
        revised = Wait(attention=attention, signal=wait.signal)
        waits = [revised if other.attention.id == attention.id else other for other in pending.waits]
        pending.waits = tuple(other for other in waits if other.attention.status == "pending")
        self.change.revised.append(attention)

    def close(self, wait: Wait, resolution: Resolution, by: Actor, text: str = "", **data: Any) -> None:
        status = _STATUS.get(resolution, "resolved")
        self.revise(
            wait,
            status=status,
            resolution=resolution,
            closed_by=str(by),
            closed_by_kind=by.kind,
            closed_at=self.now,
            edited=bool(data.get("edit")),
        )
        self.log(resolution, text, by, wait.attention.id, **data)
        if wait.attention.sampled and resolution == "rejected" and by.is_person:
            self.change.suspends[wait.attention.rule] = (
                f"{by} rejected {wait.attention.id}, which it would have accepted"
            )
        work = wait.attention.work
        if work and work.changes and status == "resolved" and by.is_person:
            base = self.ticket.run.worktree.base if self.ticket.run.worktree else None
            self.update_worktree(reviewed=work.changes.snapshot, reviewed_base=work.changes.base or base, comments=())

    def cancel_turn(self, reason: str) -> None:
        turn = self.ticket.run.turn
        if turn and not turn.cancelled:
            self.ticket.run.turn = turn.model_copy(update={"cancelled": reason})

    def end(self, outcome: TicketOutcome, by: Actor, reason: str = "", **data: Any) -> None:
        ticket, pending = self.ticket, self.ticket.pending
        for wait in pending.waits:
            self.close(wait, "withdrawn", by, "the ticket ended")
        self.cancel_turn("the ticket ended")
        ticket.outcome = outcome
        pending.signal = pending.idle = pending.not_before = pending.starts_at = None
        ticket.gate.grants = ticket.gate.similar = ()
        ticket.run.proposal = None
        self.log("ended", f"{outcome}: {reason}" if reason else outcome, by, None, outcome=outcome, **data)

    def stop_the_other_attempts(self) -> None:
        for other in set(self.ticket.relatives.attempts) - {self.ticket.id}:
            self.send(other, Cancel(f"another attempt, ticket {self.ticket.id}, was accepted"))

    def heard_from_a_person(self) -> None:
        """Grant the allowance again, and put the ticket at the front of the queue."""
        ticket = self.ticket
        # A reply does not mend an executor that cannot be started, so the delay between launches keeps growing.
        ticket.unattended = Unattended(failed_launches=ticket.unattended.failed_launches)
        self.update_family(used=NOTHING_USED, asker=None)
        ticket.gate.refusals = {}
        ticket.pending.not_before = None
        ticket.pending.released = True

    def require_open(self) -> None:
        ticket = self.ticket
        if ticket.outcome:
            message = f"Ticket {ticket.id} has ended ({ticket.outcome}). Retry it to run it again."
            raise BideError("ticket_ended", message, remedy="retry", ticket=ticket.id)
