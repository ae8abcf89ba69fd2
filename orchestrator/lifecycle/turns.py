"""A turn as the ticket sees it: claimed, writing under its number, and ended."""

from dataclasses import replace
from typing import Any, assert_never

from orchestrator.lifecycle import gate, hosts, limits, work
from orchestrator.lifecycle.commands import (
    Accepted,
    Checked,
    Checkpoint,
    Claim,
    CutShort,
    EndTurn,
    Output,
    Place,
    Progress,
    Reported,
    Request,
    SentBack,
)
from orchestrator.lifecycle.draft import BIDE, Draft, Stale
from orchestrator.lifecycle.masking import mask
from orchestrator.lifecycle.phases import is_runnable
from orchestrator.lifecycle.record import NOTHING_USED, Idle, LiveTurn, Record
from schemas.inputs import Recovery
from schemas.reports import Ask, Blocked, Failed, Ready, Report, Waiting
from schemas.usage import Hold, Usage
from schemas.values import JsonObject
from schemas.work import Diff, Work

CRASHES = 3


def claim(draft: Draft, command: Claim) -> None:
    ticket = draft.ticket
    if not is_runnable(ticket):
        raise Stale
    hosts.settle(ticket, command)
    ticket.setup = command.setup
    if ticket.check:  # A reviewer's work is its finding: nothing checks or merges that.
        ticket.setup = command.setup.model_copy(update={"has_checks": False, "on_accept": "keep"})
    if command.setup.workspace_kind != "worktree":
        ticket.incoming = ()
    ticket.released = ticket.redeliver = False
    if ticket.last_message > ticket.inputs_read and ticket.stage == "check":
        ticket.stage = "work"
    if ticket.stage == "work" and not ticket.delivery():
        if limit := limits.reached(ticket, command.limits, "turns"):
            limits.stop_at(draft, limit)
            return
        draft.use(Usage(turns=1))
    ticket.turns += 1
    ticket.turn = LiveTurn(number=ticket.turns, owner=command.owner)
    purpose = "" if ticket.stage == "work" else f" ({ticket.stage})"
    draft.log("started", f"turn {ticket.turns}{purpose}", turn=ticket.turns, stage=ticket.stage)


def _place(draft: Draft, command: Place) -> None:
    ticket = draft.ticket
    ticket.tree = command.tree
    ticket.incoming = tuple(commit for commit in ticket.incoming if commit not in command.merged)
    if command.conflicts:
        files = ", ".join(command.conflicts)
        draft.give(Recovery(reason=f"Other tickets' work was merged into yours. Resolve the conflicts in: {files}."))


def write(draft: Draft, command: Place | Progress | Checkpoint | Request) -> None:
    if not draft.ticket.is_live(command.turn):
        raise Stale
    if isinstance(command, Place):
        _place(draft, command)
        return
    if not isinstance(command, Progress) or command.launched:
        _launched(draft)
    _keep(draft, command.output)
    if isinstance(command, Checkpoint):
        _save(draft, command.read, command.state, command.append)
        gate.settle(draft.ticket, command.actions)
    elif isinstance(command, Request):
        if command.snapshot:
            draft.set_tree(snapshot=command.snapshot)
        draft.change.gate = gate.request(draft, command)


def _launched(draft: Draft) -> None:
    ticket = draft.ticket
    ticket.has_run = True
    ticket.failed_launches = 0
    if wait := ticket.delivery():
        draft.close(wait, "withdrawn", BIDE, "the executor has started")


def _keep(draft: Draft, output: Output) -> None:
    for type, text in output.lines:
        draft.log(type, text, draft.ticket.spec.executor)
    if output.usage is not NOTHING_USED:
        draft.use(output.usage)


def _save(draft: Draft, read: int, state: JsonObject | None, append: tuple[Any, ...]) -> None:
    draft.ticket.inputs_read = read
    if state is not None:
        draft.ticket.state = state
    draft.ticket.journal += len(append)
    draft.change.journal = append


def end(draft: Draft, command: EndTurn) -> None:
    ticket, ending = draft.ticket, command.ending
    turn = ticket.turn
    if turn is None or turn.number != command.turn:
        raise Stale
    ticket.turn = None
    _keep(draft, command.output)
    if command.snapshot:
        _keep_snapshot(draft, command.snapshot)
    _keep_diff(draft, command.diff)
    # What `on_accept` has done cannot be taken back, so it counts even in a turn that was being cancelled.
    stands = isinstance(ending, Accepted) and ticket.stage == "accept" and not ticket.outcome
    if turn.cancelled and not stands and not (isinstance(ending, CutShort) and ending.how == "crashed"):
        ending = CutShort("interrupted", turn.cancelled)
    if ticket.waits_on_a_connection():
        # The program gave up on its connection and went on, so what it made of that does not count.
        if isinstance(ending, Reported):
            ending = replace(ending, suspended=True)
        elif isinstance(ending, Checked | SentBack):
            ending = CutShort("interrupted", "a connection waits for a person")
    if not isinstance(ending, CutShort):
        ticket.crashes = 0
    match ending:
        case CutShort():
            _cut_short(draft, ending)
        case Reported():
            _reported(draft, ending)
        case Checked():
            work.checked(draft, ending)
        case Accepted():
            work.accepted(draft, ending)
        case SentBack():
            work.sent_back(draft, ending)
        case _:
            assert_never(ending)


