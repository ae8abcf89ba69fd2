"""The selected row: its card and form, or its ticket, and the ticket's history and transcript as they grow."""

import time
from collections.abc import Iterator

from rich.console import Group, RenderableType
from rich.text import Text
from textual.app import ComposeResult
from textual.containers import VerticalScroll
from textual.widgets import Static

from orchestrator.service.service import Service
from orchestrator.ui.cockpit.board import Row
from orchestrator.ui.cockpit.form import Form
from orchestrator.ui.display import views
from orchestrator.ui.display.cards import card_body
from orchestrator.ui.display.terminal import make_plain_console, one_line, plain
from orchestrator.ui.display.transcripts import entry_lines
from schemas.attentions import Attention
from schemas.tickets import Card, Ticket

_EVENTS = 30
_HISTORY_LINES = 60
_RESULT_LINES = 5


class Detail(VerticalScroll, can_focus=False):
    def __init__(self, service: Service) -> None:
        super().__init__()
        self.row: Row | None = None
        self.ticket: Ticket | None = None
        self.attentions: tuple[Attention, ...] = ()
        """The Attentions on the card. Only the person's own keys change which these are."""
        self.seen: dict[int, int] = {}
        """For each ticket on the card, how many of its events the card accounts for."""
        self.shown_at = 0.0
        self._service = service
        self._forms: dict[str, Form] = {}
        self._drawn: object = None
        self._is_following = False

    def compose(self) -> ComposeResult:
        yield Static(id="closed")
        yield Static(id="card")
        yield Static(id="history")

    @property
    def form(self) -> Form | None:
        return self._forms.get(self.attentions[0].id) if self.attentions else None

    async def show(self, row: Row | None, otherwise: str) -> None:
        """A form that has text in it is only hidden, so the text is there when the person comes back."""
        await self._put_form_away()
        self.row, self.ticket, self._drawn, self.seen = row, None, None, {}
        self.attentions = row.attentions if row else ()
        if row and not row.attentions:
            self.attentions = tuple((await self._service.tickets.show(row.ticket)).attentions[:1])
        if self.attentions and "answer" in self.attentions[0].replies:
            first = self.attentions[0]
            if first.id not in self._forms:
                self._forms[first.id] = Form(first.form)
                await self.mount(self._forms[first.id], after="#card")
            self._forms[first.id].display = True
        if row is None:
            self.border_title = None
            self._write(closed=None, card=Text(otherwise), history=None)
        self._follow_the_work(False)
        await self.redraw()
        self.shown_at = time.monotonic()

    async def _put_form_away(self) -> None:
        if form := self.form:
            form.display = False
            if not any(getattr(control, "value", "") for control in form.controls):
                await self.forget_form()

    async def forget_form(self) -> None:
        if self.form:
            await self._forms.pop(self.attentions[0].id).remove()

    async def redraw(self) -> None:
        if not self.row:
            return
        others = {attention.ticket for attention in self.attentions} - {self.row.ticket}
        tickets = await self._service.tickets.some({self.row.ticket, *others})
        entries = await self._service.feed.end_of_transcript(self.row.ticket, _EVENTS)
        state = {ticket.id: ticket.updated_at for ticket in tickets}, entries[-1:], self.size.width
        if state == self._drawn:
            return
        ticket, cards = await self._read_cards(self.row.ticket)
        for other in others:
            cards |= (await self._read_cards(other))[1]
        closed = [
            await self._service.inbox.how_it_closed(shown.id) for shown in self.attentions if shown.id not in cards
        ]
        console = make_plain_console(max(self.size.width - 2, 20))
        events = await self._service.feed.history(ticket.id, _EVENTS)
        timed = [(event.at, views.event_line(event, console)) for event in events if not views.is_routine(event)]
        timed += [(entry.at, entry_lines(entry, _RESULT_LINES)) for entry in entries]
        lines = [line for _, line in sorted(timed, key=lambda pair: pair[0])[-_EVENTS:]]
        history = Text("\n").join(Text("\n").join(lines).split()[-_HISTORY_LINES:])
        self.ticket, self._drawn = ticket, state
        shown = [cards.get(attention.id) or Card(attention=attention, ticket=ticket) for attention in self.attentions]
        self.border_title = one_line(_title(ticket, self.attentions))
        self._write(
            closed=plain("\n".join(closed)),
            card=Group(*(_cards(shown) if shown else _ticket(ticket))),
            history=history if len(shown) < 2 else None,
        )
        is_working = not shown and ticket.phase == "working"
        if is_working != self._is_following:
            self._follow_the_work(is_working)

    def _follow_the_work(self, follows: bool) -> None:
        """A working ticket's card stays at its latest lines, unless the person scrolls up. Others start at the top."""
        self._is_following = follows
        # An anchor would push lines that all fit to the bottom of the card.
        is_anchored = follows and self.show_vertical_scrollbar
        self.anchor(is_anchored)
        if not is_anchored:
            self.scroll_home(animate=False, immediate=True, force=True)

    def watch_show_vertical_scrollbar(self) -> None:
        if self._is_following:
            self.call_after_refresh(lambda: self._follow_the_work(self._is_following))

    async def _read_cards(self, number: int) -> tuple[Ticket, dict[str, Card]]:
        ticket, cards = await self._service.inbox.cards(number)
        on_the_card = [attention.id for attention in self.attentions if attention.ticket == number]
        # An Attention that opens later is not put on the card, so the person has not seen the ticket as it is now.
        if number not in self.seen or all(attention.id in on_the_card for attention in ticket.attentions):
            self.seen[number] = ticket.events
        return ticket, {card.attention.id: card for card in cards}

    def _write(self, **parts: RenderableType | None) -> None:
        for name, content in parts.items():
            part = self.query_one(f"#{name}", Static)
            part.update(content or "")
            part.display = bool(content)


def _title(ticket: Ticket, attentions: tuple[Attention, ...]) -> str:
    if len(attentions) > 1:
        return f"{attentions[0].kind} for {len(attentions)} tickets together (g takes them apart)"
    about = f"{attentions[0].id} {attentions[0].kind}" if attentions else f"{ticket.id} {ticket.phase}"
    return f"{about} · {ticket.title} · {ticket.executor}" + (f" in {ticket.repo}" if ticket.repo else "")


def _cards(cards: list[Card]) -> Iterator[RenderableType]:
    yield from views.origin(cards[0].ticket)
    yield from card_body(cards[0], with_fields=False)
    for card in cards if len(cards) > 1 else ():
        attention = card.attention
        yield Text.assemble((f"{attention.id:<8}", "bold magenta"), one_line(attention.title))
        if attention.prompt != cards[0].attention.prompt:
            yield plain(f"        {attention.prompt}", "bold")
        yield from (plain(f"        Unread, from {message.by}: {message.text}", "magenta") for message in card.unread)


def _ticket(ticket: Ticket) -> Iterator[RenderableType]:
    yield from list(views.details(ticket))[1:]
    if ticket.attentions:
        yield plain(f"{ticket.attentions[0].id} has opened. Enter shows it.", "bold yellow")
