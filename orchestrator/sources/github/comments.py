"""Obeys the comments of people with write access, each once. Nobody else's reaches a ticket."""

import re
import shlex
from dataclasses import dataclass
from datetime import UTC, datetime

from orchestrator.sources.cards import TOO_LONG, fits, has_a_password, page_of
from orchestrator.sources.github import wording
from orchestrator.sources.github.client import Client, is_a_bot
from orchestrator.sources.posting import asking_for_a_password, key_for, post_once
from orchestrator.sources.source import Connection, Declined, Post
from schemas.actors import Actor, Sender
from schemas.attentions import Attention
from schemas.errors import BideError
from schemas.forms.typed import read_answer
from schemas.values import JsonObject

_IS_A_COMMAND = re.compile(r"`*/bide\b", re.IGNORECASE)
_COMMAND = re.compile(
    r"`*/bide\s+(approve|reject|answer|resume)\s+#?(\d+\.\d+)`*(?:[\s:,]+(.*))?", re.IGNORECASE | re.DOTALL
)
_NO_WRITE_ACCESS = "Only somebody with write access to this repository can give bide a command."
_NO_PASSWORDS = (
    "{} asks for a password, and none is taken from GitHub, so nothing was passed on.\n"
    "Delete your comment if it has one, and change the password."
)
_MOST_CHILDREN = 1000
_IN_PUBLIC = {
    "not_found": "No Attention has that id.",
    "already_resolved": "That Attention has been decided or withdrawn already.",
    "expired": "That Attention has expired.",
    "out_of_date": "The ticket has changed meanwhile.",
    "invalid_config": "There is a mistake in the project's configuration.",
    "ticket_ended": "The ticket has ended.",
    "too_large": "It is too long.",
    "workspace_error": "The work cannot be merged as things stand.",
}


class TryLater(Exception):
    """The ticket is in the middle of being accepted, and takes no message just now."""


def text_of(comment: JsonObject) -> str:
    return str(comment.get("body") or "").replace("\r\n", "\n").strip()


def is_a_command(comment: JsonObject) -> bool:
    return _IS_A_COMMAND.match(text_of(comment)) is not None


