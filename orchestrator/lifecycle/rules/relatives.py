"""What tickets do to each other as dependencies, as parents and children, and as members of one tree."""

from collections.abc import Collection
from typing import Literal, assert_never

from orchestrator.lifecycle.commands import (
    AddWatcher,
    AllowanceGranted,
    Cancel,
    ConflictsWith,
    FromAnotherTicket,
    RemoveWatcher,
    TicketEnded,
    TicketRetried,
    UndoneBy,
    UpdateFamily,
    WorkOffered,
)
from orchestrator.lifecycle.draft import Change, Draft
from orchestrator.lifecycle.phases import phase
from orchestrator.lifecycle.rules import limits, passwords, stacks, work
from orchestrator.lifecycle.state import Family, TicketState, Wait
from schemas.actors import BIDE
from schemas.errors import BideError
from schemas.inputs import Result
from schemas.usage import Limits
from schemas.work import Evidence


def adopt(draft: Draft, made: Change, snapshot: str | None = None, check: str | None = None) -> None:
    """Link a ticket that has just been made to its parent, which is the draft. With `check`, it is a reviewer."""
    parent, own, child = draft.ticket, draft.ticket.relatives, made.ticket
    draft.change.children.append(made)
    family = own.family or Family(root=parent.id, executor=parent.spec.executor, used=parent.unattended.used)
    if check:
        own.reviewers += (child.id,)
    else:
        family = family.model_copy(update={"size": family.size + 1})
    own.family = child.relatives.family = family
    own.children += 1
    own.open_children += 1
    child.relatives.parent, child.relatives.depth = parent.id, own.depth + 1
    child.relatives.check, child.relatives.starts_from = check, snapshot
    # It must run beside its parent if it starts from the parent's commit, or reviews the parent's files.
    child.run.host = parent.run.host if snapshot or check else None
    draft.log("spawned", f"ticket {child.id}: {child.spec.title}", draft.executor, child=child.id)


def require_room_for_children(ticket: TicketState, limits: Limits, count: int) -> None:
    family = ticket.relatives.family
    if count and ticket.relatives.depth >= limits.depth:
        limit = f"limits.depth is {limits.depth}"
    elif count and (family.size if family else 0) + count > limits.children:
        limit = f"limits.children is {limits.children}"
    else:
        return
    raise BideError("too_large", f"No more children can be made here: {limit}. Do without, or raise it.")


def receive(draft: Draft, command: FromAnotherTicket) -> None:
    ticket = draft.ticket
    match command:
        case AddWatcher():
            ticket.relatives.is_watched = True
            draft.change.watchers = (command.watcher,)
            if ticket.outcome:
                draft.send(command.watcher, TicketEnded(ticket))
            elif stacks.on_offer(ticket):
                draft.send(command.watcher, WorkOffered(ticket))
        case RemoveWatcher():
            draft.change.former_watchers = (command.watcher,)
        case WorkOffered() | TicketEnded() if command.other.id in ticket.relatives.below:
            stacks.hear(draft, command.other)
        case WorkOffered():
            pass
        case TicketEnded() if command.other.id in ticket.spec.after:
            _dependency_ended(draft, command.other)
        case TicketRetried() if command.other.id in (*ticket.spec.after, *ticket.spec.on):
            _dependency_retried(draft, command.other)
        case TicketEnded() if command.other.id in ticket.spec.on:
            pass
        case TicketEnded():
            _child_ended(draft, command.other)
        case TicketRetried():
            ticket.relatives.failed_parts = tuple(it for it in ticket.relatives.failed_parts if it != command.other.id)
            ticket.relatives.open_children += 1
        case UpdateFamily():
            ticket.relatives.family = command.family
        case AllowanceGranted():
            if ticket.pending.idle and ticket.pending.idle.cause == "limit":
                ticket.pending.idle = None
        case Cancel():
            if not ticket.outcome:
                draft.end("cancelled", BIDE, command.reason)
        case ConflictsWith():
            others = set(ticket.relatives.conflicts_with) - {command.other}
            _store_conflicts(draft, others | {command.other} if command.does and not ticket.outcome else others)
        case UndoneBy():
            if ticket.relatives.undone_by in (None, command.other):
                ticket.relatives.undone_by = None if command.is_given_up else command.other
        case _:
            assert_never(command)


