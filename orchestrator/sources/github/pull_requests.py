"""Opens each ticket's pull request, and brings back its reviews, its failures and its end."""

import time
from contextlib import suppress
from dataclasses import dataclass

from orchestrator.service.sources import PullRequestNews
from orchestrator.sources.github import wording
from orchestrator.sources.github.client import Client, NotFound
from orchestrator.sources.github.comments import Comments, TryLater, text_of
from orchestrator.sources.github.settings import GitHub
from orchestrator.sources.source import Connection, Declined
from schemas.actors import Actor, Sender
from schemas.comments import QuotedComment, with_comments
from schemas.text.cutting import clean_text, ending
from schemas.tickets import Ticket
from schemas.values import JsonObject

_CI = Actor("bot", "CI")
_FAILURES = ("failure", "error", "timed_out", "startup_failure")
_LOOKS_AT_CI_IN_A_POLL, _LONGEST_OUTPUT = 3, 8000
"""A look costs two requests. With a poll a minute, that stays under 500 an hour even if none is answered with a 304."""


@dataclass
class PullRequests:
    connection: Connection
    settings: GitHub
    client: Client
    comments: Comments

    async def open(self, ticket: Ticket, issue: str | None) -> str | None:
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
                "POST", "pulls", head=ticket.branch, base=ticket.base, **wording.pull_request(ticket, issue)
            )
        except Declined as error:
            await service.sources.report(ticket.id, PullRequestNews("refused", str(error)))
            return None
        await records.put(f"pull/{pull['number']}", {"ticket": ticket.id, "comment": 0, "reviews": []})
        await service.sources.report(ticket.id, PullRequestNews("opened", pull["html_url"]))
        return str(pull["number"])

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
            commit = pull["merge_commit_sha"] if pull["merged"] else None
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
        reviews = [it for it in await self.client.all(f"pulls/{number}/reviews") if it["state"] != "PENDING"]
        new = [it for it in reviews if it["id"] not in record["reviews"] and await self.client.is_trusted(it["user"])]
        for review in new:
            on_lines = [_on_a_line(it) for it in await self._comments_of(number, review) if text_of(it)]
            text = with_comments(text_of(review), on_lines)
            if text and (on_lines or review["state"] not in ("APPROVED", "DISMISSED")):
                sender = Sender(Actor("person", review["user"]["login"]), f"github review {review['id']}")
                await self.comments.obey(number, record["ticket"], sender, f"I reviewed the pull request.\n\n{text}")
            record["reviews"].append(review["id"])
            await self.connection.records.put(f"pull/{number}", record)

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

    async def look_at_ci(self) -> None:
        """CI changes no pull request, so each must be asked about. Those that were pushed lately are asked most."""
        records, now = await self.connection.records.under("pull"), time.time()
        tickets = await self.connection.service.tickets.some([record["ticket"] for record in records.values()])
        waiting = {it.id: it for it in tickets if it.pull_request and it.phase == "idle"}

        def overdue(number: str) -> float:
            """Compare the time since the last look with the time since the ticket last changed."""
            record = records[number]
            changed = waiting[record["ticket"]].updated_at.timestamp()
            return float((now - record.get("looked_at", 0)) / max(now - changed, 1))

        candidates = sorted((it for it in records if records[it]["ticket"] in waiting), key=overdue, reverse=True)
        for number in candidates[:_LOOKS_AT_CI_IN_A_POLL]:
            record, pull = records[number], waiting[records[number]["ticket"]].pull_request
            assert pull is not None
            with suppress(TryLater):
                await self._pass_on_failures(number, record, pull.commit)
            await self.connection.records.put(f"pull/{number}", record | {"looked_at": now})

    async def _pass_on_failures(self, number: str, record: JsonObject, commit: str) -> None:
        failures: dict[str, JsonObject] = {}
        # A server may have only one of the two kinds.
        with suppress(NotFound):
            runs = await self.client.all(f"commits/{commit}/check-runs", "check_runs")
            failures |= {f"check {run['id']}": run for run in runs if run["conclusion"] in _FAILURES}
        with suppress(NotFound):
            statuses = (await self.client.get(f"commits/{commit}/status?per_page=100"))["statuses"] or []
            failures |= {f"status {it['id']}": it for it in statuses if it.get("state", it.get("status")) in _FAILURES}
        for key in [key for key in failures if key not in record.get("failures", [])]:
            text = await self._describe(failures[key], commit)
            await self.comments.obey(number, record["ticket"], Sender(_CI, f"github {key}"), text)
        record["failures"] = list(failures)

    async def _describe(self, failure: JsonObject, commit: str) -> str:
        output = failure.get("output") or {}
        texts = [failure.get("description"), *(output.get(part) for part in ("title", "summary", "text"))]
        if output.get("annotations_count"):
            annotations = await self.client.all(f"check-runs/{failure['id']}/annotations")
            texts += [f"{it['path']}:{it['start_line']}: {it['message']}" for it in annotations[:50]]
        if (failure.get("app") or {}).get("slug") == "github-actions":
            texts.append(await self.client.end_of_log(failure["id"]))
        said = ending(clean_text("\n".join(filter(None, texts))), _LONGEST_OUTPUT)
        heading = f"{failure.get('name') or failure['context']} failed on the pull request, at {commit[:12]}."
        return "\n".join(filter(None, [heading, said, failure.get("details_url") or failure.get("target_url")]))


def _on_a_line(comment: JsonObject) -> QuotedComment:
    """The piece of the diff that comes with a comment ends at its line."""
    line, hunk = comment.get("line") or comment.get("original_line"), comment.get("diff_hunk") or ""
    code = hunk.rstrip("\n").rpartition("\n")[2][1:] if line and "\n" in hunk else None
    is_removed = comment.get("side") == "LEFT"
    return QuotedComment(path=comment["path"], line=line or 1, text=text_of(comment), removed=is_removed, code=code)
