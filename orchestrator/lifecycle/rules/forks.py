"""Makes a new ticket that stands where another one stood when an Attention opened."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from orchestrator.lifecycle.commands import AddWatcher
from orchestrator.lifecycle.draft import Change, Draft
from orchestrator.lifecycle.rules import verdicts
from orchestrator.lifecycle.state import Counts, GateState, Pending, Relatives, Run, TicketState, Wait
from schemas.actors import Actor
from schemas.inputs import Decision, Input
from schemas.signals import Verdict
from schemas.tickets import Origin
from schemas.work import Diff


@dataclass(frozen=True)
class Past:
    """A ticket as it was when one of its Attentions opened."""

    ticket: TicketState
    wait: Wait
    unread: list[Input]
    journal: list[Any]
    open_children: list[int]
    diff: Diff | None
    origin: Origin
    workspace: Callable[[int], str]
    """Returns the workspace that a ticket like it has, if it has that number."""
    branch_prefix: str


def fork(number: int, past: Past, by: Actor, now: datetime) -> Change:
    draft = Draft(_carried_over(number, past, now), now)
    ticket, attention = draft.ticket, past.wait.attention
    draft.log("forked", f"from {attention.id}", by, **past.origin.model_dump())
    draft.change.journal, draft.change.diff = tuple(past.journal), past.diff
    for item in past.unread:
        is_an_approval = isinstance(item, Decision) and item.approved
        if not is_an_approval:
            draft.give(item)
    for other in (*ticket.relatives.awaits, *ticket.relatives.below, *past.open_children):
        draft.send(other, AddWatcher(number))
    workspace = ticket.run.setup.workspace if ticket.run.setup else None
    signal = past.wait.signal.model_copy(
        update={"ticket": number, "allowed": (), "workspace": workspace, "until": None}
    )
    # The person has come back to decide this, so no deadline may decide it for them.
    verdict = Verdict(strength="hard", rule=attention.rule, reason=attention.reason, similar=attention.similar)
    verdicts.wait_for_a_person(draft, signal, verdict, attention.action)
    return draft.finish()


def _carried_over(number: int, past: Past, now: datetime) -> TicketState:
    """Copy the facts that a fork keeps. Approvals, usage and the place in a tree stay with the original."""
    old = past.ticket
    return TicketState(
        id=number,
        spec=old.spec.model_copy(update={"key": None, "after": old.relatives.awaits, "on": tuple(old.relatives.below)}),
        created_at=now,
        updated_at=now,
        state=old.state,
        secrets=old.secrets,
        forgotten=old.forgotten,
        attachments=old.attachments,
        pending=Pending(admitted=old.pending.admitted, starts_at=old.pending.starts_at),
        relatives=Relatives(
            forked=past.origin,
            starts_from=old.relatives.starts_from,
            incoming=old.relatives.incoming,
            leaves_sandbox=old.relatives.leaves_sandbox,
            awaits=old.relatives.awaits,
            below=old.relatives.below,
            failed_after=old.relatives.failed_after,
            open_children=len(past.open_children),
        ),
        run=_in_its_own_workspace(number, past),
        gate=GateState(cut_off=tuple({*old.gate.cut_off, *old.gate.running})),
        counts=Counts(journal=len(past.journal)),
    )


def _in_its_own_workspace(number: int, past: Past) -> Run:
    old = past.ticket.run
    run = Run(work=old.work, accepted_by=old.accepted_by, stage=old.stage, setup=old.setup)
    run.proposal, run.plan = old.proposal, old.plan
    if old.setup and old.setup.workspace_kind != "project":
        run.setup = old.setup.model_copy(update={"workspace": past.workspace(number)})
    if old.worktree:
        branch = f"{past.branch_prefix}{number}-fork-{old.worktree.snapshot[:8]}"
        run.worktree = old.worktree.model_copy(update={"branch": branch, "refs": "", "reviewed": None})
        run.host = old.host
    return run