def set_conflicts(draft: Draft, others: Collection[int]) -> None:
    """Record which tickets its work conflicts with, on each of those too."""
    # Only one attempt is ever kept, and work that is built on another's is rebuilt when that changes.
    others = set(others).difference(draft.ticket.relatives.attempts, draft.ticket.spec.on)
    for other in sorted(set(others) ^ set(draft.ticket.relatives.conflicts_with)):
        draft.send(other, ConflictsWith(draft.ticket.id, does=other in others))
    _store_conflicts(draft, others)


def _store_conflicts(draft: Draft, others: Collection[int]) -> None:
    draft.ticket.relatives.conflicts_with = tuple(sorted(others))
    for wait in draft.ticket.pending.waits:
        if wait.attention.work and wait.attention.work.changes:
            draft.revise(wait, evidence=Evidence.of(wait.attention.work, draft.ticket.relatives.conflicts_with))


def _give_result(draft: Draft, other: TicketState, type: Literal["child", "dependency"], with_its_work: bool) -> None:
    """Tell the executor how another ticket ended. `with_its_work` also has that one's commit merged in."""
    ticket = draft.ticket
    accepted = other.run.work if other.outcome == "succeeded" else None
    branch = other.run.worktree.branch if other.run.worktree else None
    result = accepted.result if accepted else None
    draft.give(Result(type=type, ticket=other.id, phase=phase(other), result=result, branch=branch))
    passwords.remember(ticket, passwords.in_the_result(other))
    if with_its_work and accepted and accepted.changes:
        # Its files may have any of its passwords in them.
        passwords.remember(ticket, other.secrets)
        ticket.relatives.incoming += (other.run.accepted_commit or accepted.changes.snapshot,)
        ticket.run.host = ticket.run.host or other.run.host


def _child_ended(draft: Draft, child: TicketState) -> None:
    ticket = draft.ticket
    ticket.relatives.open_children -= 1
    draft.log("heard", f"its child, ticket {child.id}, is {phase(child)}", child=child.id)
    if child.relatives.check:
        passwords.remember(ticket, passwords.in_the_result(child))
        work.reviewer_ended(draft, child)
        return
    _give_result(draft, child, "child", child.hands_work_back())
    if ticket.spec.mode == "plan" and child.outcome != "succeeded":
        ticket.relatives.failed_parts += (child.id,)
    idle = ticket.pending.idle
    if idle and idle.cause == "waiting":
        is_enough = idle.outcomes <= 1 or not ticket.relatives.open_children
        ticket.pending.idle = None if is_enough else idle.model_copy(update={"outcomes": idle.outcomes - 1})


def _dependency_ended(draft: Draft, other: TicketState) -> None:
    relatives = draft.ticket.relatives
    if other.id not in relatives.awaits:
        return
    draft.log("heard", f"ticket {other.id}, which it waits for, is {phase(other)}")
    if other.outcome == "succeeded":
        relatives.awaits = tuple(number for number in relatives.awaits if number != other.id)
        is_to_be_merged = other.spec.repo == draft.ticket.spec.repo and not stacks.build_on_a_dependency(draft, other)
        _give_result(draft, other, "dependency", with_its_work=is_to_be_merged)
    else:
        relatives.failed_after = {**relatives.failed_after, other.id: phase(other)}


def _dependency_retried(draft: Draft, other: TicketState) -> None:
    """Go back to waiting for it, and stop asking a person about its failure."""
    relatives = draft.ticket.relatives
    if other.id in relatives.awaits or other.id in relatives.failed_after:
        draft.log("heard", f"ticket {other.id}, which it waits for, is {phase(other)}")
        _forget_its_failure(draft, other.id, f"ticket {other.id} is being retried")


def _forget_its_failure(draft: Draft, other: int, why: str) -> None:
    relatives, pending = draft.ticket.relatives, draft.ticket.pending
    relatives.failed_after = {number: how for number, how in relatives.failed_after.items() if number != other}
    if pending.signal and pending.signal.cause == "dependency":
        pending.signal = None
    for wait in pending.waits:
        if wait.signal.cause == "dependency":
            draft.close(wait, "withdrawn", BIDE, why)


