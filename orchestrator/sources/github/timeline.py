"""Finds out who has done what to an issue.

Whoever adds the label vouches for the text as it then stands. Its author can edit it afterwards, with or without write
access, and a bot or somebody with only triage access can add a label. So an outsider's issue needs more care.
"""

from dataclasses import dataclass

from orchestrator.sources.github.client import Client, NotFound
from orchestrator.sources.source import Declined, Unavailable
from schemas.values import JsonObject

_LAST_EDIT = """query($owner: String!, $name: String!, $number: Int!) {
  repository(owner: $owner, name: $name) { issue(number: $number) { lastEditedAt editor { login } } } }"""


def _as_on_github(event: JsonObject) -> JsonObject:
    """Gitea has other names for the events, and for who caused them."""
    if "event" in event:
        return {"actor": None} | event
    names = {"label": "labeled" if event.get("body") else "unlabeled", "reopen": "reopened", "change_title": "renamed"}
    return event | {"event": names.get(event.get("type", "")), "actor": event.get("user")}


@dataclass
class Timeline:
    client: Client
    issue: JsonObject
    label: str

    async def _events(self, *kinds: str) -> list[JsonObject]:
        """Return those of these kinds, oldest first, and none that is about another label."""
        try:
            events = map(_as_on_github, await self.client.all(f"issues/{self.issue['number']}/timeline"))
        except NotFound:
            return []
        return [it for it in events if it["event"] in kinds and not self._is_about_another_label(it)]

    def _is_about_another_label(self, event: JsonObject) -> bool:
        name = (event.get("label") or {}).get("name", "")
        return event["event"] in ("labeled", "unlabeled") and name.casefold() != self.label.casefold()

    async def last(self, *kinds: str) -> JsonObject | None:
        events = await self._events(*kinds)
        return events[-1] if events else None

    async def _last_edit(self) -> JsonObject:
        """Return `lastEditedAt` and `editor` of the body, or nothing if the server has no GraphQL to say."""
        try:
            found = await self.client.graphql(_LAST_EDIT, self.issue["number"])
        except Declined as error:
            raise Unavailable(f"It cannot tell who edited issue {self.issue['number']}. {error}") from None
        return dict(found["issue"]) if found else {}

    async def editor_of(self, part: str) -> JsonObject | None:
        """Return who last changed the `title` or the `body`."""
        if part == "body":
            return (await self._last_edit()).get("editor")
        return (await self.last("renamed") or {}).get("actor")

    async def vouched_for_by(self) -> str | None:
        """Return the person in whose name the ticket is submitted, or None if an outsider had the last word."""
        if await self.client.is_trusted(self.issue["user"]):
            return str(self.issue["user"]["login"])
        labelling = await self.last("labeled")
        if labelling is None or not await self.client.is_trusted(labelling["actor"]):
            return None
        edits = [(it["created_at"], it["actor"]) for it in await self._events("renamed")]
        last = await self._last_edit()
        if last.get("lastEditedAt"):
            edits.append((last["lastEditedAt"], last["editor"]))
        later = [await self.client.is_trusted(editor) for when, editor in edits if when >= labelling["created_at"]]
        return str(labelling["actor"]["login"]) if all(later) else None
