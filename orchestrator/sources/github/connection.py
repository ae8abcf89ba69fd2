"""The connection to one repository. One list of what has changed covers all of its issues and pull requests."""

import logging
from collections.abc import Awaitable
from datetime import UTC, datetime, timedelta

from orchestrator.service.service import Service
from orchestrator.service.sources import Records
from orchestrator.sources.github import wording
from orchestrator.sources.github.client import Client
from orchestrator.sources.github.comments import Comments, TryLater, text_of
from orchestrator.sources.github.failures import Failures
from orchestrator.sources.github.issues import Issues, digest
from orchestrator.sources.github.permissions import try_permissions
from orchestrator.sources.github.pull_requests import PullRequests
from orchestrator.sources.github.settings import GitHub
from orchestrator.sources.source import Connection, Declined, Post, Unavailable
from schemas.tickets import Ticket
from schemas.values import JsonObject

log = logging.getLogger("bide")
_OVERLAP = timedelta(minutes=2)
"""GitHub's lists can lag behind what has happened."""


class GitHubConnection(Connection):
    def __init__(self, service: Service, records: Records, settings: GitHub, client: Client) -> None:
        super().__init__(service, records)
        self._settings, self._client = settings, client
        self.seconds_between_polls = settings.poll.total_seconds()
        comments = Comments(self, client)
        self._issues = Issues(self, settings, client, comments)
        self._pulls = PullRequests(self, settings, client, comments, Failures(client))

    async def _repository(self) -> JsonObject:
        try:
            repository = dict(await self._client.get(""))
        except Declined as error:
            raise Unavailable(f"{self._settings.repository}: {error} Check its name, and the token's access.") from None
        return repository

    async def check(self) -> str:
        repository = await self._repository()
        said = await try_permissions(
            self._client, repository, self.service.sources.opens_pull_requests(self._settings.repo)
        )
        return f"{repository['full_name']} is {'private' if repository['private'] else 'public'}. {said}"

    async def poll(self) -> None:
        since = (await self.records.get("since")).get("time")
        # With the newest first, one that changes during the paging is seen twice or next time, and hides no other.
        order = {"sort": "updated", "direction": "desc"}
        wanted = {"state": "all", "since": since} if since else {"state": "all"}
        try:
            changed = await self._client.all("issues", **wanted, **order)
        except Declined as error:
            raise Unavailable(f"{self._settings.repository}: {error} Check its name, and the token's access.") from None
        pulls = {number: it.get("version", "") for number, it in (await self.records.under("pull")).items()}
        pulls |= {
            str(it["number"]): digest(it["updated_at"], it["comments"], it["state"])
            for it in changed
            if it.get("pull_request")
        }
        is_complete = True
        # Pull requests come first, since merging one closes its issue, which would otherwise stop the ticket.
        for number, version in pulls.items():
            is_complete &= await self._attempt(self._pulls.take_in(number, version))
        for issue in sorted((it for it in changed if not it.get("pull_request")), key=lambda it: it["number"]):
            is_complete &= await self._attempt(self._issues.take_in(issue))
        await self._attempt(self._issues.look_for_those_that_have_gone())
        await self._pulls.look_at_those_that_wait()
        if changed and is_complete:
            latest = max(datetime.fromisoformat(issue["updated_at"]) for issue in changed)
            time = (latest - _OVERLAP).astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
            if time != since:
                await self.records.put("since", {"time": time})

    async def _attempt(self, step: Awaitable[None]) -> bool:
        """Return False if the step must be tried again. One that GitHub refuses holds up no other."""
        try:
            await step
        except TryLater:
            return False
        except Declined as error:
            log.warning("Something in %s was passed over. %s", self._settings.repository, error)
        return True

    async def place_of(self, ticket: Ticket, has_a_card: bool) -> str | None:
        """That is its pull request, or else its issue. A child's is its parent's."""
        for number in await self.service.tickets.line_of(ticket.id):
            each = ticket if number == ticket.id else await self.service.tickets.show(number)
            issue: str | None = (await self.records.get(f"ticket/{number}")).get("issue")
            is_ours = each.pull_request and self._settings.remote_for(each.repo) and not each.phase.startswith("ended")
            if place := (await self._pulls.open(each) if is_ours else None) or issue:
                return place
        return None

    async def _body(self, place: str, post: Post) -> str:
        record = await self.records.get(f"issue/{place}") or await self.records.get(f"pull/{place}")
        is_public = not (await self._repository())["private"]
        return wording.comment(post, is_public, self.service.settings.web_url, record.get("ticket"))

    async def send(self, place: str, post: Post) -> str:
        body = await self._body(place, post)
        return str((await self._client.write("POST", f"issues/{place}/comments", body=body))["id"])

    async def find(self, place: str, post: Post, since: float) -> str | None:
        comments = await self._client.all(f"issues/{place}/comments")
        return next((str(it["id"]) for it in comments if text_of(it).startswith(wording.mark_of(post))), None)

    async def update(self, place: str, id: str, post: Post) -> None:
        await self._client.write("PATCH", f"issues/comments/{id}", body=await self._body(place, post))
