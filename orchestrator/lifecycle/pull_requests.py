"""Work that leaves as a pull request. The ticket is idle while that is open, and any message wakes its executor."""

from orchestrator.lifecycle.commands import PullRequestNews, Pushed
from orchestrator.lifecycle.draft import Draft, Stale
from orchestrator.lifecycle.state import Idle
from schemas.work import PullRequest


def pushed(draft: Draft, ending: Pushed) -> None:
    ticket, run = draft.ticket, draft.ticket.run
    run.stage = "work"
    run.pull_request = PullRequest(commit=ending.commit, url=run.pull_request.url if run.pull_request else None)
    draft.log("pushed", f"{ending.commit[:12]} to {run.worktree.branch if run.worktree else ''}", run.accepted_by)
    # A failure of CI that came during the review has yet to be read.
    has_more_to_do = ticket.reads_inputs() and ticket.counts.inputs > ticket.counts.inputs_read
    if not has_more_to_do:
        ticket.pending.idle = Idle(cause="pull_request")


def hear(draft: Draft, news: PullRequestNews) -> None:
    ticket, run = draft.ticket, draft.ticket.run
    if ticket.outcome or run.pull_request is None:
        raise Stale
    match news.what:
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
