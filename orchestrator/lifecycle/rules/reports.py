"""What follows from the way an executor's turn ended: with a report, or cut short without one."""

from typing import Any

from orchestrator.lifecycle.commands import CutShort, Reported
from orchestrator.lifecycle.draft import Draft
from orchestrator.lifecycle.rules import gate, limits, plans, stacks, work
from orchestrator.lifecycle.state import Idle, TicketState
from schemas.actors import BIDE
from schemas.inputs import RecoveryNote
from schemas.reports import Ask, Blocked, Failed, Planned, Ready, Report, Waiting
from schemas.usage import Hold
from schemas.values import JsonObject, copied

CRASHES = 3
"""A ticket fails once the scheduler has died in this many of its turns in a row, since it may be the cause."""


def mark_launched(draft: Draft) -> None:
    """Record that the executor is running, which ends any trouble with starting it."""
    ticket = draft.ticket
    ticket.run.has_run, ticket.run.is_handed_over = True, False
    ticket.unattended.failed_launches = 0
    if wait := ticket.delivery():
        draft.close(wait, "withdrawn", BIDE, "the executor has started")


def save_progress(draft: Draft, read: int, state: JsonObject | None, append: tuple[Any, ...]) -> None:
    """Store what a checkpoint or a report brings. The first `read` inputs will not be given again."""
    ticket = draft.ticket
    ticket.counts.inputs_read = read
    if state is not None:
        ticket.state = copied(state)
    ticket.counts.journal += len(append)
    draft.change.journal = append


def reported(draft: Draft, ending: Reported) -> None:
    ticket, report = draft.ticket, ending.report
    mark_launched(draft)
    gate.settle_running(ticket, "finished")
    if report is None:
        return
    save_progress(draft, ending.read, report.state, report.append)
    draft.log("reported", _headline(report), draft.executor, report=report.type)
    # While one of its actions waits, an executor may add a question. Any other report would be premature.
    if ticket.pending.signal or (ending.suspended and not isinstance(report, Ask)):
        return
    if not isinstance(report, Failed) and not ending.suspended:
        ticket.gate.grants = ()
    if not isinstance(report, Blocked | Failed):
        ticket.unattended.setbacks = 0
    match report:
        case Ask():
            draft.raise_signal("question", report.prompt, form=report.form, until=report.until)
        case Failed(retry_at=until) if until and until > draft.now:
            draft.change.hold = Hold(cause="quota", executor=ticket.spec.executor, reason=report.error, until=until)
        case Ready() | Planned() | Blocked() | Failed() if ticket.has_unread_message():
            draft.log("woken", "a person's message is unread, so it gets another turn")
        case Blocked() | Failed():
            _raise_setback(draft, report)
        case _ if ending.over_limit:
            limits.stop_at(draft, ending.over_limit)
        case Ready() | Planned() if ending.proposal:
            plans.offer(draft, ending.proposal)
        case Ready() if ticket.spec.mode == "ask":
            work.answered(draft, report, ending)
        case Ready() if ticket.relatives.incoming and ticket.run.worktree:
            draft.log("woken", "a child's work has yet to be merged into its own, so it gets another turn")
        case Ready():
            work.ready(draft, report, ending)
        case Waiting():
            _go_idle(ticket, report)


def _go_idle(ticket: TicketState, report: Waiting) -> None:
    """Make the ticket idle, unless what it says that it waits for has already arrived."""
    counts = ticket.counts
    unread = counts.inputs - counts.inputs_read
    if not report.outcomes and not unread:
        ticket.pending.idle = Idle(until=report.until)
    elif unread < report.outcomes and ticket.relatives.open_children and counts.last_urgent <= counts.inputs_read:
        ticket.pending.idle = Idle(until=report.until, outcomes=report.outcomes - unread)


def _headline(report: Report) -> str:
    match report:
        case Ready(summary=text) | Blocked(reason=text) | Failed(error=text) if text:
            return f"{report.type}: {text}"
        case Waiting(until=until) if until:
            return f"waiting until {until.isoformat(timespec='seconds')}"
        case _:
            return report.type


