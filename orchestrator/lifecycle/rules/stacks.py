"""A ticket that is built on the work of others, which are *below* it, before that has been accepted.

It starts once each of them has work that is ready for review. It is rebuilt whenever that work changes, and its own
accepted work waits until they have succeeded.
"""

from orchestrator.lifecycle.draft import Draft
from orchestrator.lifecycle.phases import phase
from orchestrator.lifecycle.rules import passwords, work
from orchestrator.lifecycle.state import Below, Idle, Landing, TicketState
from schemas.actors import BIDE


def on_offer(ticket: TicketState) -> str | None:
    """Return the snapshot of its work, if that is up for review or has been accepted."""
    changes, pending = ticket.changes(), ticket.pending
    if changes is None:
        return None
    is_accepted = ticket.run.stage == "accept" or ticket.waits_for_its_pull_request() or ticket.outcome == "succeeded"
    return changes.snapshot if is_accepted or any(wait.attention.work for wait in pending.waits) else None


def hear(draft: Draft, other: TicketState) -> None:
    """Take note of how a ticket below this one stands now."""
    ticket, relatives = draft.ticket, draft.ticket.relatives
    before = relatives.below[other.id]
    if before.has_succeeded:
        return
    if other.outcome in ("failed", "cancelled"):
        draft.log("heard", f"ticket {other.id}, which it is built on, is {phase(other)}")
        relatives.failed_after = {**relatives.failed_after, other.id: phase(other)}
        return
    has_succeeded, commit = other.outcome == "succeeded", on_offer(other)
    if has_succeeded and other.target() and not other.lands():
        # A pull request is pushed only on top of what the remote has, which may be a squashed copy of that work.
        commit = other.run.accepted_commit
    sandboxed = other.run.setup is not None and other.run.setup.sandboxed
    now = Below(commit=commit, sandboxed=sandboxed)
    if has_succeeded:
        success = {"has_succeeded": True, "has_landed": other.lands(), "went_to": other.target() or ""}
        now = now.model_copy(update=success)
    if now != before:
        news = "has succeeded" if has_succeeded else "has changed" if before.commit else "is ready"
        draft.log("heard", f"ticket {other.id}, which it is built on, {news}")
        relatives.below = {**relatives.below, other.id: now}
        ticket.run.host = ticket.run.host or other.run.host
        passwords.remember(ticket, other.secrets)
        if ticket.pending.idle and ticket.pending.idle.cause == "below":
            ticket.pending.idle = None


def build_on_a_dependency(draft: Draft, other: TicketState) -> bool:
    """Put a dependency that has reached the base below a ticket that is built on others, and say whether it did.

    If it were merged into the worktree instead, it would be reviewed as part of the ticket's own change.
    """
    ticket, relatives = draft.ticket, draft.ticket.relatives
    if not (relatives.below and other.changes() and other.target() and other.target() == ticket.base()):
        return False
    relatives.below = {**relatives.below, other.id: Below()}
    hear(draft, other)
    return True


def settle_a_conflict_below(draft: Draft) -> None:
    """Wait for news of the tickets below. If none can come, their work is merged in for the executor to settle."""
    ticket, relatives = draft.ticket, draft.ticket.relatives
    if not all(it.has_succeeded for it in relatives.below.values()):
        ticket.pending.idle = Idle(cause="below")
        return
    landed = {number: it for number, it in relatives.below.items() if it.has_landed}
    staying = landed or dict(list(relatives.below.items())[:1])
    if others := tuple(it.commit for number, it in relatives.below.items() if it.commit and number not in staying):
        relatives.below, relatives.incoming, ticket.run.stage = staying, relatives.incoming + others, "work"


def _lose_those_that_went_elsewhere(ticket: TicketState) -> None:
    """Count a ticket below as stopped if it has succeeded, and yet this one's base lacks its work."""
    relatives = ticket.relatives
    for number, it in relatives.below.items():
        if it.went_to not in (None, ticket.base()) and (it.went_to or ticket.target()):
            relatives.below = {**relatives.below, number: Below(commit=it.commit, sandboxed=it.sandboxed)}
            relatives.failed_after = {**relatives.failed_after, number: "ended/succeeded"}


def keep_up(draft: Draft) -> None:
    """After any command, take finished work back to be rebuilt if what it is built on has changed or stopped."""
    ticket, run = draft.ticket, draft.ticket.run
    if not ticket.spec.on or ticket.outcome or (run.landing and run.landing.status == "landing"):
        return
    _lose_those_that_went_elsewhere(ticket)
    has_lost_one = bool(ticket.relatives.failed_after.keys() & ticket.relatives.below.keys())
    if has_lost_one:
        draft.cancel_turn("the ticket that it is built on has dropped out")
    is_out_of_date = run.worktree is not None and run.worktree.built_on != ticket.foundation()
    if not (has_lost_one or is_out_of_date) or run.turn:
        return
    changes, is_accepted = ticket.changes(), run.stage == "accept" or ticket.waits_for_its_pull_request()
    if changes is None or not (is_accepted or any(signal.on == "ready" for signal in ticket.signals())):
        return
    why = f"the ticket that it is built on has {'dropped out' if has_lost_one else 'changed'}"
    for wait in (wait for wait in ticket.pending.waits if wait.attention.on not in ("pause", "submit")):
        draft.close(wait, "withdrawn", BIDE, why)
    if is_accepted:
        # Its acceptance holds if the rebuilt work turns out to be the same change.
        landing = run.landing or Landing(accepted_at=draft.now, approved=changes)
        run.landing = landing.model_copy(update={"status": "settling", "setback": None, "commits": None, "reason": ""})
    ticket.pending.signal = ticket.pending.idle = None
    work.begin_checking(draft)


def needs_a_sandbox(ticket: TicketState) -> str | None:
    """Say why it may not run as it is set up, if that is so."""
    unaccepted = [number for number, it in ticket.relatives.below.items() if it.sandboxed and not it.has_succeeded]
    if not unaccepted or (ticket.run.setup and ticket.run.setup.sandboxed):
        return None
    return (
        f"It is built on ticket {unaccepted[0]}, whose work was done in a sandbox, and {ticket.spec.executor} "
        "has none. Retry it on an executor that has one, or resume it once that ticket has succeeded."
    )