def change_dependencies(draft: Draft, before: Collection[int]) -> None:
    """Bring what it waits for in line with its `after`, which has just been edited."""
    ticket, relatives = draft.ticket, draft.ticket.relatives
    for number in sorted(set(before) - set(ticket.spec.after)):
        draft.send(number, RemoveWatcher(ticket.id))
        relatives.awaits = tuple(other for other in relatives.awaits if other != number)
        if number in relatives.failed_after:
            _forget_its_failure(draft, number, f"it no longer waits for ticket {number}")
    for number in sorted(set(ticket.spec.after) - set(before)):
        draft.send(number, AddWatcher(ticket.id))
        relatives.awaits += (number,)


def go_on_without_dependencies(draft: Draft, wait: Wait) -> None:
    """Stop waiting for the failed dependencies that this card named. One that has failed since gets its own card."""
    relatives, named = draft.ticket.relatives, wait.signal.args["tickets"]
    counts, last_urgent = draft.ticket.counts, draft.ticket.counts.last_urgent
    for number in named:
        draft.give(Result(type="dependency", ticket=number, phase=relatives.failed_after[number]))
    if draft.ticket.run.stage == "check":
        # Finished work is only rebuilt, so the executor reads this only if something else gives it a turn.
        counts.last_urgent = last_urgent
    relatives.awaits = tuple(number for number in relatives.awaits if number not in named)
    relatives.below = {number: it for number, it in relatives.below.items() if number not in named}
    relatives.failed_after = {number: how for number, how in relatives.failed_after.items() if number not in named}


def pass_on(draft: Draft, before: TicketState, family_before: Family | None) -> None:
    """Pass the effects of any command on to the other tickets that they concern."""
    _report_failed_dependencies(draft)
    _share_with_the_tree(draft, family_before)
    _cancel_needless_reviewers(draft)
    if bool(draft.ticket.outcome) != bool(before.outcome):
        _announce_end_or_retry(draft)
    elif before.relatives.is_watched and stacks.on_offer(draft.ticket) not in (None, stacks.on_offer(before)):
        draft.send("watchers", WorkOffered(draft.ticket))


def _report_failed_dependencies(draft: Draft) -> None:
    ticket, failed = draft.ticket, draft.ticket.relatives.failed_after
    if failed and not (ticket.outcome or ticket.pending.signal or ticket.pending.waits):
        elsewhere = f"has ended, but was not merged into {ticket.base()}"
        named = "; ".join(
            f"ticket {number} {elsewhere if how == 'ended/succeeded' else f'is {how}'}"
            for number, how in failed.items()
        )
        text = f"What it waits for did not succeed: {named}. Retry that, or resume this one to go on without it."
        draft.raise_signal("blocked", text, cause="dependency", args={"tickets": list(failed)})


def _share_with_the_tree(draft: Draft, before: Family | None) -> None:
    ticket, relatives = draft.ticket, draft.ticket.relatives
    if relatives.family and relatives.family.asker == ticket.id and not limits.is_asking_for_more(ticket):
        draft.update_family(asker=None)
    family = relatives.family
    if family is None or family is before:
        return
    if relatives.parent:
        draft.send(family.root, UpdateFamily(family))
    if before and before.asker and not family.asker:
        draft.send("tree", AllowanceGranted())


def _cancel_needless_reviewers(draft: Draft) -> None:
    ticket = draft.ticket
    if ticket.run.stage != "check" or ticket.outcome:
        for reviewer in ticket.relatives.reviewers:
            draft.send(reviewer, Cancel("the work that it was to review has been taken back"))
        ticket.relatives.reviewers = ()


def _announce_end_or_retry(draft: Draft) -> None:
    ticket, relatives = draft.ticket, draft.ticket.relatives
    news = TicketEnded(ticket) if ticket.outcome else TicketRetried(ticket)
    if relatives.parent:
        draft.send(relatives.parent, news)
    if relatives.undoes:
        draft.send(relatives.undoes, UndoneBy(ticket.id, is_given_up=ticket.outcome in ("cancelled", "failed")))
    set_conflicts(draft, ())
    if relatives.is_watched:
        draft.send("watchers", news)
    if relatives.children and ticket.outcome in ("cancelled", "failed"):
        draft.send("children", Cancel(f"its parent, ticket {ticket.id}, was stopped"))
