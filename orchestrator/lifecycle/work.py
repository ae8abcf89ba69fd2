"""The way of finished work: it is checked, offered for a verdict, and once accepted, handed to `on_accept`."""

import json

from orchestrator.lifecycle.commands import Accepted, Checked, SentBack
from orchestrator.lifecycle.draft import Draft
from orchestrator.lifecycle.masking import mask_fields
from orchestrator.lifecycle.state import Idle, TicketState
from schemas.actors import Actor
from schemas.inputs import Refusal
from schemas.work import SEND_BACKS, CheckResult, Diff, Work


def keep_diff(draft: Draft, diff: Diff | None) -> None:
    if diff:
        draft.change.diff = Diff(**mask_fields(diff.model_dump(), draft.ticket.secrets))


def ready(draft: Draft, work: Work) -> None:
    run = draft.ticket.run
    run.work, draft.ticket.relatives.findings = work, ()
    run.offers += 1
    if run.setup and run.setup.has_checks:
        run.stage = "check"
    else:
        checked(draft, Checked(()))


def checked(draft: Draft, ending: Checked) -> None:
    """Offer the work with the results of its checks. If reviewers are still at work, wait for them first."""
    ticket, run, relatives = draft.ticket, draft.ticket.run, draft.ticket.relatives
    assert run.work is not None
    if relatives.reviewers:
        run.work = run.work.model_copy(update={"checks": ending.results})
        ticket.pending.idle = Idle(cause="reviews")
        return
    if relatives.check:
        draft.raise_signal("ready", run.work.summary, cause="check")
        return
    changes, results = run.work.changes, ending.results + relatives.findings
    if changes and changes.conflicts:
        output = f"Conflict markers are left in: {', '.join(changes.conflicts)}"
        results += (CheckResult(name="conflicts", passed=False, output=output),)
    run.stage = "work"
    for result in results:
        draft.log("checked", f"{result.name} {'passed' if result.passed else 'failed'}", **result.model_dump())
    if results:
        run.work = run.work.model_copy(update={"checks": results})
    if ticket.has_unread_message():
        return
    if not all(result.passed for result in results):
        ticket.unattended.failed_checks += 1
    facts = {"paths": changes.paths, "lines": changes.lines} if changes else {}
    attempt = max(ticket.unattended.failed_checks, 1)
    draft.raise_signal("ready", run.work.summary, checks=results, attempt=attempt, **facts)


def reviewer_ended(draft: Draft, reviewer: TicketState) -> None:
    ticket, relatives = draft.ticket, draft.ticket.relatives
    if reviewer.id not in relatives.reviewers:
        return
    relatives.reviewers = tuple(number for number in relatives.reviewers if number != reviewer.id)
    relatives.findings += (_finding_of(reviewer),)
    idle = ticket.pending.idle
    if not relatives.reviewers and ticket.run.work and idle and idle.cause == "reviews":
        ticket.pending.idle = None
        checked(draft, Checked(ticket.run.work.checks))


def _finding_of(reviewer: TicketState) -> CheckResult:
    """Read a reviewer's result as a check's. Only `{"passed": true}` is a pass."""
    name = reviewer.relatives.check
    assert name is not None
    result = reviewer.run.work.result if reviewer.run.work and reviewer.outcome == "succeeded" else None
    if not isinstance(result, dict) or not isinstance(result.get("passed"), bool):
        returned = "nothing" if result is None else f"{json.dumps(result, ensure_ascii=False):.2000}"
        output = f'The reviewer (ticket {reviewer.id}) returned {returned}, not {{"passed": ..., "findings": [...]}}.'
        return CheckResult(name=name, passed=False, output=output)
    findings = result.get("findings") or []
    if not isinstance(findings, list):
        findings = [findings]
    lines = [f"- {item if isinstance(item, str) else json.dumps(item)}" for item in findings]
    return CheckResult(name=name, passed=result["passed"], output="\n".join(lines)[:8000])


def accept(draft: Draft, by: Actor) -> None:
    """End the ticket as succeeded, or queue the turn that carries out `on_accept` if there is anything to do."""
    run = draft.ticket.run
    if run.setup and not draft.ticket.relatives.check and (run.setup.on_accept != "keep" or run.worktree):
        run.stage, run.accepted_by = "accept", by
    else:
        draft.end("succeeded", by)


def accepted(draft: Draft, ending: Accepted) -> None:
    run = draft.ticket.run
    run.stage = "work"
    draft.end("succeeded", run.accepted_by, ending.note, on_accept=run.setup.on_accept if run.setup else "keep")


def sent_back(draft: Draft, ending: SentBack) -> None:
    """Return work that cannot be merged to its executor, or to a person if the executor cannot put it right."""
    ticket = draft.ticket
    ticket.run.stage = "work"
    ticket.unattended.failed_checks += 1
    draft.log("refused", ending.reason)
    draft.give(Refusal(reason=ending.reason))
    if ticket.unattended.failed_checks > SEND_BACKS or not ticket.reads_inputs():
        draft.raise_signal("blocked", ending.reason, cause="merge")