def _keep_snapshot(draft: Draft, snapshot: str) -> None:
    draft.set_tree(snapshot=snapshot)
    for wait in draft.ticket.waits:
        if wait.attention.on == "pause":
            draft.revise(wait, snapshot=snapshot)


def _keep_diff(draft: Draft, diff: Diff | None) -> None:
    if diff:
        draft.change.diff = Diff(**mask(diff.model_dump(), draft.ticket.secrets))


def _cut_short(draft: Draft, ending: CutShort) -> None:
    ticket, reason = draft.ticket, ending.reason
    # The card for a connection says that what was running may run again, so nobody is asked about that twice.
    was_shown = ticket.waits_on_a_connection() or any(grant.action.during for grant in ticket.grants)
    gate.settle(ticket, "finished" if was_shown else "cut_off")
    draft.log("interrupted", reason, how=ending.how)
    if ending.how in ("broke", "over_limit"):
        _launched(draft)
    ticket.redeliver = ticket.delivery() is not None
    if ticket.outcome or ticket.signal or any(wait.attention.kind != "delivery" for wait in ticket.waits):
        return
    match ending.how:
        case "crashed" | "interrupted" if (
            ticket.stage == "accept" and ticket.setup and ticket.setup.on_accept == "command"
        ):
            cause = f"on_accept was cut off ({reason}), and may have taken effect. Resume to run it again."
            draft.raise_signal("failed", cause, cause="cut_off")
        case "not_launched" if ticket.stage == "work" and ticket.has_run and ticket.inputs > ticket.inputs_read:
            ticket.redeliver = False
            ticket.failed_launches += 1
            draft.raise_signal("delivery", reason, attempt=ticket.failed_launches)
        case "not_launched" | "broke":
            _setback(draft, Failed(error=reason))
        case "over_limit":
            limits.stop_at(draft, ending)
        case "crashed" if ticket.crashes + 1 >= CRASHES:
            ticket.crashes = 0
            _launched(draft)
            _setback(draft, Failed(error=f"The scheduler died during {CRASHES} turns of this ticket in a row."))
        case "crashed" | "interrupted":
            ticket.crashes += ending.how == "crashed"
            if ticket.stage == "work":
                draft.give(Recovery(reason=f"The last turn was cut short: {reason}."))


def _reported(draft: Draft, ending: Reported) -> None:
    ticket, report = draft.ticket, ending.report
    _launched(draft)
    gate.settle(ticket, "finished")
    if report is None:
        return
    _save(draft, ending.read, report.state, report.append)
    draft.log("reported", _headline(report), ticket.spec.executor, report=report.type)
    if ticket.signal or (ending.suspended and not isinstance(report, Ask)):
        return
    if not isinstance(report, Failed) and not ending.suspended:
        ticket.grants = ()
    if not isinstance(report, Blocked | Failed):
        ticket.setbacks = 0
    match report:
        case Ask():
            draft.raise_signal("question", report.prompt, form=report.form)
        case Failed(retry_at=until) if until and until > draft.now:
            draft.change.hold = Hold(cause="quota", executor=ticket.spec.executor, reason=report.error, until=until)
        case Ready() | Blocked() | Failed() if ticket.last_message > ticket.inputs_read:
            draft.log("woken", "a person's message is unread, so it gets another turn")
        case Blocked() | Failed():
            _setback(draft, report)
        case _ if ending.over_limit:
            limits.stop_at(draft, ending.over_limit)
        case Ready() if ticket.incoming and ticket.tree:
            draft.log("woken", "a child's work has yet to be merged into its own, so it gets another turn")
        case Ready():
            changes, diff = ending.changes or (None, None)
            _keep_diff(draft, diff)
            work.ready(draft, Work(summary=report.summary, result=report.result, changes=changes))
        case Waiting():
            _wait(ticket, report)


def _wait(ticket: Record, report: Waiting) -> None:
    unread = ticket.inputs - ticket.inputs_read
    if not report.outcomes and not unread:
        ticket.idle = Idle(until=report.until)
    elif unread < report.outcomes and ticket.open_children and ticket.last_urgent <= ticket.inputs_read:
        ticket.idle = Idle(until=report.until, outcomes=report.outcomes - unread)


def _headline(report: Report) -> str:
    match report:
        case Ready(summary=text) | Blocked(reason=text) | Failed(error=text) if text:
            return f"{report.type}: {text}"
        case Waiting(until=until) if until:
            return f"waiting until {until.isoformat(timespec='seconds')}"
        case _:
            return report.type


def _setback(draft: Draft, report: Blocked | Failed) -> None:
    draft.ticket.setbacks += 1
    attempt = draft.ticket.setbacks
    if isinstance(report, Blocked):
        draft.raise_signal("blocked", report.reason, attempt=attempt)
    else:
        transient = report.transient or report.retry_at is not None
        draft.raise_signal("failed", report.error, attempt=attempt, transient=transient)
