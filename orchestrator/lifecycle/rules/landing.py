"""A ticket in the merge queue: how it keeps its place, how it leaves, and how its work is undone afterwards."""

from typing import assert_never

from orchestrator.lifecycle import commands
from orchestrator.lifecycle.commands import InTheQueue, Landed, LeavesTheQueue, NotMerged, Undo
from orchestrator.lifecycle.draft import Draft, Stale
from orchestrator.lifecycle.rules import work
from orchestrator.lifecycle.state import Idle, Landing, Pending, Relatives, Run, Setback, TicketState, WorktreeState
from schemas.errors import BideError
from schemas.text.cutting import beginning
from schemas.values import JsonObject
from schemas.work import Work

_TO_UNDO = """\
Take the work of ticket {ticket} out of {target} again, and keep everything that has been done there since. \
Your worktree already has the reverse of that work."""


def keep_its_place(draft: Draft) -> None:
    """After any command, have accepted work wait in the queue, and work that has been taken back leave it."""
    ticket, run, pending = draft.ticket, draft.ticket.run, draft.ticket.pending
    if not (run.landing or run.stage == "accept"):
        return
    changes, is_settling = ticket.changes(), run.landing is not None and run.landing.status == "settling"
    if not ticket.outcome and is_settling:
        return
    if ticket.outcome or run.stage != "accept" or not ticket.lands() or changes is None:
        run.landing = None
        pending.idle = None if ticket.waits_in_the_queue() else pending.idle
    elif not run.turn:
        run.landing = run.landing or Landing(accepted_at=draft.now, approved=changes)
        pending.idle = Idle(cause="target")
        if not ticket.is_free_to_land():
            _update(draft, status="queued", reason="", commits=None)


def refuse_while_it_lands(ticket: TicketState, command: commands.FromAPerson) -> None:
    if ticket.run.landing and ticket.run.landing.status == "landing" and not isinstance(command, commands.Note):
        raise BideError(
            "ticket_ended",
            f"The work of ticket {ticket.id} is being merged into {ticket.base()} right now, so that came too late, "
            "and nothing was done. Once a scheduler has finished that, you can retry the ticket or undo it.",
            remedy="show",
            ticket=ticket.id,
        )


def _update(draft: Draft, **changes: object) -> None:
    run = draft.ticket.run
    assert run.landing is not None
    run.landing = run.landing.model_copy(update=changes)


def hear_from_the_queue(draft: Draft, command: InTheQueue | LeavesTheQueue) -> None:
    ticket = draft.ticket
    if not ticket.is_free_to_land() or ticket.acceptance() != command.acceptance:
        raise Stale
    keep_its_place(draft)
    if isinstance(command, LeavesTheQueue):
        _leave(draft, command)
        return
    if command.status in ("conflicts", "branch_busy", "branch_fails"):
        draft.log("progressed", f"It is accepted, and waits for {command.reason}")
    _update(draft, status=command.status, reason=command.reason, commits=command.commits)


def _leave(draft: Draft, command: LeavesTheQueue) -> None:
    ticket, how = draft.ticket, command.how
    ticket.pending.idle = None
    if command.note:
        draft.log("progressed", command.note)
    for result in command.checks:
        said = "is flaky: it failed, and then passed" if result.is_flaky else "passed" if result.passed else "failed"
        draft.log("checked", f"{result.name} {said} in the merge queue", **result.model_dump())
    match how:
        case Landed():
            _landed(draft, how)
        case NotMerged(cause="base"):
            draft.raise_signal("blocked", how.reason, cause="base")
        case NotMerged():
            ticket.unattended.setbacks += 1
            draft.raise_signal("failed", how.reason, attempt=ticket.unattended.setbacks, cause=how.cause)
        case Setback() | None:
            _update(draft, status="settling", reason="", commits=None, setback=how)
            ticket.pending.released = True
            if how and how.is_the_branchs_own():
                work.offer_again(draft, how.failures)
        case _:
            assert_never(how)


def _landed(draft: Draft, how: Landed) -> None:
    ticket, run, commits = draft.ticket, draft.ticket.run, how.commits
    run.stage, run.accepted_commit, run.landed = "work", commits.after, commits
    ticket.relatives.undone_by, run.landings = None, run.landings + 1
    if how.kept_both:
        draft.log("progressed", f"Kept the lines that both sides had added to {', '.join(how.kept_both)}")
    if how.has_its_worktree_followed:
        draft.update_worktree(base=commits.after, snapshot=commits.after, reviewed=None, conflicts=())
    note = f"merged into {ticket.base()} as {commits.after[:12]}"
    if commits.before == commits.after:
        note = f"{ticket.base()} has its work"
    draft.end("succeeded", run.accepted_by, note, on_accept=run.setup.on_accept if run.setup else "merge")


def require_landed(ticket: TicketState) -> None:
    """Raise BideError unless the ticket has work that can be undone."""
    if other := ticket.relatives.undone_by:
        message = f"Ticket {other} undoes ticket {ticket.id} already. To put the work back, undo that one."
        raise BideError("invalid_input", message, remedy="show", ticket=other)
    if ticket.outcome != "succeeded" or not ticket.lands() or ticket.changes() is None:
        advice = "Stop it, to keep its work out." if not ticket.outcome else "Revert any commits of it by hand."
        message = f"bide has not merged ticket {ticket.id} into a branch, so there is nothing to undo. {advice}"
        raise BideError("invalid_input", message, remedy="show", ticket=ticket.id)


def undo(draft: Draft, command: Undo) -> None:
    """Make a ticket whose work is finished and accepted, so that it joins the queue with no turn."""
    old, changes, by = draft.ticket, command.changes, command.sender.actor
    require_landed(old)
    assert old.run.setup is not None and changes.base is not None
    body = _TO_UNDO.format(ticket=old.id, target=old.base())
    summary = f"This takes the work of ticket {old.id} out again."
    if old.run.landings > 1:
        summary = f"This takes out only the last of the {old.run.landings} changes that ticket {old.id} has landed."
    title = beginning(f"Undo: {old.shown_title()}", 400)
    own: JsonObject = {"title": title, "body": body, "base": old.base(), "data": {}, "after": (), "on": ()}
    worktree = WorktreeState(
        branch=f"bide-{command.number}-undo", into=old.base(), base=changes.base, snapshot=changes.snapshot, refs=""
    )
    ticket = TicketState(
        id=command.number,
        spec=old.spec.model_copy(update=own | dict.fromkeys(["key", "at", "start_from"])),
        created_at=draft.now,
        updated_at=draft.now,
        secrets=old.secrets,
        pending=Pending(admitted=True),
        relatives=Relatives(undoes=old.id),
        run=Run(
            stage="accept",
            setup=old.run.setup.model_copy(update={"workspace": command.workspace(command.number)}),
            host=old.run.host,
            worktree=worktree,
            work=Work(summary=summary, changes=changes),
            accepted_by=by,
        ),
    )
    new = Draft(ticket, draft.now)
    new.log("submitted", title, by, None, undoes=old.id)
    new.change.diff = command.diff
    keep_its_place(new)
    draft.change.children, old.relatives.undone_by = [new.finish()], command.number
    for rule in old.run.accepting_rules:
        draft.change.suspends[rule] = f"{by} undid ticket {old.id}, which it had accepted"
        draft.log("noted", f"The rule {rule} accepts no more work until a person trusts it again.")
    draft.log("noted", f"Ticket {command.number} is to undo it.", by, None, undone_by=command.number)
