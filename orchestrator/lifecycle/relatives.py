"""What tickets do to each other: dependencies, children, and the tree that they share."""

from typing import assert_never

from orchestrator.lifecycle import limits, work
from orchestrator.lifecycle.commands import Between, Dismiss, Hear, Refill, Share, Spawn, Watch
from orchestrator.lifecycle.draft import BIDE, Draft
from orchestrator.lifecycle.phases import phase
from orchestrator.lifecycle.record import Family, Record, Wait
from schemas.errors import BideError
from schemas.inputs import Result


def adopt(draft: Draft, child: Record, command: Spawn) -> None:
    ticket, bounds = draft.ticket, command.limits
    family = ticket.family or Family(root=ticket.id, executor=ticket.spec.executor, used=ticket.used)
    if command.check:
        ticket.reviewers += (child.id,)
    elif ticket.depth >= bounds.depth or family.size >= bounds.children:
        bound = f"depth is {bounds.depth}" if ticket.depth >= bounds.depth else f"children is {bounds.children}"
        raise BideError("too_large", f"No more children can be made here: limits.{bound}. Do without, or raise it.")
    ticket.family = child.family = family.model_copy(update={"size": family.size + (not command.check)})
    ticket.children += 1
    ticket.open_children += 1
    child.parent, child.depth, child.check = ticket.id, ticket.depth + 1, command.check
    child.starts_from, child.secrets = command.snapshot, ticket.secrets
    child.host = ticket.host if command.snapshot or command.check else None
    draft.log("spawned", f"ticket {child.id}: {child.spec.title}", ticket.spec.executor, child=child.id)


def receive(draft: Draft, command: Between) -> None:
    ticket = draft.ticket
    match command:
        case Watch():
            ticket.is_watched = True
            draft.change.watchers = (command.watcher,)
            if ticket.outcome:
                draft.send(command.watcher, Hear(ticket))
        case Hear():
            (_from_a_dependency if command.other.id in ticket.spec.after else _from_a_child)(draft, command.other)
        case Share():
            ticket.family = command.family
        case Refill():
            if ticket.idle and ticket.idle.cause == "limit":
                ticket.idle = None
        case Dismiss():
            if not ticket.outcome:
                draft.end("cancelled", BIDE, command.reason)
        case _:
            assert_never(command)


def _take(draft: Draft, other: Record, result: Result, with_its_work: bool) -> None:
    draft.give(result)
    draft.ticket.secrets += tuple(secret for secret in other.secrets if secret not in draft.ticket.secrets)
    if with_its_work and other.outcome == "succeeded" and other.work and other.work.changes:
        draft.ticket.incoming += (other.work.changes.snapshot,)
        draft.ticket.host = draft.ticket.host or other.host


def _result(other: Record, type: str) -> Result:
    result = other.work.result if other.work and other.outcome == "succeeded" else None
    branch = other.tree.branch if other.tree else None
    return Result.model_validate(
        {"type": type, "ticket": other.id, "phase": phase(other), "result": result, "branch": branch}
    )


def _from_a_child(draft: Draft, child: Record) -> None:
    ticket = draft.ticket
    ticket.open_children += -1 if child.outcome else 1
    if not child.outcome:
        return
    draft.log("heard", f"its child, ticket {child.id}, is {phase(child)}", child=child.id)
    if child.check:
        work.hear_reviewer(draft, child)
        return
    hands_back = bool(child.starts_from and child.setup and child.setup.on_accept == "merge")
    _take(draft, child, _result(child, "child"), hands_back)
    if (idle := ticket.idle) and idle.cause == "waiting":
        is_enough = idle.outcomes <= 1 or not ticket.open_children
        ticket.idle = None if is_enough else idle.model_copy(update={"outcomes": idle.outcomes - 1})


def _from_a_dependency(draft: Draft, other: Record) -> None:
    ticket = draft.ticket
    if other.id not in ticket.awaits:
        return
    draft.log("heard", f"ticket {other.id}, which it waits for, is {phase(other)}")
    if other.outcome == "succeeded":
        ticket.awaits = tuple(number for number in ticket.awaits if number != other.id)
        _take(draft, other, _result(other, "dependency"), with_its_work=True)
    elif other.outcome:
        ticket.failed_after = {**ticket.failed_after, other.id: phase(other)}
    else:
        ticket.failed_after = {number: how for number, how in ticket.failed_after.items() if number != other.id}
        if ticket.signal and ticket.signal.cause == "dependency":
            ticket.signal = None
        for wait in ticket.waits:
            if wait.signal.cause == "dependency":
                draft.close(wait, "withdrawn", BIDE, f"ticket {other.id} is being retried")


def waive(draft: Draft, wait: Wait) -> None:
    """Only the failed dependencies that the card named."""
    ticket, named = draft.ticket, wait.signal.args["tickets"]
    for number in named:
        draft.give(Result(type="dependency", ticket=number, phase=ticket.failed_after[number]))
    ticket.awaits = tuple(number for number in ticket.awaits if number not in named)
    ticket.failed_after = {number: how for number, how in ticket.failed_after.items() if number not in named}


def follow_up(draft: Draft, before: Record, family: Family | None) -> None:
    """After any command: whom the change concerns. `family` is what the command found."""
    ticket = draft.ticket
    if ticket.failed_after and not (ticket.outcome or ticket.signal or ticket.waits):
        named = "; ".join(f"ticket {number} is {how}" for number, how in ticket.failed_after.items())
        text = f"What it waits for did not succeed: {named}. Retry that, or resume this one to go on without it."
        draft.raise_signal("blocked", text, cause="dependency", args={"tickets": list(ticket.failed_after)})
    if ticket.family:
        if ticket.family.asker == ticket.id and not limits.is_asking(ticket):
            draft.share(asker=None)
        if ticket.family is not family and ticket.parent:
            draft.send(ticket.family.root, Share(ticket.family))
        if family and family.asker and not ticket.family.asker and ticket.family is not family:
            draft.send("tree", Refill())
    if ticket.reviewers and (ticket.stage != "check" or ticket.outcome):
        for reviewer in ticket.reviewers:
            draft.send(reviewer, Dismiss("the work that it was to review has been taken back"))
        ticket.reviewers = ()
    if bool(ticket.outcome) != bool(before.outcome):
        if ticket.parent:
            draft.send(ticket.parent, Hear(ticket))
        if ticket.is_watched:
            draft.send("watchers", Hear(ticket))
        if ticket.children and ticket.outcome in ("cancelled", "failed"):
            draft.send("children", Dismiss(f"its parent, ticket {ticket.id}, was stopped"))
