"""Opens each ticket's pull request, and brings back its reviews, its failures and its end."""

import logging
import time
from contextlib import suppress
from dataclasses import dataclass

from orchestrator.service.sources import PullRequestNews
from orchestrator.sources.github import wording
from orchestrator.sources.github.client import Client, NotFound, is_a_bot
from orchestrator.sources.github.comments import Comments, TryLater, is_a_command, text_of
from orchestrator.sources.github.failures import Failures, name_of
from orchestrator.sources.github.settings import GitHub
from orchestrator.sources.source import Connection, Declined
from schemas.actors import BIDE, Actor, Sender
from schemas.comments import QuotedComment, with_comments
from schemas.errors import BideError
from schemas.tickets import Ticket
from schemas.values import JsonObject
from schemas.work import CheckResult

log = logging.getLogger("bide")
_CI = Actor("bot", "CI")
_MOST_FAILURES_FROM_THE_QUEUE = 5
_LOOKS_IN_A_POLL = 3
"""A look costs four requests. With a poll a minute, that is 720 an hour if none is answered with a 304."""
_LAST_IN_THE_QUEUE = """query($owner: String!, $name: String!, $number: Int!) {
  repository(owner: $owner, name: $name) { pullRequest(number: $number) {
    timelineItems(last: 1, itemTypes: [
      ADDED_TO_MERGE_QUEUE_EVENT, REMOVED_FROM_MERGE_QUEUE_EVENT, PULL_REQUEST_COMMIT, HEAD_REF_FORCE_PUSHED_EVENT
    ]) { nodes { ... on RemovedFromMergeQueueEvent { id reason beforeCommit { oid } } } } } } }"""
"""The node is empty if the pull request has been queued again since its removal, or has been pushed to."""


