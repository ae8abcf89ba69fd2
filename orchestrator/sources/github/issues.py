"""Makes a ticket of each issue that has the label, and keeps the two alike.

Whoever adds the label vouches for the text as it then stands. Its author can edit it afterwards, with or without write
access, so an outsider's issue needs more care than a colleague's.
"""

import hashlib
from contextlib import suppress
from dataclasses import dataclass

from orchestrator.sources.github.client import Client, NotFound
from orchestrator.sources.github.comments import Comments, TryLater, is_a_command, text_of
from orchestrator.sources.github.settings import GitHub
from orchestrator.sources.posting import post_once
from orchestrator.sources.source import Connection, Post
from schemas.actors import Actor, Sender
from schemas.controls import Stop
from schemas.errors import BideError
from schemas.values import JsonObject

_NOT_VOUCHED_FOR = (
    "Nobody with write access has labelled this issue as it now reads. Remove the label and add it again."
)
_EDIT_IGNORED = "This edit may not be by someone with write access, so the ticket is as it was. Repeat it in a comment."


def digest(*values: object) -> str:
    return hashlib.sha256(ascii(values).encode()).hexdigest()[:32]


def _texts(issue: JsonObject) -> dict[str, str]:
    return {"title": issue["title"], "body": text_of(issue)}


@dataclass
class Issues:
    connection: Connection
    settings: GitHub
    client: Client
    comments: Comments

    async def take_in(self, issue: JsonObject) -> None:
        number, records = str(issue["number"]), self.connection.records
        name, version = (
            f"issue/{number}",
            digest(*(issue[it] for it in ("updated_at", "comments", "state")), _texts(issue)),
        )
        record = await records.get(name) or await self._submit(issue)
        if not record or record.get("version") == version:
            return
        await self._edit(issue, record)
        await self.comments.obey_new(number, name, record)
        if issue["state"] == "closed" and not record.get("is_closed"):
            closer = (await self.client.get(f"issues/{number}")).get("closed_by") or {"login": "GitHub"}
            sender = Sender(Actor("person", closer["login"]), f"github closing {issue['closed_at']}")
            await self._unless_it_has_ended(record["ticket"], sender, None)
        await records.put(name, record | {"version": version, "is_closed": issue["state"] == "closed"})

    async def _submit(self, issue: JsonObject) -> JsonObject:
        """Return its record, or nothing if it is not to be a ticket."""
        number, labels = str(issue["number"]), [label["name"] for label in issue["labels"]]
        if issue["state"] != "open" or self.settings.label.casefold() not in map(str.casefold, labels):
            return {}
        by = await self._vouched_for_by(issue)
        if by is None:
            return await self._say(issue, _NOT_VOUCHED_FOR)
        comments = await self.comments.trusted(number, after=0)
        said = [f"{it['user']['login']} wrote:\n{text_of(it)}" for it in comments if not is_a_command(it)]
        data = {"url": issue["html_url"]}
        if comments:
            data |= {"comments": "\n\n".join(said), "last_comment": comments[-1]["id"]}
        fields = {
            "data": data,
            "key": issue["html_url"],
            "executor": self.settings.executor,
            "repo": self.settings.repo,
        }
        try:
            fields |= {**_texts(issue), "labels": labels}
            ticket = await self.connection.service.tickets.submit_one(
                fields, Actor("person", by), is_from_a_source=True
            )
        except BideError as error:
            # The issue is not at fault for these, and is taken in once they have been put right.
            if (
                error.code in ("store_error", "invalid_config")
                or "executor" in error.message
                or "repository" in error.message
            ):
                raise
            return await self._say(issue, f"No ticket was made. {error}")
        # It is read from the ticket, which after a crash may be older than the issue as it is now.
        record = {"ticket": ticket.id, "comment": ticket.data.get("last_comment", 0)}
        record |= {name: digest(text) for name, text in {"title": ticket.title, "body": ticket.body}.items()}
        if not ticket.repeated:
            record |= {name: digest(text) for name, text in _texts(issue).items()}
        await self.connection.records.put(f"ticket/{ticket.id}", {"issue": number})
        await self.connection.records.put(f"issue/{number}", record)
        return record

    async def _say(self, issue: JsonObject, text: str) -> JsonObject:
        await post_once(self.connection, str(issue["number"]), Post(digest(issue["html_url"], text), text))
        return {}

    async def _timeline(self, issue: JsonObject, event: str) -> list[JsonObject]:
        with suppress(NotFound):
            return [
                it for it in await self.client.all(f"issues/{issue['number']}/timeline") if it.get("event") == event
            ]
        return []

    async def _vouched_for_by(self, issue: JsonObject) -> str | None:
        """Return the person in whose name the ticket is submitted, or None if an outsider had the last word."""
        author = issue["user"]
        if await self.client.is_trusted(author):
            return str(author["login"])
        wanted = self.settings.label.casefold()
        labelled = [it for it in await self._timeline(issue, "labeled") if it["label"]["name"].casefold() == wanted]
        if not labelled:
            return "GitHub"
        labeller, at = (labelled[-1].get("actor") or author)["login"], labelled[-1]["created_at"]
        edits = [(it["created_at"], it.get("actor")) for it in await self._timeline(issue, "renamed")]
        if (last := await self.client.last_edit(issue["number"])) and last["lastEditedAt"]:
            edits.append((last["lastEditedAt"], last["editor"]))
        later = [await self.client.is_trusted(editor) for when, editor in edits if when >= at]
        # An issue template adds its labels in the name of whoever uses it.
        return str(labeller) if all(later) and labeller != author["login"] else None

    async def _edit(self, issue: JsonObject, record: JsonObject) -> None:
        for name, text in _texts(issue).items():
            if digest(text) == record[name]:
                continue
            editor = (
                issue["user"] if await self.client.is_trusted(issue["user"]) else await self._editor_of(issue, name)
            )
            if editor and await self.client.is_trusted(editor):
                sender = Sender(Actor("person", editor["login"]))
                await self._unless_it_has_ended(record["ticket"], sender, {name: text}, issue)
            else:
                await self._say(issue, _EDIT_IGNORED)
            record[name] = digest(text)

    async def _editor_of(self, issue: JsonObject, part: str) -> JsonObject | None:
        if part == "body":
            return (await self.client.last_edit(issue["number"]) or {}).get("editor")
        renamings = await self._timeline(issue, "renamed")
        return renamings[-1].get("actor") if renamings else None

    async def _unless_it_has_ended(
        self, ticket: int, sender: Sender, edit: JsonObject | None, issue: JsonObject | None = None
    ) -> None:
        """Edit the ticket, or with no edit, stop it."""
        service = self.connection.service
        try:
            await (
                service.replies.edit(sender, ticket, edit) if edit else service.replies.control(sender, ticket, Stop())
            )
        except BideError as error:
            if (await service.tickets.show(ticket)).phase.startswith("ended"):
                return
            if issue is None or error.code in ("store_error", "ticket_ended", "out_of_date"):
                raise TryLater from None
            await self._say(issue, f"The ticket was not edited. {error}")
