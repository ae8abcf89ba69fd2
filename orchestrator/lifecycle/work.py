"""Work that is ready: checked, offered for a verdict, and once accepted, handed to `on_accept`."""

import json

from orchestrator.lifecycle.commands import Accepted, Checked, SentBack
from orchestrator.lifecycle.draft import Draft
from orchestrator.lifecycle.record import Idle, Record
from schemas.inputs import Refusal
from schemas.work import SEND_BACKS, CheckResult, Work


def ready(draft: Draft, work: Work) -> None:
    ticket = draft.ticket
    ticket.work, ticket.findings = work, ()
    ticket.offers += 1
    if ticket.setup and ticket.setup.has_checks:
        ticket.stage = "check"
    else:
        checked(draft, Checked(()))


def checked(draft: Draft, ending: Checked) -> None:
    ticket, results = draft.ticket, ending.results
    assert ticket.work is not None
    if ticket.reviewers:
        ticket.work, ticket.idle = ticket.work.model_copy(update={"checks": results}), Idle(cause="reviews")
        return
    changes, results = ticket.work.changes, results + ticket.findings
    if ticket.check:
        draft.raise_signal("ready", ticket.work.summary, cause="check")
        return
    if changes and changes.conflicts:
        output = f"Conflict markers are left in: {', '.join(changes.conflicts)}"
        results += (CheckResult(name="conflicts", passed=False, output=output),)
    ticket.stage = "work"
    for result in results:
        draft.log("checked", f"{result.name} {'passed' if result.passed else 'failed'}", **result.model_dump())
    if results:
        ticket.work = ticket.work.model_copy(update={"checks": results})
    if ticket.last_message <= ticket.inputs_read:
        ticket.failed_checks += not all(result.passed for result in results)
        facts = {"paths": changes.paths, "lines": changes.lines} if changes else {}
        draft.raise_signal("ready", ticket.work.summary, checks=results, attempt=max(ticket.failed_checks, 1), **facts)


def hear_reviewer(draft: Draft, reviewer: Record) -> None:
    ticket = draft.ticket
    if reviewer.id not in ticket.reviewers:
        return
    ticket.reviewers = tuple(number for number in ticket.reviewers if number != reviewer.id)
    ticket.findings += (_finding(reviewer),)
    if not ticket.reviewers and ticket.work and ticket.idle and ticket.idle.cause == "reviews":
        ticket.idle = None
        checked(draft, Checked(ticket.work.checks))


def _finding(reviewer: Record) -> CheckResult:
    """Only `{"passed": true}` is a pass."""
    assert reviewer.check is not None
    said = reviewer.work.result if reviewer.work and reviewer.outcome == "succeeded" else None
    if not isinstance(said, dict) or not isinstance(said.get("passed"), bool):
        what = f"returned {json.dumps(said, ensure_ascii=False):.2000}" if said is not None else "returned nothing"
        output = f'The reviewer (ticket {reviewer.id}) {what}, not {{"passed": ..., "findings": [...]}}.'
        return CheckResult(name=reviewer.check, passed=False, output=output)
    found = said.get("findings") or []
    lines = [
        f"- {item if isinstance(item, str) else json.dumps(item)}"
        for item in (found if isinstance(found, list) else [found])
    ]
    return CheckResult(name=reviewer.check, passed=said["passed"], output="\n".join(lines)[:8000])


def accept(draft: Draft, by: str) -> None:
    ticket = draft.ticket
    if ticket.setup and not ticket.check and (ticket.setup.on_accept != "keep" or ticket.tree):
        ticket.stage, ticket.accepted_by = "accept", by
    else:
        draft.end("succeeded", by)


def accepted(draft: Draft, ending: Accepted) -> None:
    draft.ticket.stage = "work"
    draft.end("succeeded", draft.ticket.accepted_by, ending.note)


def sent_back(draft: Draft, ending: SentBack) -> None:
    """A shell command cannot read why, and would only run again."""
    ticket = draft.ticket
    ticket.stage = "work"
    ticket.failed_checks += 1
    draft.log("refused", ending.reason)
    draft.give(Refusal(reason=ending.reason))
    if ticket.failed_checks > SEND_BACKS or (ticket.setup and ticket.setup.kind == "shell"):
        draft.raise_signal("blocked", ending.reason, cause="merge")
