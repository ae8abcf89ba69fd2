"""A ticket being changed by one command, and the rows that the change adds."""

from copy import copy
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from orchestrator.lifecycle.commands import Between
from orchestrator.lifecycle.masking import mask
from orchestrator.lifecycle.record import NOTHING_USED, Outcome, Record, Wait
from schemas import sizes
from schemas.actions import Gate
from schemas.attentions import Attention, Resolution, Status
from schemas.errors import BideError
from schemas.events import Event, EventType
from schemas.inputs import Input, Message
from schemas.signals import On, Signal
from schemas.usage import Hold, Usage
from schemas.values import JsonObject
from schemas.work import Diff

BIDE = "bide"
_STATUS: dict[Resolution, Status] = {"expired": "expired", "withdrawn": "withdrawn"}


class Stale(Exception):
    """The command was made for a turn or a revision that is over. It changes nothing."""


class NotOpen(Exception):
    """The Attention is not among the open ones. The store knows whether it ever was."""


Group = Literal["watchers", "children", "tree"]


@dataclass
class Change:
    """What one command did. The store writes all of it in one transaction."""

    ticket: Record
    events: list[Event] = field(default_factory=list)
    inputs: list[Input] = field(default_factory=list)
    journal: tuple[Any, ...] = ()
    opened: list[Attention] = field(default_factory=list)
    revised: list[Attention] = field(default_factory=list)
    spent: Usage = NOTHING_USED
    hold: Hold | None = None
    diff: Diff | None = None
    gate: Gate | None = None
    sends: list[tuple[int | Group, Between]] = field(default_factory=list)
    watchers: tuple[int, ...] = ()
    child: "Change | None" = None
    is_superseded: bool = False
    """A later change to the ticket is in the same commit."""


def signal_of(ticket: Record, on: On, **facts: Any) -> Signal:
    if setup := ticket.setup:
        facts |= {
            "executor_kind": setup.kind,
            "workspace": setup.workspace,
            "workspace_kind": setup.workspace_kind,
            "retries": setup.retries,
            "sandboxed": setup.sandboxed,
        }
    return Signal(on=on, ticket=ticket.id, executor=ticket.spec.executor, labels=ticket.spec.labels, **facts)


class Draft:
    def __init__(self, ticket: Record, now: datetime) -> None:
        self.ticket = copy(ticket)
        self.ticket.revision += 1
        self.ticket.updated_at = self.now = now
        self.change = Change(self.ticket)

    def log(self, type: EventType, text: str, by: str = BIDE, attention: str | None = None, **data: Any) -> None:
        ticket = self.ticket
        ticket.events += 1
        text, data = mask(text, ticket.secrets), mask(data, ticket.secrets)
        self.change.events.append(
            Event(
                ticket=ticket.id,
                number=ticket.events,
                at=self.now,
                type=type,
                by=by,
                text=text,
                attention=attention,
                data=data,
            )
        )
        if type not in ("judged", "noted") and text.strip():
            ticket.activity = text.strip().splitlines()[-1 if type == "printed" else 0][:200]

    def raise_signal(self, on: On, text: str, **facts: Any) -> None:
        self.ticket.signal = signal_of(self.ticket, on, text=text, **facts)

    def give(self, item: Input) -> None:
        """Store an input for the executor's next chance."""
        self.ticket.inputs += 1
        self.change.inputs.append(item)
        if item.type != "child":
            self.ticket.last_urgent = self.ticket.inputs
        if isinstance(item, Message) and item.human:
            self.ticket.last_message = self.ticket.inputs

    def send(self, to: int | Group, command: Between) -> None:
        self.change.sends.append((to, command))

    def share(self, **changes: Any) -> None:
        if self.ticket.family:
            self.ticket.family = self.ticket.family.model_copy(update=changes)

    def set_state(self, state: JsonObject) -> None:
        sizes.check_size(state, f"The state of ticket {self.ticket.id}", sizes.STATE)
        self.ticket.state = state

    def use(self, usage: Usage) -> None:
        self.ticket.used += usage
        self.ticket.usage += usage
        self.change.spent += usage
        if self.ticket.family:
            self.share(used=self.ticket.family.used + usage)

    def revise(self, wait: Wait, **changes: Any) -> None:
        attention = wait.attention.model_copy(update=changes)
        revised = Wait(attention=attention, signal=wait.signal)
        others = tuple(revised if w.attention.id == attention.id else w for w in self.ticket.waits)
        self.ticket.waits = tuple(w for w in others if w.attention.status == "pending")
        self.change.revised.append(attention)

    def close(self, wait: Wait, resolution: Resolution, by: str, text: str = "", **data: Any) -> None:
        status = _STATUS.get(resolution, "resolved")
        self.revise(
            wait, status=status, resolution=resolution, closed_by=by, closed_at=self.now, edited=bool(data.get("edit"))
        )
        self.log(resolution, text, by, wait.attention.id, **data)
        work = wait.attention.work
        if work and work.changes and status == "resolved" and not by.startswith("rule "):
            self.set_tree(reviewed=work.changes.snapshot)

    def set_tree(self, **changes: Any) -> None:
        if self.ticket.tree:
            self.ticket.tree = self.ticket.tree.model_copy(update=changes)

    def cancel_turn(self, reason: str) -> None:
        if (turn := self.ticket.turn) and not turn.cancelled:
            self.ticket.turn = turn.model_copy(update={"cancelled": reason})

    def end(self, outcome: Outcome, by: str, reason: str = "") -> None:
        ticket = self.ticket
        for wait in ticket.waits:
            self.close(wait, "withdrawn", by, "the ticket ended")
        self.cancel_turn("the ticket ended")
        ticket.outcome = outcome
        ticket.signal = ticket.idle = ticket.not_before = None
        ticket.grants = ticket.similar = ()
        self.log("ended", f"{outcome}: {reason}" if reason else outcome, by, outcome=outcome)

    def heard_from_a_person(self) -> None:
        """Grant the allowance again, and put the ticket at the front of the queue."""
        ticket = self.ticket
        ticket.used = NOTHING_USED
        self.share(used=NOTHING_USED, asker=None)
        ticket.refusals = {}
        ticket.setbacks = ticket.crashes = ticket.failed_checks = 0
        ticket.not_before = None
        ticket.released = True

    def require_open(self) -> None:
        if self.ticket.outcome:
            number = self.ticket.id
            raise BideError(
                "ticket_ended",
                f"Ticket {number} has ended ({self.ticket.outcome}). To run it again: bide retry {number}",
            )
