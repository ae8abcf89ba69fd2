"""A turn as the ticket sees it: it is claimed, it writes under its number, and it ends."""

from dataclasses import replace
from typing import assert_never

from orchestrator.lifecycle.commands import (
    Accepted,
    Checked,
    Checkpoint,
    Claim,
    CutShort,
    Ending,
    EndTurn,
    Progress,
    Pushed,
    Reported,
    RequestAction,
    SentBack,
    SetWorktree,
    TurnOutput,
)
from orchestrator.lifecycle.draft import Draft, Stale
from orchestrator.lifecycle.phases import is_runnable
from orchestrator.lifecycle.rules import gate, hosts, limits, relatives, reports, stacks, work
from orchestrator.lifecycle.state import NOTHING_USED, LiveTurn, TicketState
from schemas.inputs import RecoveryNote
from schemas.usage import Usage
from schemas.work import Work


def claim(draft: Draft, command: Claim) -> None:
    """Start the next turn, unless the ticket has used up its allowance."""
    ticket, run = draft.ticket, draft.ticket.run
    if not is_runnable(ticket) or command.executor not in (None, ticket.spec.executor):
        raise Stale
    hosts.assign_host(ticket, command)
    if ticket.spec.repo is None:
        run.setup = command.setup
    else:
        # If its repository has gone from the configuration, the turn will say so. Its files stay where they were.
        run.setup = command.in_repositories.get(ticket.spec.repo) or run.setup or command.setup
    if ticket.only_reads() and command.for_reading:
        run.setup = command.for_reading(ticket.spec)
    if reason := stacks.needs_a_sandbox(ticket):
        draft.raise_signal("blocked", reason, cause="below")
        return
    if ticket.relatives.check:
        # A reviewer's work is its finding, which is neither checked nor merged.
        run.setup = run.setup.model_copy(update={"has_checks": False, "on_accept": "keep"})
    if run.setup.workspace_kind != "worktree":
        ticket.relatives.incoming = ()
    ticket.pending.released = ticket.pending.redeliver = False
    if run.stage == "accept" and ticket.lands() and ticket.changes() and not (run.landing and run.landing.setback):
        # The merge queue lands it, with no turn.
        run.landing = None
        return
    if run.stage == "work" and ticket.relatives.undoes and not ticket.reads_inputs():
        # Such an executor would only do the original job again. What a person has mended by hand is checked instead.
        run.work, run.is_recheck, ticket.counts.inputs_read = run.work or Work(), True, ticket.counts.inputs
        work.begin_checking(draft)
    if run.stage == "check" and ticket.has_unread_message():
        run.stage = "work"
    if run.stage == "work" and not ticket.delivery():
        if limit := limits.reached(ticket, command.limits, "turns"):
            limits.stop_at(draft, limit)
            return
        draft.use(Usage(turns=1))
    ticket.counts.turns += 1
    run.turn = LiveTurn(number=ticket.counts.turns, owner=command.owner)
    purpose = "" if run.stage == "work" else f" ({run.stage})"
    draft.log("started", f"turn {run.turn.number}{purpose}", turn=run.turn.number, stage=run.stage)


def write(draft: Draft, command: SetWorktree | Progress | Checkpoint | RequestAction) -> None:
    """Apply something that a running turn has sent."""
    if not draft.ticket.is_live(command.turn):
        _write_after_cancelling(draft, command)
        return
    if isinstance(command, SetWorktree):
        _set_worktree(draft, command)
        return
    if not isinstance(command, Progress) or command.launched:
        reports.mark_launched(draft)
    _keep_output(draft, command.output)
    if isinstance(command, Checkpoint):
        reports.save_progress(draft, command.read, command.state, command.append)
        gate.settle_running(draft.ticket, command.actions)
    elif isinstance(command, RequestAction):
        if command.snapshot:
            draft.update_worktree(snapshot=command.snapshot)
        draft.change.gate = gate.request(draft, command)


