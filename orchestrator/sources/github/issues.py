"""Makes a ticket of each issue that has the label, and keeps the two alike."""

import hashlib
import time
from contextlib import suppress
from dataclasses import dataclass, field

from orchestrator.sources.github.client import Client, NotFound
from orchestrator.sources.github.comments import Comments, TryLater, is_a_command, text_of
from orchestrator.sources.github.settings import GitHub
from orchestrator.sources.github.timeline import Timeline
from orchestrator.sources.posting import post_once
from orchestrator.sources.source import Connection, Declined, Post
from schemas.actors import BIDE, Actor, Sender
from schemas.controls import Retry, Stop
from schemas.errors import BideError
from schemas.tickets import TicketFilter
from schemas.values import JsonObject

_NOT_VOUCHED_FOR = (
    "Nobody with write access has labelled this issue as it now reads. Remove the label and add it again."
)
_NOT_FOLLOWED_UP = "Only somebody with write access can ask for more work. They can remove the label and add it again."
_SECONDS_TO_BELIEVE_IT_IS_THERE = 3600
_EDIT_IGNORED = "This edit may not be by someone with write access, so the ticket is as it was. Repeat it in a comment."


def digest(*values: object) -> str:
    return hashlib.sha256(ascii(values).encode()).hexdigest()[:32]


def _texts(issue: JsonObject) -> dict[str, str]:
    return {"title": issue["title"], "body": text_of(issue)}


def _labels(issue: JsonObject) -> list[str]:
    return [label["name"] for label in issue["labels"]]


def _quoted(comments: list[JsonObject]) -> str:
    return "\n\n".join(f"{it['user']['login']} wrote:\n{text_of(it)}" for it in comments if not is_a_command(it))


