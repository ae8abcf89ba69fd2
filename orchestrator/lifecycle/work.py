"""The way of finished work: it is checked, offered for a verdict, and once accepted, handed to `on_accept`."""

import json

from orchestrator.lifecycle.commands import Accepted, Checked, Reported, SentBack, TargetBusy
from orchestrator.lifecycle.draft import Draft, Stale
from orchestrator.lifecycle.masking import mask_model, mask_text
from orchestrator.lifecycle.state import Idle, TicketState
from schemas.actors import Actor
from schemas.inputs import Refusal
from schemas.reports import Ready
from schemas.text import beginning
from schemas.work import SEND_BACKS, Changes, CheckResult, Diff, Work


def keep_diff(draft: Draft, diff: Diff | None) -> None:
    if diff:
        draft.change.diff = mask_model(diff, draft.ticket.secrets)


def ready(draft: Draft, report: Ready, ending: Reported) -> None:
    run = draft.ticket.run
    summary, first = report.summary, run.first_summary
    if not first:
        run.first_summary = summary
    elif first not in summary:
        summary = f"{first}\n\nAfter it was sent back: {summary}" if summary else first
    run.work, run.is_recheck = Work(summary=summary, result=report.result), False
    _keep_changes(draft, ending.changes)
    begin_checking(draft)
    has_hooks = ending.has_hooks and not draft.ticket.relatives.check
    if not (has_hooks or (run.setup and run.setup.has_checks)):
        checked(draft, Checked(()))


def begin_checking(draft: Draft) -> None:
    draft.ticket.run.stage = "check"
    draft.ticket.run.offers += 1
    draft.ticket.relatives.findings = ()


def _keep_changes(draft: Draft, found: tuple[Changes, Diff] | None) -> None:
    run = draft.ticket.run
    if found and run.work:
        changes, diff = found
        if draft.ticket.secrets:
            added = "\n".join(line for line in diff.whole.split("\n") if line.startswith("+"))
            changes = changes.model_copy(update={"adds_a_password": mask_text(added, draft.ticket.secrets) != added})
        run.work = run.work.model_copy(update={"changes": changes})
        draft.update_worktree(base=changes.base)
        keep_diff(draft, diff)


def checked(draft: Draft, ending: Checked) -> None:
    """Offer the work with the results of its checks. If reviewers are still at work, wait for them first."""
    ticket, run, relatives = draft.ticket, draft.ticket.run, draft.ticket.relatives
    _keep_changes(draft, ending.changes)
    assert run.work is not None
    if relatives.reviewers:
        run.work = run.work.model_copy(update={"checks": ending.results})
        ticket.pending.idle = Idle(cause="reviews")
        return
    run.stage = "work"
    if relatives.check:
        draft.raise_signal("ready", run.work.summary, cause="check")
        return
    changes, results = run.work.changes, ending.results + relatives.findings
    if changes and changes.conflicts:
        output = f"Conflict markers are left in: {', '.join(changes.conflicts)}"
        results += (CheckResult(name="conflicts", passed=False, output=output),)
    if changes and changes.cannot_land:
        results += (CheckResult(name="can-be-merged", passed=False, output="\n".join(changes.cannot_land)),)
    for result in results:
        draft.log("checked", f"{result.name} {'passed' if result.passed else 'failed'}", **result.model_dump())
    run.work = run.work.model_copy(update={"checks": results})
    if ticket.has_unread_message():
        return
    if not all(result.passed for result in results):
        ticket.unattended.failed_checks += 1
    facts = {"paths": changes.paths, "lines": changes.lines} if changes else {}
    attempt = max(ticket.unattended.failed_checks, 1)
    cause = "recheck" if run.is_recheck else None
    draft.raise_signal("ready", run.work.summary, checks=results, attempt=attempt, cause=cause, **facts)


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
        returned = "nothing" if result is None else beginning(json.dumps(result, ensure_ascii=False), 2000)
        output = f'The reviewer (ticket {reviewer.id}) returned {returned}, not {{"passed": ..., "findings": [...]}}.'
        return CheckResult(name=name, passed=False, output=output)
    findings = result.get("findings") or []
    if not isinstance(findings, list):
        findings = [findings]
    lines = [f"- {item if isinstance(item, str) else json.dumps(item)}" for item in findings]
    return CheckResult(name=name, passed=result["passed"], output=beginning("\n".join(lines), 8000))


def accept(draft: Draft, by: Actor) -> None:
    """End the ticket as succeeded, or queue the turn that carries out `on_accept` if there is anything to do."""
    run = draft.ticket.run
    if run.setup and not draft.ticket.relatives.check and (run.setup.on_accept != "keep" or run.worktree):
        run.stage, run.accepted_by = "accept", by
    else:
        draft.end("succeeded", by)


def accepted(draft: Draft, ending: Accepted) -> None:
    run = draft.ticket.run
    run.stage, run.accepted_commit = "work", ending.commit
    if ending.is_on_target:
        draft.update_worktree(base=ending.commit, reviewed=None, conflicts=())
    draft.end("succeeded", run.accepted_by, ending.note, on_accept=run.setup.on_accept if run.setup else "keep")


def sent_back(draft: Draft, ending: SentBack) -> None:
    """Return work that cannot be merged to its executor, or to a person if the executor cannot put it right."""
    ticket = draft.ticket
    ticket.run.stage = "work"
    ticket.unattended.failed_checks += 1
    draft.update_worktree(base=ending.base, conflicts=ending.conflicts)
    # The output of any check has been printed already.
    draft.log("refused", ending.reason.partition("\n")[0])
    draft.give(Refusal(reason=ending.reason))
    if ticket.unattended.failed_checks > SEND_BACKS or not ticket.reads_inputs():
        draft.raise_signal("blocked", ending.reason, cause="merge")


def wait_for_target(draft: Draft, ending: TargetBusy) -> None:
    draft.ticket.pending.idle = Idle(cause="target", reason=ending.reason)
    draft.log("progressed", f"It is accepted, and waits for {ending.reason}")


def target_free(draft: Draft) -> None:
    if not draft.ticket.waits_for_its_target():
        raise Stale
    draft.ticket.pending.idle = None
    draft.log("woken", f"{draft.ticket.base()} can be merged into again")
