"""A ticket is one thread. A reply in it is a message, a mention of the bot is a new ticket, and a button is a reply."""

import hashlib
import time
from abc import abstractmethod
from collections.abc import Awaitable, Collection
from dataclasses import dataclass
from datetime import UTC, datetime

import anyio

from orchestrator.service.service import Service
from orchestrator.service.sources import Records
from orchestrator.sources.cards import TOO_LONG, fits, has_a_password, shows_similar
from orchestrator.sources.chat import controls
from orchestrator.sources.chat.controls import Entries
from orchestrator.sources.chat.settings import Chat
from orchestrator.sources.posting import asking_for_a_password, key_for, leave_out, post_once
from orchestrator.sources.source import Connection, Declined, Post, Unavailable
from schemas.actors import Actor, Sender
from schemas.attentions import Attention
from schemas.errors import BideError
from schemas.text.cutting import beginning
from schemas.tickets import Card, Ticket, TicketFilter

_NOT_LISTED = "Only the people in this source's list in bide.toml are obeyed, so that was not. Your id is {}."
_NO_PASSWORDS = "{} asks for a password, and none is taken from a chat, so nothing was passed on."
_LONGEST_TITLE, _SECONDS_OF_OVERLAP = 200, 300
CHANNEL = ""
"""The place of a post that starts a thread."""


@dataclass(frozen=True)
class Message:
    """Something that a person has written in the channel."""

    id: str
    thread: str
    """The id of the message that starts its thread, which may be its own."""
    author: str
    text: str
    mentions_the_bot: bool
    sent_at: float
    has_files: bool = False


