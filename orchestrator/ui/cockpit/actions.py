"""What each key does to the card that is on screen."""

import asyncio
import shutil
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from rich.text import Text

from orchestrator.service.actors import person
from orchestrator.service.replies import Receipt
from orchestrator.service.service import Service
from orchestrator.ui.cockpit.dialogs import Confirm, Page, Prompt
from orchestrator.ui.cockpit.review import Drafts, ReviewScreen
from orchestrator.ui.display import cards, terminal, ticket_fields, views
from orchestrator.ui.display.attempts import side_by_side
from orchestrator.ui.display.transcripts import entry_lines
from schemas.actors import Sender
from schemas.attentions import Attention
from schemas.comments import with_comments
from schemas.controls import CONTROLS, Control, Retry
from schemas.errors import BideError
from schemas.forms.editing import editable, edits, hint_for
from schemas.values import JsonObject

Done = Callable[[str], Awaitable[None]]
"""Shows a line that says what was done, and moves on to the next card."""
_WHY = "Why, or what should change?"
_MOST_EVENTS = 2000


@dataclass(frozen=True)
class CardActions:
    """These are bound to one card, so that a dialog acts on what it was opened for. A method may return a dialog."""

    service: Service
    ticket: int
    attentions: tuple[Attention, ...]
    seen: dict[int, int]
    """For each ticket on the card, how many events it had when the card was drawn."""
    done: Done
    drafts: Drafts

    @property
    def _tickets(self) -> list[int]:
        return list(dict.fromkeys(attention.ticket for attention in self.attentions)) or [self.ticket]

    @property
    def _ids(self) -> str:
        return ", ".join(attention.id for attention in self.attentions)

    @property
    def _whom(self) -> str:
        noun = "ticket" if len(self._tickets) == 1 else "tickets"
        return f"{noun} {', '.join(map(str, self._tickets))}"

    async def _reply(self, what: str, send: Callable[[Sender, str], Awaitable[Receipt]]) -> None:
        await self._send_all(what, [send(Sender(person()), attention.id) for attention in self.attentions])

    async def _control(self, what: str, send: Callable[[Sender, int], Awaitable[Receipt]]) -> None:
        async def send_as_seen(ticket: int) -> Receipt:
            try:
                return await send(Sender(person(), seen=self.seen.get(ticket, 0)), ticket)
            except BideError as error:
                # The refusal tells the person what has happened, so they have seen it if they try again.
                if error.seen is not None:
                    self.seen[ticket] = error.seen
                raise

        await self._send_all(what, [send_as_seen(ticket) for ticket in self._tickets])

    async def _send_all(self, what: str, sending: Iterable[Awaitable[Receipt]]) -> None:
        """In a group, one that somebody else has decided does not stop the others."""
        results = await asyncio.gather(*sending, return_exceptions=True)
        errors = [result for result in results if isinstance(result, BaseException)]
        if errors and (len(errors) == len(results) or not all(isinstance(error, BideError) for error in errors)):
            raise errors[0]
        receipts = [result for result in results if isinstance(result, Receipt)]
        line = f"{what}."
        if errors or any(receipt.instead for receipt in receipts):
            others = [f"Ticket {it.ticket.id}: {it.instead}" for it in receipts if it.instead]
            done = ", ".join(str(it.ticket.id) for it in receipts if not it.instead)
            line = " ".join([*map(str, errors), *others, f"It was done for ticket {done}." if done else ""])
        if any(receipt.text_is_only_noted for receipt in receipts):
            line += f" {views.ONLY_NOTED}"
        await self.done(line)

    async def answer(self, values: JsonObject) -> None:
        await self._reply(f"Answered {self._ids}", lambda sender, id: self.service.replies.answer(sender, id, values))

    async def approve(self) -> Confirm | None:
        """The worktree may have been edited since the card was drawn, so it is looked at again."""
        found = [await self.service.inbox.hand_edits(attention) for attention in self.attentions]
        unsent = with_comments("These comments are not sent. To send them: esc, then r.", [*self.drafts.values()])
        if any(found):
            text = "\n".join([f"{cards.HAND_EDITS} To include them: esc, then c.", "", *found])
            text += f"\n\n{unsent}" if self.drafts else ""
            return Confirm("Approve without the edits made by hand?", text, lambda _: self._approve())
        if self.drafts:
            return Confirm("Approve, and drop your comments?", unsent or "", lambda _: self._approve())
        await self._approve()
        return None

    async def release(self) -> None:
        await self._reply(f"Released {self._ids}", self.service.replies.release)

    async def _approve(self, edit: JsonObject | None = None) -> None:
        await self._reply(
            f"Approved {self._ids}", lambda sender, id: self.service.replies.approve(sender, id, edit=edit)
        )
        self.drafts.clear()

    async def similar(self) -> None:
        approve = self.service.replies.approve
        await self._reply(f"Approved {self._ids}, and similar", lambda sender, id: approve(sender, id, similar=True))

    async def always(self) -> Confirm:
        always = await self.service.policy.propose_always(person(), self.attentions[0].id)

        async def adopt(_: object) -> None:
            await self._approve()
            self.service.policy.adopt(always)

        return Confirm("Approve, and add to policy.toml?", always.toml or "The policy already allows it.", adopt)

    async def reject(self) -> Prompt:
        async def send(typed: dict[str, str]) -> None:
            note, comments = typed[_WHY].strip() or None, tuple(self.drafts.values())
            await self._reply(
                f"Rejected {self._ids}", partial(self.service.replies.reject, note=note, comments=comments)
            )
            self.drafts.clear()

        count = f", with {len(self.drafts)} {'comment' if len(self.drafts) == 1 else 'comments'}" if self.drafts else ""
        return Prompt(f"Reject {self._ids}{count}", {_WHY: ""}, send)

    async def edit(self) -> Prompt:
        args = self.attentions[0].editable()

        async def send(typed: dict[str, str]) -> None:
            edit = edits(args, typed)
            if not edit:
                raise BideError("invalid_answer", "Nothing is changed. To approve it as it is: esc, then a.")
            await self._approve(edit)

        return Prompt(
            f"Edit and approve {self._ids}",
            editable(args),
            send,
            ["text", "tickets"] if self.attentions[0].plan else [],
            hint_for(args),
        )

    async def message(self, now: bool = False) -> Prompt:
        if self.drafts:
            raise BideError("invalid_input", "A message would send the work back without your comments. Use r.")

        async def send(typed: dict[str, str]) -> None:
            say = partial(
                self.service.replies.say, text=typed["Message"], now=now, uploads=ticket_fields.attached(typed)
            )
            await self._control(f"Sent to {self._whom}", say)

        _, open_cards = await self.service.inbox.cards(self.ticket)
        title, effect = f"{'Interrupt' if now else 'Write to'} {self._whom}", cards.effect_of_a_message(open_cards)
        return Prompt(title, {"Message": "", ticket_fields.ATTACH: ""}, send, text=effect)

    async def interrupt(self) -> Prompt:
        return await self.message(now=True)

    async def control(self, name: str) -> Confirm | None:
        control = CONTROLS[name]()
        if not control.warning:
            await self._send_control(control)
            return None
        text = "\n".join([control.warning, *await self.service.replies.side_effects(control, self.ticket)])
        return Confirm(f"{name.capitalize()} {self._whom}?", text, lambda _: self._send_control(control))

    async def _send_control(self, control: Control) -> None:
        await self._control(f"{control.done} {self._whom}", partial(self.service.replies.control, control=control))

    async def follow_up(self) -> Prompt:
        async def send(typed: dict[str, str]) -> None:
            await self._send_control(Retry(say=typed["Message"]))

        return Prompt(f"Run {self._whom} again, with a message", {"Message": ""}, send)

    async def edit_ticket(self) -> Prompt:
        if len(self._tickets) > 1:
            raise BideError("invalid_input", "This card has several tickets. Take it apart with g, then edit one.")
        fields = ticket_fields.to_edit(await self.service.tickets.show(self.ticket))

        async def send(typed: dict[str, str]) -> None:
            edit = partial(self.service.replies.edit, fields=ticket_fields.changes(fields, typed))
            await self._control(f"Edited {self._whom}", edit)

        hints = "\n".join(f"{name}: {field.hint}" for name, field in fields.items() if field.hint)
        return Prompt(f"Edit {self._whom}", {name: it.shown for name, it in fields.items()}, send, ["Body"], hints)

    async def fork(self) -> Prompt:
        async def send(typed: dict[str, str]) -> None:
            fork = await self.service.tickets.fork(typed["Attention"], person())
            await self.done(f"Forked. {fork.attentions[0].id} is in the inbox.")

        last = await self.service.tickets.last_attention(self.ticket)
        return Prompt("Go back to an Attention, in a new ticket", {"Attention": last}, send)

    async def diff(self) -> ReviewScreen:
        _, open_cards = await self.service.inbox.cards(self.ticket)
        shown = {attention.id for attention in self.attentions}
        for card in open_cards:
            if card.diff and card.attention.id in shown:
                return ReviewScreen(f"Review {self._ids}", card.diff, card.comments, self.drafts, self.reject)
        return ReviewScreen(
            f"Ticket {self.ticket}", await self.service.workspaces.diff(self.ticket), (), self.drafts, None
        )

    async def compare(self) -> Page:
        found = await self.service.tickets.compare(self.ticket)
        drawn = side_by_side(found, terminal.make_plain_console(shutil.get_terminal_size().columns - 8))
        return Page("The attempts. To choose another than this card's: esc, then g", list(drawn.split()))

    async def preview(self) -> Page:
        url = (await self.service.previews.start(person(), self.ticket)).url
        about = f"Open it in a browser on this machine. It ends with the review, or: bide preview {self.ticket} --stop"
        return Page(f"The preview of ticket {self.ticket}", [Text(url, f"link {url}"), Text(), Text(about)])

    async def transcript(self) -> Page:
        lines = [entry_lines(entry) for entry in await self.service.feed.end_of_transcript(self.ticket, _MOST_EVENTS)]
        if len(lines) == _MOST_EVENTS:
            lines.insert(0, terminal.plain(f"For what came earlier: bide transcript {self.ticket}"))
        nothing = [terminal.plain("No agent has said anything on this ticket.")]
        return Page(f"The transcript of ticket {self.ticket}", lines or nothing, from_the_end=True)

    async def history(self) -> Page:
        events, console = (
            await self.service.feed.history(self.ticket, _MOST_EVENTS),
            terminal.make_plain_console(10_000),
        )
        lines = [views.event_line(event, console) for event in events]
        if events and events[0].number > 1:
            lines.insert(0, terminal.plain(f"For what came earlier: bide log {self.ticket}"))
        return Page(f"The history of ticket {self.ticket}", lines, from_the_end=True)


def new_ticket(service: Service, done: Done) -> Prompt:
    async def send(typed: dict[str, str]) -> None:
        ticket = await service.tickets.submit_one(
            ticket_fields.submission(typed), person(), ticket_fields.attached(typed)
        )
        await done(f"Submitted ticket {ticket.id}.")

    executor = service.settings.default_executor or next(iter(service.admin.executors()), "")
    fields = ticket_fields.to_submit(executor, service.repository_around(Path()))
    return Prompt("Submit a ticket", fields, send, long=["Body"])
