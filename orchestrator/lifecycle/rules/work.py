"""The way of finished work: it is checked, offered for a verdict, and once accepted, handed to `on_accept`."""

import json
from random import Random

from orchestrator.lifecycle.commands import Accepted, Checked, PullRequestNews, Pushed, Reported, SentBack
from orchestrator.lifecycle.draft import Draft, Stale
from orchestrator.lifecycle.masking import for_people
from orchestrator.lifecycle.state import Idle, Landing, Setback, TicketState
from schemas.actors import Actor
from schemas.attachments import Attachment, Upload, unused_name
from schemas.inputs import Refusal
from schemas.reports import Ready
from schemas.text.cutting import beginning
from schemas.values import copied
from schemas.work import SEND_BACKS, Changes, CheckResult, Diff, PullRequest, Work


def ready(draft: Draft, report: Ready, ending: Reported) -> None:
    run = draft.ticket.run
    summary, first = report.summary, run.first_summary
    if not first:
        run.first_summary = summary
    elif first not in summary:
        summary = f"{first}\n\nAfter it was sent back: {summary}" if summary else first
    run.work, run.is_recheck = (
        Work(summary=summary, result=copied(report.result), since_approval=_since_approval(draft.ticket)),
        False,
    )
    _keep_attachments(draft, ending.uploads)
    _keep_changes(draft, ending.changes)
    begin_checking(draft)
    has_hooks = ending.has_hooks and not draft.ticket.relatives.check
    if not (has_hooks or (run.setup and run.setup.has_checks)):
        checked(draft, Checked(()))


def answered(draft: Draft, report: Ready, ending: Reported) -> None:
    """An answer to a question changes nothing, so there is nothing to check, to review or to accept."""
    draft.ticket.run.work = Work(summary=report.summary, result=copied(report.result))
    _keep_attachments(draft, ending.uploads)
    draft.end("succeeded", draft.executor, "it has answered", on_accept="keep")


def _keep_attachments(draft: Draft, uploads: tuple[Upload, ...]) -> None:
    run, attached = draft.ticket.run, list[Attachment]()
    for upload in uploads:
        name = unused_name(upload.name, [it.name for it in (*draft.ticket.attachments, *attached)])
        attached.append(Attachment(name=name, digest=upload.digest))
    if attached and run.work:
        run.work, draft.change.uploads = run.work.model_copy(update={"attachments": tuple(attached)}), uploads


def _since_approval(ticket: TicketState) -> str:
    landing, target = ticket.run.landing, ticket.base()
    if landing is None or landing.setback is None:
        return ""
    setback, review = landing.setback, f" in {landing.approval}" if landing.approval else ""
    failing = ", ".join(failure.name for failure in setback.failures)
    met = f"failed {failing} together with {target}" if failing else f"could not be merged with {target}"
    if setback.conflicts:
        met = f"conflicted with {target} in {', '.join(setback.conflicts)}"
    gained = f" {target} had gained: {setback.met}" if setback.met else ""
    return f"This work was accepted by {ticket.run.accepted_by}{review}, and then {met}.{gained}"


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
            changes = changes.model_copy(update={"adds_a_password": for_people(added, draft.ticket.secrets) != added})
        run.work = run.work.model_copy(update={"changes": changes})
        draft.update_worktree(base=changes.base)
        draft.change.diff = diff


def checked(draft: Draft, ending: Checked) -> None:
    """Offer the work with the results of its checks. If reviewers are still at work, wait for them first."""
    ticket, run, relatives = draft.ticket, draft.ticket.run, draft.ticket.relatives
    _keep_changes(draft, ending.changes)
    assert run.work is not None
    if ending.tests_notice and run.work.changes:
        found = dict(zip(("tests_notice", "why_tests_notice"), ending.tests_notice, strict=True))
        run.work = run.work.model_copy(update={"changes": run.work.changes.model_copy(update=found)})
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
    _offer(draft)


def _offer(draft: Draft) -> None:
    ticket, run, facts = draft.ticket, draft.ticket.run, dict[str, object]()
    assert run.work is not None
    if changes := run.work.changes:
        known = run.landing.approved.left_aside if run.landing else ()
        facts = {
            "paths": changes.paths,
            "lines": changes.lines,
            "as_approved": changes.as_approved and run.landing is not None,
            "tests_notice": changes.tests_notice,
            "weakens_tests": None if changes.weakened_tests is None else bool(changes.weakened_tests),
            "sensitive": None if changes.sensitive is None else bool(changes.sensitive),
            "conflicts": bool(ticket.relatives.conflicts_with),
            "leaves_work_aside": any(aside not in known for aside in changes.left_aside),
        }
    attempt = max(ticket.unattended.failed_checks, 1)
    cause = "recheck" if run.is_recheck else None
    # The executor is never told when its ticket was made, so it cannot know whether its work will be looked at.
    facts |= {"checked": bool(run.work.checks_ran()), "draw": Random(f"{ticket.id} {ticket.created_at}").random()}
    draft.raise_signal("ready", run.work.summary, checks=run.work.checks, attempt=attempt, cause=cause, **facts)