class ChatConnection(Connection):
    seconds_between_polls = 600
    """Events arrive over a socket. A poll finds those that were sent while it was down."""

    def __init__(self, service: Service, records: Records, settings: Chat) -> None:
        super().__init__(service, records)
        self._chat = settings
        self._one_message_at_a_time = anyio.Lock()

    @abstractmethod
    async def messages_since(self, since: float, threads: Collection[str]) -> list[Message]:
        """Return what people have written since that time, in the channel and in those threads."""

    async def poll(self) -> None:
        now, record = time.time(), await self.records.get("since")
        if record:
            places = {int(ticket): it["thread"] for ticket, it in (await self.records.under("ticket")).items()}
            open_now = await self.service.tickets.numbers(TicketFilter())
            since = max(record["time"] - _SECONDS_OF_OVERLAP, record["first"])
            found = await self.messages_since(since, [places[ticket] for ticket in open_now if ticket in places])
            for message in sorted(found, key=lambda message: message.sent_at):
                if message.sent_at >= since:
                    await self.hear(message)
        await self.records.put("since", {"first": record.get("first", int(now)), "time": now})

    async def place_of(self, ticket: Ticket, has_a_card: bool) -> str | None:
        # The thread that a mention has begun is recorded under this lock, just after its ticket is made.
        async with self._one_message_at_a_time:
            thread: str | None = (await self.records.get(f"ticket/{ticket.id}")).get("thread") or self._origin_of(
                ticket
            )
        label = self._chat.label
        if not thread and has_a_card and (not label or label.casefold() in map(str.casefold, ticket.labels)):
            thread = await self._start_a_thread(ticket)
        if thread:
            await self._link(ticket.id, thread)
        return thread

    async def _start_a_thread(self, ticket: Ticket) -> str:
        key = key_for(ticket, "thread")
        try:
            return await post_once(self, CHANNEL, Post(key, f"Ticket {ticket.id}: {ticket.title}"))
        except Declined:
            # A service can refuse a title, such as one with a telephone number, and still take the ticket's cards.
            return await post_once(self, CHANNEL, Post(key_for(ticket, "plain thread"), f"Ticket {ticket.id}"))

    def _origin_of(self, ticket: Ticket) -> str | None:
        """The key of a ticket that was submitted here names its thread, in case a crash kept that from its record."""
        prefix = f"{self._chat.channel} "
        return ticket.key.removeprefix(prefix) if ticket.key and ticket.key.startswith(prefix) else None

    async def _link(self, ticket: int, thread: str) -> None:
        if not await self.records.get(f"ticket/{ticket}"):
            await self.records.put(f"thread/{thread}", {"ticket": ticket})
            await self.records.put(f"ticket/{ticket}", {"thread": thread})

    def _person(self, id: str) -> Actor:
        if id not in self._chat.people:
            raise BideError("forbidden", _NOT_LISTED.format(id))
        return Actor("person", self._chat.people[id])

    async def hear(self, message: Message) -> None:
        """It may come more than once. What a person is told of it is posted once too."""
        name = f"heard/{message.id}"
        async with self._one_message_at_a_time:
            ticket, record = (
                (await self.records.get(f"thread/{message.thread}")).get("ticket"),
                await self.records.get(name),
            )
            if ticket is None and not message.mentions_the_bot:
                return
            if not record:
                record = {"answer": await self._obey(message, ticket)}
                await self.records.put(name, record)
            if record["answer"]:
                key = hashlib.sha256(f"{self._chat.channel} {message.id}".encode()).hexdigest()[:32]
                try:
                    await post_once(self, message.thread, Post(key, record["answer"]))
                except Declined as error:
                    await leave_out(self, ticket, key, f'The answer "{record["answer"]}"', error)

    async def _obey(self, message: Message, ticket: int | None) -> str:
        """Return what to tell its author, if anything."""
        files = " Files are not taken from here: attach them in bide." if message.has_files else ""
        try:
            by = self._person(message.author)
            shown = await self.service.tickets.show(ticket) if ticket else None
            # After a crash, the mention that made a ticket comes again, and is no message to it.
            if shown is None or shown.data.get("message") == message.id:
                return f"This is ticket {(await self._submit(message, by)).id}.{files}"
            sent_at = datetime.fromtimestamp(message.sent_at, UTC)
            if asking := await asking_for_a_password(self.service, [shown], sent_at):
                advice = "If your message has one, delete the message and change the password."
                return self._no_passwords(asking, advice).message
            receipt = await self.service.replies.say(Sender(by, f"chat {message.id}"), shown.id, message.text)
        except BideError as error:
            if error.code == "store_error":
                raise
            return error.message + files
        noted = "Its executor cannot read a message, so that is only noted." if receipt.text_is_only_noted else ""
        return (noted + files).strip()

    def _no_passwords(self, attention: Attention, advice: str = "") -> BideError:
        where = controls.where_to_reply(attention, self.service.settings.web_url)
        sentences = [_NO_PASSWORDS.format(attention.id), advice, f"Answer it {where}" * (attention.status == "pending")]
        return BideError("invalid_answer", " ".join(filter(None, sentences)))

    async def _submit(self, message: Message, by: Actor) -> Ticket:
        chat, (first, _, rest) = self._chat, message.text.strip().partition("\n")
        fields = {
            "title": beginning(first, _LONGEST_TITLE),
            "body": message.text if len(first) > _LONGEST_TITLE else rest.strip(),
            "data": {"message": message.id},
            "key": f"{chat.channel} {message.thread}",
            "labels": [chat.label] if chat.label else [],
        }
        of_the_chat = {"executor": chat.executor, "repo": chat.repo}
        ticket = await self.service.tickets.submit_one(fields | of_the_chat, by, is_from_a_source=True)
        await self._link(ticket.id, message.thread)
        return ticket

    async def open_card(self, person: str, id: str) -> Card:
        """Return the card that somebody has pressed, if they may and it is still open."""
        self._person(person)
        attention = await self.service.inbox.open_attention(id)
        if has_a_password(attention):
            raise self._no_passwords(attention)
        _, cards = await self.service.inbox.cards(attention.ticket)
        for card in cards:
            if card.attention.id == attention.id:
                return card
        raise BideError("already_resolved", await self.service.inbox.how_it_closed(id))

    async def press(self, person: str, id: str, button: str, entries: Entries, event: str) -> None:
        """Apply a button, with what its fields held. `event` is the same if this press is delivered again."""
        sender, replies = Sender(self._person(person), f"chat {event}"), self.service.replies
        attention, note = await self.service.inbox.attention(id), str(entries.get("note") or "").strip() or None
        # A card that an earlier version posted still has the fields.
        if has_a_password(attention) and (button == "answer" or note):
            raise self._no_passwords(attention)
        edit = controls.read_edit(attention, entries)
        if edit and button not in ("approve", "edit"):
            raise BideError("invalid_answer", "That button would drop your edits. Approve them, or undo them.")
        if button == "answer":
            await replies.answer(sender, id, controls.read_answer(attention, entries))
        elif button in ("reject", "decline"):
            await replies.reject(sender, id, note)
        elif button == "resume":
            await replies.release(sender, id, note)
        elif button in controls.LABELS:
            for card in (await self.service.inbox.cards(attention.ticket))[1]:
                if card.attention.id == attention.id:
                    _require_that_it_was_shown(card, button)
            await replies.approve(sender, id, note, edit, similar=button == "similar")
        else:
            raise BideError("invalid_input", "That is not one of the card's buttons.")


async def try_each(*attempts: Awaitable[object]) -> None:
    """Raise `Unavailable` with all that went wrong, so that one run of `doctor` names every missing permission."""
    problems = []
    for attempt in attempts:
        try:
            await attempt
        except (Unavailable, Declined) as error:
            problems.append(str(error))
    if problems:
        raise Unavailable(" ".join(dict.fromkeys(problems)))


def _require_that_it_was_shown(card: Card, button: str) -> None:
    is_whole = shows_similar if button == "similar" and card.attention.similar else fits
    if not is_whole(card, controls.ROOM):
        raise BideError("invalid_answer", TOO_LONG)
    if card.hand_edits:
        raise BideError("invalid_answer", "Its files have been edited by hand since. Look at that in bide.")
