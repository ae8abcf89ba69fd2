"""Work that is ready: checked, offered for a verdict, and once accepted, handed to `on_accept`."""

from orchestrator.lifecycle.commands import Accepted, Checked, SentBack
from orchestrator.lifecycle.draft import Draft
from schemas.inputs import Refusal
from schemas.work import SEND_BACKS, CheckResult, Work


def ready(draft: Draft, work: Work) -> None:
    ticket = draft.ticket
    ticket.work = work
    if ticket.setup and ticket.setup.has_checks:
        ticket.stage = "check"
    else:
        checked(draft, Checked(()))


def checked(draft: Draft, ending: Checked) -> None:
    ticket, results = draft.ticket, ending.results
    assert ticket.work is not None
    changes = ticket.work.changes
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


def accept(draft: Draft, by: str) -> None:
    ticket = draft.ticket
    if ticket.setup and (ticket.setup.on_accept != "keep" or ticket.tree):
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