def cut_short(draft: Draft, ending: CutShort) -> None:
    ticket, run, pending = draft.ticket, draft.ticket.run, draft.ticket.pending
    # The card for a connection says that what was running may run again, so nobody is asked about that twice.
    was_shown = ticket.waits_on_a_connection() or any(grant.action.during for grant in ticket.gate.grants)
    gate.settle_running(ticket, "finished" if was_shown else "cut_off")
    draft.log("interrupted", ending.reason, how=ending.how)
    if ending.how in ("broke", "over_limit", "over_sandbox_limit", "filled_the_disk", "no_account"):
        mark_launched(draft)
    pending.redeliver = ticket.delivery() is not None
    if ticket.outcome or pending.signal or any(wait.attention.kind != "delivery" for wait in pending.waits):
        return
    ran_on_accept = run.stage == "accept" and run.setup is not None and run.setup.on_accept == "command"
    has_unread_inputs = run.stage == "work" and run.has_run and ticket.counts.inputs > ticket.counts.inputs_read
    match ending.how:
        case "crashed" | "interrupted" if ran_on_accept:
            text = f"on_accept was cut off ({ending.reason}), and may have taken effect. Resume to run it again."
            draft.raise_signal("failed", text, cause="cut_off")
        case "not_launched" if has_unread_inputs:
            pending.redeliver = False
            ticket.unattended.failed_launches += 1
            draft.raise_signal("delivery", ending.reason, attempt=ticket.unattended.failed_launches)
        case "no_account":
            cannot_be_used(draft, ending)
        case "no_foundation":
            stacks.settle_a_conflict_below(draft)
        case "no_base":
            draft.raise_signal("blocked", ending.reason, cause="base")
        case "not_launched" | "broke":
            _raise_setback(draft, Failed(error=ending.reason))
        case "over_limit":
            limits.stop_at(draft, ending)
        case "over_sandbox_limit" | "filled_the_disk":
            draft.raise_signal("limit", ending.reason)
            if run.stage == "work":
                draft.give(RecoveryNote(reason=f"The last turn was stopped. {ending.reason.partition('. ')[0]}."))
        case "crashed" if ticket.unattended.crashes + 1 >= CRASHES:
            ticket.unattended.crashes = 0
            mark_launched(draft)
            _raise_setback(draft, Failed(error=f"The scheduler died during {CRASHES} turns of this ticket in a row."))
        case "crashed" | "interrupted":
            if ending.how == "crashed":
                ticket.unattended.crashes += 1
            if run.stage == "work":
                draft.give(RecoveryNote(reason=f"The last turn was cut short: {ending.reason}."))


def _raise_setback(draft: Draft, report: Blocked | Failed) -> None:
    draft.ticket.unattended.setbacks += 1
    attempt = draft.ticket.unattended.setbacks
    if isinstance(report, Blocked):
        draft.raise_signal("blocked", report.reason, attempt=attempt)
    else:
        transient = report.transient or report.retry_at is not None
        draft.raise_signal("failed", report.error, attempt=attempt, transient=transient)


def cannot_be_used(draft: Draft, ending: CutShort) -> None:
    """If another ticket is already asking, this one only goes back to the queue, where the hold keeps it."""
    ticket = draft.ticket
    if ending.shared:
        return
    reason = ending.reason.partition("\n")[0]
    ticket.pending.holds_its_executor = ticket.spec.executor
    draft.change.hold = Hold(cause="account", executor=ticket.spec.executor, reason=reason, ticket=ticket.id)
    text = f"{ending.reason}\nThe other tickets of {ticket.spec.executor} wait until this one is resumed."
    draft.raise_signal("failed", text, cause="account")


def lift_once_answered(draft: Draft) -> None:
    """However the card went away, the executor is tried again. If it still fails, the next ticket asks."""
    pending = draft.ticket.pending
    if pending.holds_its_executor and not any(signal.cause == "account" for signal in draft.ticket.signals()):
        draft.change.lifts_hold, pending.holds_its_executor = pending.holds_its_executor, None