def _write_after_cancelling(draft: Draft, command: SetWorktree | Progress | Checkpoint | RequestAction) -> None:
    """A cancelled turn can change nothing. But what it printed and spent is a fact, and is kept until it has ended."""
    turn = draft.ticket.run.turn
    if (
        turn is None
        or turn.number != command.turn
        or isinstance(command, SetWorktree)
        or command.output == TurnOutput()
    ):
        raise Stale
    _keep_output(draft, command.output)


def _set_worktree(draft: Draft, command: SetWorktree) -> None:
    related = draft.ticket.relatives
    # A person may have given the ticket another base since the turn read it.
    into = draft.ticket.spec.base or command.worktree.into
    draft.ticket.run.worktree = command.worktree.model_copy(update={"into": into})
    related.incoming = tuple(commit for commit in related.incoming if commit not in command.merged)
    if command.conflicts:
        if draft.ticket.run.stage == "check" and draft.ticket.reads_inputs():
            draft.ticket.run.stage = "work"
        files = ", ".join(command.conflicts)
        draft.give(
            RecoveryNote(reason=f"Other tickets' work was merged into yours. Resolve the conflicts in: {files}.")
        )


def _keep_output(draft: Draft, output: TurnOutput) -> None:
    for type, text in output.lines:
        draft.log(type, text, draft.executor)
    if output.usage is not NOTHING_USED:
        draft.use(output.usage)


def end(draft: Draft, command: EndTurn) -> None:
    ticket, turn = draft.ticket, draft.ticket.run.turn
    if turn is None or turn.number != command.turn:
        raise Stale
    ticket.run.turn = None
    if ticket.run.setup and ticket.run.setup.uses_its_folder:
        ticket.run.has_done_without_a_folder = False
    elif not ticket.run.has_run or turn.number == 1:
        ticket.run.has_done_without_a_folder = True
    _keep_output(draft, command.output)
    if command.snapshot:
        _keep_snapshot(draft, command.snapshot)
    draft.change.diff = command.diff
    if command.conflicts_with is not None:
        relatives.set_conflicts(draft, command.conflicts_with)
    ending = _ending_that_counts(ticket, turn, command.ending)
    if not isinstance(ending, CutShort):
        ticket.unattended.crashes = 0
    match ending:
        case CutShort():
            reports.cut_short(draft, ending)
        case Reported():
            reports.reported(draft, ending)
        case Checked():
            work.checked(draft, ending)
        case Accepted():
            work.accepted(draft, ending)
        case Pushed():
            work.pushed(draft, ending)
        case SentBack():
            work.sent_back(draft, ending)
        case _:
            assert_never(ending)


def _ending_that_counts(ticket: TicketState, turn: LiveTurn, ending: Ending) -> Ending:
    """Return the turn's own ending, or the interruption that takes its place."""
    # What `on_accept` has done cannot be taken back, so it counts even in a turn that was being cancelled.
    was_accepted = isinstance(ending, Accepted | Pushed) and ticket.run.stage == "accept" and not ticket.outcome
    has_crashed = isinstance(ending, CutShort) and ending.how == "crashed"
    if turn.cancelled and not was_accepted and not has_crashed:
        return CutShort("interrupted", turn.cancelled)
    if ticket.waits_on_a_connection():
        # The program gave up on its connection and went on, so what it made of that does not count.
        if isinstance(ending, Reported):
            return replace(ending, suspended=True)
        if isinstance(ending, Checked | SentBack):
            return CutShort("interrupted", "a connection waits for a person")
    return ending


def _keep_snapshot(draft: Draft, snapshot: str) -> None:
    draft.update_worktree(snapshot=snapshot)
    # A pause opens its Attention while the turn is still running, so only now are its files known.
    for wait in draft.ticket.pending.waits:
        if wait.attention.on == "pause":
            draft.revise(wait, snapshot=snapshot)