def offer_again(draft: Draft, failures: tuple[CheckResult, ...]) -> None:
    """Put accepted work up for a verdict again, because checks that it had passed now fail on its target alone."""
    run, names = draft.ticket.run, {failure.name for failure in failures}
    assert run.work is not None and run.work.changes is not None
    update = {
        "checks": (*(check for check in run.work.checks if check.name not in names), *failures),
        "changes": run.work.changes.model_copy(update={"as_approved": False}),
        "since_approval": _since_approval(draft.ticket),
    }
    run.stage, run.work = "work", run.work.model_copy(update=update)
    _offer(draft)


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
    """Have the work join the merge queue, or queue a turn for another `on_accept`. With nothing to do, end it."""
    ticket, run, changes = draft.ticket, draft.ticket.run, draft.ticket.changes()
    draft.stop_the_other_attempts()
    if run.setup is None or ticket.relatives.check or (run.setup.on_accept == "keep" and not run.worktree):
        draft.end("succeeded", by)
        return
    run.stage, earlier, run.landing = "accept", run.landing, None
    approval = f"{ticket.id}.{ticket.counts.attentions}" if by.is_person else None
    if earlier and changes and changes.as_approved and not by.is_person:
        approval = earlier.approval
        draft.log("progressed", f"It is as it was approved, so its acceptance by {run.accepted_by} still holds")
    else:
        run.accepted_by, run.accepting_rules = by, ()
    if changes and ticket.lands():
        accepted_at = earlier.accepted_at if earlier else draft.now
        run.landing = Landing(accepted_at=accepted_at, approved=changes, approval=approval)
        draft.log("progressed", f"It is in the merge queue for {ticket.base()}")


def accepted(draft: Draft, ending: Accepted) -> None:
    run = draft.ticket.run
    run.stage, run.accepted_commit = "work", ending.commit
    run.landed = None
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
    # Whoever undoes work has asked for no new work, except what a conflict makes necessary.
    needs_new_work = ticket.relatives.undoes is not None and not ending.conflicts
    if ticket.unattended.failed_checks > SEND_BACKS or not ticket.reads_inputs() or needs_new_work:
        advice = "Resume the ticket to have its executor try, or mend its worktree yourself and check it."
        if ticket.relatives.undoes and not ticket.reads_inputs():
            advice = "Mend its worktree yourself, then resume the ticket."
        draft.raise_signal("blocked", f"It cannot land as it is. {advice} The cause:\n{ending.reason}", cause="merge")


def pushed(draft: Draft, ending: Pushed) -> None:
    ticket, run = draft.ticket, draft.ticket.run
    run.stage = "work"
    run.pull_request = PullRequest(commit=ending.commit, url=run.pull_request.url if run.pull_request else None)
    draft.log("pushed", f"{ending.commit[:12]} to {run.worktree.branch if run.worktree else ''}", run.accepted_by)
    # A failure of CI that came during the review has yet to be read.
    has_more_to_do = ticket.counts.last_urgent > ticket.counts.inputs_read or ticket.relatives.incoming
    if not (has_more_to_do and ticket.reads_inputs()):
        ticket.pending.idle = Idle(cause="pull_request")


def hear(draft: Draft, news: PullRequestNews) -> None:
    ticket, run = draft.ticket, draft.ticket.run
    if run.pull_request is None or (ticket.outcome and news.what not in ("merged", "closed")):
        raise Stale
    if ticket.outcome:
        # If the ticket is retried, its work needs another pull request.
        run.accepted_commit, run.pull_request = news.commit or run.accepted_commit, None
        draft.log("heard", f"{news.text} was {news.what}")
        return
    match news.what:
        case "stuck":
            _take_back_from_its_pull_request(draft, news)
        case "opened":
            if run.pull_request.url == news.text:
                raise Stale
            run.pull_request = run.pull_request.model_copy(update={"url": news.text})
            draft.log("heard", f"its pull request is {news.text}")
        case "refused":
            if not ticket.waits_for_its_pull_request():
                raise Stale
            run.stage, ticket.pending.idle = "accept", None
            text = f"Its pull request could not be opened. {news.text} Correct that, then resume the ticket."
            draft.raise_signal("failed", text, cause="merge")
        case "merged":
            run.stage, run.accepted_commit, run.pull_request = "work", news.commit or run.pull_request.commit, None
            draft.end("succeeded", news.by, f"merged as {news.text}", on_accept="pull-request")
        case "closed":
            run.pull_request = None
            draft.end("cancelled", news.by, f"{news.text} was closed")


def _take_back_from_its_pull_request(draft: Draft, news: PullRequestNews) -> None:
    """It is settled as a setback in bide's own queue is, so its acceptance holds if only both sides are kept."""
    ticket, run, changes = draft.ticket, draft.ticket.run, draft.ticket.changes()
    is_as_pushed = run.pull_request is not None and run.pull_request.commit == news.commit
    if not (changes and is_as_pushed and ticket.waits_for_its_pull_request()):
        raise Stale
    draft.log("heard", news.text)
    setback = Setback(tip="", conflicts=news.conflicts, failures=news.failures)
    run.landing = Landing(accepted_at=draft.now, approved=changes, status="settling", setback=setback)
    run.stage, ticket.pending.idle = "accept", None