@dataclass
class Issues:
    connection: Connection
    settings: GitHub
    client: Client
    comments: Comments
    _found_until: dict[str, float] = field(default_factory=dict)
    """The issues that were missing from the list and yet are there, such as a closed one whose ticket was retried."""

    async def take_in(self, issue: JsonObject) -> None:
        number, records = str(issue["number"]), self.connection.records
        name = f"issue/{number}"
        version = digest(*(issue[it] for it in ("updated_at", "comments", "state")), _texts(issue), _labels(issue))
        record = await records.get(name) or await self._submit(issue)
        if not record or record.get("version") == version:
            return
        # A ticket keeps the label that it was made for, so changing that in bide.toml stops none.
        labels = {self.settings.label.casefold(), record.get("label", self.settings.label).casefold()}
        is_closed, is_unlabelled = issue["state"] == "closed", labels.isdisjoint(map(str.casefold, _labels(issue)))
        record.setdefault("heard", record["comment"])
        if not (is_closed or is_unlabelled):
            await self._follow_up_if_asked(issue, record)
        if not await self._has_ended(record["ticket"]):
            await self._edit(issue, record)
        await self.comments.obey_new(number, name, record)
        if not await self._has_ended(record["ticket"]):
            record["heard"] = record["comment"]
        if is_closed and not record.get("is_closed"):
            closer = (await self.client.get(f"issues/{number}")).get("closed_by")
            await self._stop(record["ticket"], closer, f"Issue {number} was closed.", issue["closed_at"])
        elif is_unlabelled and not record.get("is_unlabelled"):
            event = await self._timeline(issue).last("unlabeled")
            why = f"The label was taken off issue {number}."
            await self._stop(record["ticket"], event and event["actor"], why, issue["updated_at"])
        await records.put(name, record | {"version": version, "is_closed": is_closed, "is_unlabelled": is_unlabelled})

    async def _follow_up_if_asked(self, issue: JsonObject, record: JsonObject) -> None:
        """An issue can be closed and reopened between two polls, and then only its timeline shows that."""
        event, number = await self._timeline(issue).last("reopened", "labeled"), str(issue["number"])
        is_new = event is not None and event["id"] != record.get("asked_in")
        has_come_back = record.get("is_closed") or record.get("is_unlabelled") or (is_new and "asked_in" in record)
        if has_come_back and await self._has_ended(record["ticket"]):
            # While it has ended, a command is refused and any other comment is left for the follow-up.
            await self.comments.obey_new(number, f"issue/{number}", record)
            await self._follow_up(issue, record, event if is_new else None)
        if event:
            record["asked_in"] = event["id"]

    def _timeline(self, issue: JsonObject) -> Timeline:
        return Timeline(self.client, issue, self.settings.label)

    async def _submit(self, issue: JsonObject) -> JsonObject:
        """Return its record, or nothing if it is not to be a ticket."""
        number, labels = str(issue["number"]), _labels(issue)
        if issue["state"] != "open" or self.settings.label.casefold() not in map(str.casefold, labels):
            return {}
        by = await self._timeline(issue).vouched_for_by()
        if by is None:
            return await self._say(issue, _NOT_VOUCHED_FOR)
        comments = await self.comments.trusted(number, after=0)
        data = {"url": issue["html_url"]}
        if comments:
            data |= {"comments": _quoted(comments), "last_comment": comments[-1]["id"]}
        fields = {
            "data": data,
            "key": issue["html_url"],
            "executor": self.settings.executor,
            "repo": self.settings.repo,
            "mode": "plan" if f"{self.settings.label}:plan".casefold() in map(str.casefold, labels) else "work",
            **await self._base(),
        }
        try:
            fields |= {**_texts(issue), "labels": labels}
            ticket = await self.connection.service.tickets.submit_one(
                fields, Actor("person", by), is_from_a_source=True
            )
        except BideError as error:
            # The issue is not at fault for these, and is taken in once they have been put right.
            is_misconfigured = "executor" in error.message or "repository" in error.message
            if error.code in ("store_error", "invalid_config") or (
                is_misconfigured and "cannot plan" not in error.message
            ):
                raise
            return await self._say(issue, f"No ticket was made. {error}")
        # It is read from the ticket, which after a crash may be older than the issue as it is now.
        record = {"ticket": ticket.id, "comment": ticket.data.get("last_comment", 0), "label": self.settings.label}
        record |= {name: digest(text) for name, text in {"title": ticket.title, "body": ticket.body}.items()}
        if not ticket.repeated:
            record |= {name: digest(text) for name, text in _texts(issue).items()}
        await self.connection.records.put(f"ticket/{ticket.id}", {"issue": number})
        await self.connection.records.put(f"issue/{number}", record)
        return record

    async def _base(self) -> JsonObject:
        """Return the ticket's fields. `Bases` leaves out the remote's branch if the work is to be merged here."""
        named = self.settings.base or self.connection.service.sources.base_of(self.settings.repo)
        branch = named or (await self.client.get("")).get("default_branch")
        return {"base": named, "start_from": branch and f"{self.settings.remote}/{branch}"}

    async def _say(self, issue: JsonObject, text: str, *occasion: object) -> JsonObject:
        # The issue may be locked, which is no reason to leave the rest undone.
        with suppress(Declined):
            key = digest(issue["html_url"], text, *occasion)
            await post_once(self.connection, str(issue["number"]), Post(key, text))
        return {}

    async def _edit(self, issue: JsonObject, record: JsonObject) -> None:
        for name, text in _texts(issue).items():
            if digest(text) == record[name]:
                continue
            is_a_colleagues = await self.client.is_trusted(issue["user"])
            editor = issue["user"] if is_a_colleagues else await self._timeline(issue).editor_of(name)
            if editor and await self.client.is_trusted(editor):
                sender = Sender(Actor("person", editor["login"]))
                await self._send_edit(issue, record["ticket"], sender, {name: text})
            else:
                await self._say(issue, _EDIT_IGNORED)
            record[name] = digest(text)

    async def _send_edit(self, issue: JsonObject, ticket: int, sender: Sender, edit: JsonObject) -> None:
        try:
            await self.connection.service.replies.edit(sender, ticket, edit)
        except BideError as error:
            if await self._has_ended(ticket):
                return
            if error.code in ("store_error", "ticket_ended", "out_of_date"):
                raise TryLater from None
            await self._say(issue, f"The ticket was not edited. {error}")

    async def _has_ended(self, ticket: int) -> bool:
        return (await self.connection.service.tickets.show(ticket)).phase.startswith("ended")

    async def _stop(self, ticket: int, by: JsonObject | None, why: str, when: str = "") -> None:
        if await self._has_ended(ticket):
            return
        service = self.connection.service
        sender = Sender(Actor("person", by["login"] if by else "GitHub"), f"github {why} {when}")
        try:
            await service.replies.note(Sender(BIDE, sender.key), ticket, why)
            await service.replies.control(sender, ticket, Stop())
        except BideError:
            if not await self._has_ended(ticket):
                raise TryLater from None

    async def _follow_up(self, issue: JsonObject, record: JsonObject, event: JsonObject | None) -> None:
        """Run an ended ticket again, with what has been written since it ended."""
        number, by = str(issue["number"]), event["actor"] if event else issue["user"]
        was_reopened = event["event"] == "reopened" if event else record.get("is_closed")
        count = record.get("follow_ups", 0)
        if not (by and await self.client.is_trusted(by)):
            await self._say(issue, _NOT_FOLLOWED_UP, count)
            return
        comments = await self.comments.trusted(number, record["heard"])
        said = _quoted([it for it in comments if not await self.comments.form_with_a_password(record["ticket"], it)])
        text = f"I have {'reopened the issue' if was_reopened else 'labelled the issue again'}, so it needs more work."
        sender = Sender(Actor("person", by["login"]), f"github follow-up {count}")
        try:
            await self.connection.service.replies.control(
                sender, record["ticket"], Retry(say=f"{text}\n\n{said}".strip())
            )
        except BideError as error:
            if error.code == "store_error":
                raise TryLater from None
            why = await self.comments.fit_to_post(error, record["ticket"])
            await self._say(issue, f"Ticket {record['ticket']} was not run again. {why}", count)
        else:
            record["follow_ups"] = count + 1

    async def look_for_those_that_have_gone(self) -> None:
        """An issue that is deleted or moved is in no list of changes. It is only missing from that of the open ones."""
        records, running = self.connection.records, set(await self.connection.service.tickets.numbers(TicketFilter()))
        expected = {it["issue"]: int(id) for id, it in (await records.under("ticket")).items() if int(id) in running}
        if not expected:
            return
        listed = {str(it["number"]) for it in await self.client.all("issues", state="open", labels=self.settings.label)}
        for number in expected.keys() - listed:
            if time.monotonic() < self._found_until.get(number, 0):
                continue
            if issue := await self._if_it_is_still_here(number):
                await self.take_in(issue)
                self._found_until[number] = time.monotonic() + _SECONDS_TO_BELIEVE_IT_IS_THERE
            else:
                await self._stop(expected[number], None, f"Issue {number} was deleted, or moved to another repository.")
                await records.remove(f"issue/{number}")
                await records.remove(f"ticket/{expected[number]}")

    async def _if_it_is_still_here(self, number: str) -> JsonObject | None:
        try:
            issue = dict(await self.client.get(f"issues/{number}"))
        except NotFound:
            return None
        # GitHub redirects to an issue that has moved, but also to a repository that has been renamed.
        here = f"/{(await self.client.get(''))['full_name']}/issues/{number}"
        return issue if issue["html_url"].casefold().endswith(here.casefold()) else None