@dataclass
class PullRequests:
    connection: Connection
    settings: GitHub
    client: Client
    comments: Comments
    failures: Failures

    async def open(self, ticket: Ticket) -> str | None:
        """Return the number of the ticket's pull request, which is opened if it has none."""
        assert ticket.pull_request is not None
        service, records = self.connection.service, self.connection.records
        if ticket.pull_request.url:
            return ticket.pull_request.url.rpartition("/")[2]
        try:
            # After a crash it may be there already.
            owner = self.settings.repository.partition("/")[0]
            listed = await self.client.all("pulls", state="open", head=f"{owner}:{ticket.branch}")
            pull = next((it for it in listed if self._is_of(it, ticket)), None) or await self.client.write(
                "POST", "pulls", head=ticket.branch, base=ticket.base, **await self._texts(ticket)
            )
        except Declined as error:
            await service.sources.report(ticket.id, PullRequestNews("refused", str(error)))
            return None
        await records.put(f"pull/{pull['number']}", {"ticket": ticket.id, "comment": 0, "reviews": []})
        await service.sources.report(ticket.id, PullRequestNews("opened", pull["html_url"]))
        return str(pull["number"])

    async def _texts(self, ticket: Ticket) -> dict[str, str]:
        service, records = self.connection.service, self.connection.records
        issues = [(await records.get(f"ticket/{it}")).get("issue") for it in await service.tickets.line_of(ticket.id)]
        # A public repository is not shown what a review has.
        work = await service.sources.work_of(ticket.id) if (await self.client.get(""))["private"] else None
        return wording.pull_request(ticket, work, closes=issues[0], part_of=next(filter(None, issues[1:]), None))

    def _is_of(self, pull: JsonObject, ticket: Ticket) -> bool:
        """Anybody can open one from a branch of the same name in their fork."""
        repository = (pull["head"].get("repo") or {}).get("full_name", "")
        is_in_ours = repository.casefold() == self.settings.repository.casefold()
        return bool(is_in_ours and pull["head"]["ref"] == ticket.branch)

    async def take_in(self, number: str, version: str) -> None:
        """`version` differs whenever the list of issues shows that the pull request has changed."""
        name, service = f"pull/{number}", self.connection.service
        record = await self.connection.records.get(name)
        if not record or (record.get("version") == version and record.get("is_settled")):
            return
        started, pull = time.time(), await self.client.get(f"pulls/{number}")
        if pull["state"] == "closed":
            merger = Actor("person", (pull.get("merged_by") or {"login": "GitHub"})["login"])
            commit = pull.get("merge_commit_sha") if pull["merged"] else None
            news = PullRequestNews("merged" if pull["merged"] else "closed", pull["html_url"], merger, commit)
            await service.sources.report(record["ticket"], news)
            await self.connection.records.remove(name)
            return
        await self._pass_on_reviews(number, record)
        await self.comments.obey_new(number, name, record)
        # Times are in whole seconds, so a second change within one shows in no list. It is looked at again after that.
        seen_at = record["seen_at"] if record.get("version") == version else started
        progress = {"version": version, "seen_at": seen_at, "is_settled": started - seen_at > 1}
        await self.connection.records.put(name, record | progress)

    async def _pass_on_reviews(self, number: str, record: JsonObject) -> None:
        for review in await self.client.all(f"pulls/{number}/reviews"):
            # Gitea lists a request for a review as one.
            if review["state"] not in ("PENDING", "REQUEST_REVIEW") and review["id"] not in record["reviews"]:
                await self._pass_on_a_review(number, record["ticket"], review)
                record["reviews"].append(review["id"])
                await self.connection.records.put(f"pull/{number}", record)

    async def _pass_on_a_review(self, number: str, ticket: int, review: JsonObject) -> None:
        login, key = (review["user"] or {"login": "ghost"})["login"], f"github review {review['id']}"
        is_a_named_bot = self.settings.names_the_bot(login)
        if not (is_a_named_bot or await self.client.is_trusted(review["user"])):
            why = "which `bots` in bide.toml does not name" if is_a_bot(review["user"]) else "who has no write access"
            await self.connection.service.replies.note(
                Sender(BIDE, key), ticket, f"A review by {login}, {why}, is ignored."
            )
            if is_a_command(review):
                await self.comments.refuse_an_outsider(number, ticket, review["user"])
            return
        sender, said = Sender(Actor("bot" if is_a_named_bot else "person", login), key), text_of(review)
        on_lines = [_on_a_line(it) for it in await self._comments_of(number, review) if text_of(it)]
        whole = review | {"body": with_comments(said, on_lines)}
        if whole["body"] and not is_a_named_bot:
            if await self.comments.is_refused_as_a_password(number, ticket, sender, whole):
                return
            if is_a_command(review):
                await self.comments.obey(number, ticket, sender, said, is_a_reply=True)
                said = ""
        text = with_comments(said, on_lines)
        if text and (on_lines or review["state"] not in ("APPROVED", "DISMISSED")):
            await self.comments.obey(number, ticket, sender, f"I reviewed the pull request.\n\n{text}")

    async def _comments_of(self, number: str, review: JsonObject) -> list[JsonObject]:
        try:
            comments = await self.client.all(f"pulls/{number}/comments")
            return [it for it in comments if it.get("pull_request_review_id") == review["id"]]
        except NotFound:
            # Gitea has only this route, and gives a line's number as its position.
            comments = await self.client.all(f"pulls/{number}/reviews/{review['id']}/comments")
            return [
                it | {"line": it["position"] or it["original_position"], "side": "RIGHT" if it["position"] else "LEFT"}
                for it in comments
            ]

    async def look_at_those_that_wait(self) -> None:
        """No list shows a failure or a conflict, so each is asked about, and most often if it was pushed lately."""
        records, now = await self.connection.records.under("pull"), time.time()
        tickets = await self.connection.service.tickets.some([record["ticket"] for record in records.values()])
        waiting = {it.id: it for it in tickets if it.pull_request and it.phase == "idle"}

        def overdue(number: str) -> float:
            """Compare the time since the last look with the time since the ticket last changed."""
            record = records[number]
            changed = waiting[record["ticket"]].updated_at.timestamp()
            return float((now - record.get("looked_at", 0)) / max(now - changed, 1))

        candidates = sorted((it for it in records if records[it]["ticket"] in waiting), key=overdue, reverse=True)
        for number in candidates[:_LOOKS_IN_A_POLL]:
            record, pull = records[number], waiting[records[number]["ticket"]].pull_request
            assert pull is not None
            try:
                if not (
                    await self._pass_on_a_conflict(number, record["ticket"], pull.commit)
                    or await self._pass_on_failures(number, record, pull.commit)
                ):
                    await self._pass_on_a_rejection(number, record, pull.commit)
            except TryLater:
                pass
            except Declined as error:
                log.warning("Pull request %s could not be looked at. %s", number, error)
            await self.connection.records.put(f"pull/{number}", record | {"looked_at": now})

    async def _pass_on_failures(self, number: str, record: JsonObject, commit: str) -> bool:
        """Return whether there were any new ones."""
        failures = await self.failures.of(commit)
        new = [key for key in failures if key not in record.get("failures", [])]
        # All are described first, so that the executor does not start on one while the log of the next is fetched.
        texts = {key: await self.failures.describe(failures[key]) for key in new}
        for key, text in texts.items():
            heading = f"{name_of(failures[key])} failed on the pull request, at {commit[:12]}."
            sender = Sender(_CI, f"github {key}")
            await self.comments.obey(number, record["ticket"], sender, f"{heading}\n{text}".strip())
        record["failures"] = list(failures)
        return bool(new)

    async def _pass_on_a_conflict(self, number: str, ticket: int, commit: str) -> bool:
        """Return whether it has one."""
        sources, pull = self.connection.service.sources, await self.client.get(f"pulls/{number}")
        # GitHub says null until it has worked that out, and can describe the push before the last.
        if pull["state"] != "open" or pull.get("mergeable") is not False or pull["head"].get("sha", commit) != commit:
            return False
        files: tuple[str, ...] = ()
        with suppress(BideError):
            files = await sources.conflicts_of(ticket, self.settings.remote)
        # Gitea has no state, and also says false of a draft, and while it works that out.
        if not files and pull.get("mergeable_state") != "dirty":
            return False
        text = f"its pull request conflicts with {pull['base']['ref']}"
        await sources.report(ticket, PullRequestNews("stuck", text, commit=commit, conflicts=files))
        return True

    async def _pass_on_a_rejection(self, number: str, record: JsonObject, commit: str) -> None:
        """GitHub's merge queue runs its checks on a commit of its own, so the pull request's own stay green."""
        try:
            found = await self.client.graphql(_LAST_IN_THE_QUEUE, int(number))
        except Declined:
            return  # An older server has no merge queue.
        events = found["pullRequest"]["timelineItems"]["nodes"] if found else []
        removal = events[-1] if events else None
        if not removal or removal["id"] == record.get("removal"):
            return
        reason = (removal["reason"] or "no reason given").lower().replace("_", " ")
        text, key = f"GitHub's merge queue has removed the pull request: {reason}.", f"github removal {removal['id']}"
        service = self.connection.service
        # GitHub does not list its reasons. One that is merged, or that a person takes out, is removed too.
        if any(word in reason for word in ("fail", "conflict", "time")):
            failures = await self._failures_in_the_queue(removal)
            failures = failures or (CheckResult(name="merge-queue", passed=False, output=text),)
            news = PullRequestNews("stuck", text, commit=commit, failures=failures)
            await service.sources.report(record["ticket"], news, key)
        elif reason != "merged":
            await service.replies.note(Sender(BIDE, key), record["ticket"], text)
        record["removal"] = removal["id"]

    async def _failures_in_the_queue(self, removal: JsonObject) -> tuple[CheckResult, ...]:
        found = await self.failures.of(removal["beforeCommit"]["oid"]) if removal["beforeCommit"] else {}
        described = [
            (name_of(it), await self.failures.describe(it))
            for it in list(found.values())[:_MOST_FAILURES_FROM_THE_QUEUE]
        ]
        return tuple(CheckResult(name=name, passed=False, output=output) for name, output in described)


def _on_a_line(comment: JsonObject) -> QuotedComment:
    """The piece of the diff that comes with a comment ends at its line."""
    line, hunk = comment.get("line") or comment.get("original_line"), comment.get("diff_hunk") or ""
    code = hunk.rstrip("\n").rpartition("\n")[2][1:] if line and "\n" in hunk else None
    is_removed = comment.get("side") == "LEFT"
    return QuotedComment(path=comment["path"], line=line or 1, text=text_of(comment), removed=is_removed, code=code)