@dataclass
class Comments:
    connection: Connection
    client: Client

    async def _since(self, issue: str, after: int) -> list[JsonObject]:
        found = [it for it in await self.client.all(f"issues/{issue}/comments") if it["id"] > after and text_of(it)]
        return sorted((it for it in found if not text_of(it).startswith(wording.OWN)), key=lambda it: it["id"])

    async def trusted(self, issue: str, after: int) -> list[JsonObject]:
        """Return the comments on an issue or a pull request that are to be obeyed, oldest first."""
        return [it for it in await self._since(issue, after) if await self.client.is_trusted(it["user"])]

    async def obey_new(self, issue: str, name: str, record: JsonObject) -> None:
        """`record` is stored under `name`, and has the ticket and the id of the last comment that was obeyed."""
        for comment in await self._since(issue, record["comment"]):
            user, ticket = comment["user"], record["ticket"]
            if await self.client.is_trusted(user):
                sender = Sender(Actor("person", user["login"]), f"github comment {comment['id']}")
                if not await self.is_refused_as_a_password(issue, ticket, sender, comment):
                    await self.obey(issue, ticket, sender, text_of(comment), is_a_command(comment))
            elif is_a_command(comment):
                await self.refuse_an_outsider(issue, ticket, user)
            else:
                continue
            record["comment"] = comment["id"]
            await self.connection.records.put(name, record)

    async def refuse_an_outsider(self, issue: str, ticket: int, user: JsonObject | None) -> None:
        """Each is told once, so that nobody can use up what bide may post in an hour."""
        if user and not is_a_bot(user):
            sender = Sender(Actor("person", user["login"]), f"github outsider {user['login']} on {issue}")
            await self.say_why(issue, ticket, sender, _NO_WRITE_ACCESS)

    async def form_with_a_password(self, ticket: int, written: JsonObject) -> Attention | None:
        """Return one that a comment or a review may be meant for. The cards of a ticket's children are there too."""
        service = self.connection.service
        family = [await service.tickets.show(ticket)]
        for parent in family:  # The list grows during the loop.
            family += await service.tickets.children(parent.id, _MOST_CHILDREN)
        time = written.get("submitted_at") or written.get("created_at")
        return await asking_for_a_password(service, family, datetime.fromisoformat(time) if time else datetime.now(UTC))

    async def is_refused_as_a_password(self, issue: str, ticket: int, sender: Sender, written: JsonObject) -> bool:
        """Refuse a person's words while a password is asked for, since a message is stored and shown as it is."""
        command = _COMMAND.fullmatch(text_of(written))
        has_no_words = command is not None and not command[3]
        if has_no_words or not (form := await self.form_with_a_password(ticket, written)):
            return False
        text, page = _NO_PASSWORDS.format(form.id), None
        if form.status == "pending":
            text += "\nAnswer it in the web app, or with: bide inbox"
            page = page_of(form, self.connection.service.settings.web_url)
        await self.say_why(issue, ticket, sender, text, page)
        return True

    async def obey(self, issue: str, ticket: int, sender: Sender, text: str, is_a_reply: bool = False) -> None:
        """If it is refused, say why on the issue."""
        service = self.connection.service
        try:
            if is_a_reply:
                await self._reply(ticket, sender, text)
            elif (await service.replies.say(sender, ticket, text)).text_is_only_noted and sender.actor.is_person:
                await self.say_why(issue, ticket, sender, "Its executor cannot read a message, so that is only noted.")
        except BideError as error:
            has_ended = (await service.tickets.show(ticket)).phase.startswith("ended")
            if error.code == "store_error" or (error.code == "ticket_ended" and not has_ended):
                raise TryLater from None
            # People go on talking on an issue that is done with.
            if is_a_reply or not has_ended:
                await self.say_why(issue, ticket, sender, await self.fit_to_post(error, ticket))

    async def fit_to_post(self, error: BideError, ticket: int) -> str:
        """A refusal lists what else is open, with its arguments."""
        is_public = not (await self.client.get(""))["private"]
        is_safe = not is_public or error.code in ("invalid_answer", "invalid_input")
        if is_safe:
            return error.message.partition("Open on ticket")[0]
        return f"That was not applied. {_IN_PUBLIC.get(error.code, error.code)} The rest is in: bide show {ticket}"

    async def say_why(self, issue: str, ticket: int, sender: Sender, text: str, page: str | None = None) -> None:
        key = key_for(await self.connection.service.tickets.show(ticket), sender.key or "")
        try:
            await post_once(self.connection, issue, Post(key, f"{sender.actor}: {text}", page=page))
        except Declined:
            return  # The issue may be locked.

    async def _reply(self, ticket: int, sender: Sender, text: str) -> None:
        service, command = self.connection.service, _COMMAND.fullmatch(text)
        if not command:
            raise BideError(
                "invalid_input", "Write /bide approve, reject, answer or resume, and then an id such as 12.3."
            )
        verb, rest = command[1].lower(), (command[3] or "").strip()
        attention = await service.inbox.attention(command[2])
        if ticket not in await service.tickets.line_of(attention.ticket):
            raise BideError("invalid_input", f"{attention.id} is not about ticket {ticket}. Check the id.")
        if verb == "reject":
            await service.replies.reject(sender, attention.id, rest or None)
        elif verb == "resume":
            await service.replies.release(sender, attention.id, rest or None)
        elif verb == "approve":
            _, cards = await service.inbox.cards(attention.ticket)
            if any(card.attention.id == attention.id and not fits(card, wording.ROOM) for card in cards):
                raise BideError("invalid_answer", TOO_LONG)
            await service.replies.approve(sender, attention.id, rest or None)
        elif has_a_password(attention):
            raise BideError("invalid_answer", _NO_PASSWORDS.format(attention.id))
        else:
            await service.replies.answer(
                sender, attention.id, read_answer(attention.form, _words(attention.form, rest))
            )


def _words(form: JsonObject | None, text: str) -> list[str]:
    """The answer to one field is taken whole. Several are split as a shell would, but a backslash stays one."""
    if form is None or len(form["properties"]) == 1:
        return [text] if text else []
    words = shlex.shlex(text.translate(str.maketrans("“”", '""')), posix=True)
    words.whitespace_split, words.commenters, words.escape, words.quotes = True, "", "", '"'
    try:
        return list(words)
    except ValueError:
        raise BideError("invalid_answer", 'A quotation mark is not closed. Write FIELD="two words".') from None
