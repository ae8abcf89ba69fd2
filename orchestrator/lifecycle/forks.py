"""A new ticket that stands where another once stood."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from orchestrator.lifecycle import verdicts
from orchestrator.lifecycle.commands import Watch
from orchestrator.lifecycle.draft import Change, Draft
from orchestrator.lifecycle.record import Record, Wait
from schemas.inputs import Decision, Input
from schemas.signals import Verdict
from schemas.tickets import Origin
from schemas.work import Diff


@dataclass(frozen=True)
class Past:
    """A ticket as it was when one of its Attentions opened."""

    ticket: Record
    wait: Wait
    unread: list[Input]
    journal: list[Any]
    open_children: list[int]
    diff: Diff | None
    origin: Origin


def fork(number: int, past: Past, by: str, now: datetime) -> Change:
    draft = Draft(_carried_over(number, past, now), now)
    ticket, attention = draft.ticket, past.wait.attention
    draft.log("forked", f"from {attention.id}", by, **past.origin.model_dump())
    draft.change.journal, draft.change.diff = tuple(past.journal), past.diff
    for item in past.unread:
        if not (isinstance(item, Decision) and item.approved):
            draft.give(item)
    for other in (*ticket.awaits, *past.open_children):
        draft.send(other, Watch(number))
    moved = {"ticket": number, "allowed": (), "workspace": ticket.setup.workspace if ticket.setup else None}
    signal = past.wait.signal.model_copy(update=moved)
    # The person has come back to decide it, so time does not.
    verdict = Verdict(strength="hard", rule=attention.rule, reason=attention.reason, similar=attention.similar)
    verdicts.wait_for_a_person(draft, signal, verdict, attention.action)
    return draft.change


def _carried_over(number: int, past: Past, now: datetime) -> Record:
    """Approvals, limits and the place in a tree stay behind."""
    old, setup, tree = past.ticket, past.ticket.setup, past.ticket.tree
    if setup and setup.workspace_kind != "project":
        setup = setup.model_copy(update={"workspace": f"{setup.workspace.rpartition('/')[0]}/{number}"})
    if tree:
        branch = f"bide/{number}-fork-{tree.snapshot[:8]}"
        tree = tree.model_copy(update={"branch": branch, "reviewed": None})
    return Record(
        id=number,
        spec=old.spec.model_copy(update={"key": None, "after": old.awaits}),
        created_at=now,
        updated_at=now,
        forked=past.origin,
        state=old.state,
        work=old.work,
        accepted_by=old.accepted_by,
        stage=old.stage,
        setup=setup,
        tree=tree,
        host=old.host if tree else None,
        starts_from=old.starts_from,
        incoming=old.incoming,
        secrets=old.secrets,
        admitted=old.admitted,
        leaves_sandbox=old.leaves_sandbox,
        awaits=old.awaits,
        failed_after=old.failed_after,
        open_children=len(past.open_children),
        cut_off=tuple({*old.cut_off, *old.running}),
        journal=len(past.journal),
    )
