"""The cockpit: a list above, the selected card below.

The store's changes redraw it, but only the person's own keys change which card is selected.
"""

import asyncio
import time
from contextlib import aclosing
from functools import partial
from typing import ClassVar

from rich.text import Text
from textual import events
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.css.query import NoMatches
from textual.widgets import Static

from orchestrator.service.service import Service
from orchestrator.ui.cockpit import keys, text_box
from orchestrator.ui.cockpit.actions import CardActions, new_ticket
from orchestrator.ui.cockpit.board import Board
from orchestrator.ui.cockpit.detail import Detail
from orchestrator.ui.cockpit.dialogs import Page, Prompt
from orchestrator.ui.cockpit.form import Choice
from orchestrator.ui.cockpit.listing import Listing
from orchestrator.ui.cockpit.review import Drafts
from orchestrator.ui.display import views
from orchestrator.ui.display.digest import digest_screen
from orchestrator.ui.display.terminal import one_line, plain
from schemas.comments import with_comments
from schemas.errors import BideError
from schemas.events import Event, EventFilter
from schemas.forms.typed import fold

TO_SEE_A_CARD = 0.25
"""A key that comes within this many seconds of a new card was meant for the card before, and is dropped."""
_FILTER = "Words that a row must have"


class Cockpit(App[None], inherit_bindings=False):
    TITLE = "bide"
    CSS_PATH = "cockpit.tcss"
    ENABLE_COMMAND_PALETTE = False
    # With priority, each key is done before the next is read, so fast typing lands in the dialog that it opened.
    BINDINGS: ClassVar[list[BindingType]] = [
        *{
            (key.keys, key.action): Binding(key.keys, key.action, priority=True) for key in keys.KEYS if key.action
        }.values(),
        *(Binding(str(number), f"pick({number})", priority=True) for number in range(1, 10)),
        Binding("escape", "leave", priority=True),
        Binding("ctrl+c,ctrl+q", "exit", priority=True),
    ]

    def __init__(self, service: Service) -> None:
        super().__init__()
        self._service = service
        self.board, self.listing, self.detail = Board(service), Listing(), Detail(service)
        self._status, self._said, self._hints = Static(id="status"), Static(id="said"), Static(id="hints")
        self._in_inbox, self._has_drawn, self._key_at = True, False, 0.0
        self._lock = asyncio.Lock()
        self._drafts: dict[str, Drafts] = {}
        self.expects_a_scheduler = False
        """Whether one has had its time to start, so that it is worth saying if there is none."""

    def compose(self) -> ComposeResult:
        yield from (self._status, self.listing, self.detail, self._said, self._hints)

    def on_mount(self) -> None:
        self._main_screen = self.screen
        self.run_worker(self._follow())

    async def _follow(self) -> None:
        """Redraw after every change. If the store fails, say so and start again."""
        while True:
            try:
                await self._redraw_on_each_change()
            except BideError as error:
                self.warn(error.message)
                await asyncio.sleep(1)
            except NoMatches:
                if self.is_running:
                    raise
                return  # The cockpit closed in the middle of a redraw.

    async def _redraw_on_each_change(self) -> None:
        feed = self._service.feed
        async with aclosing(feed.follow(await feed.position(), EventFilter(types=("notified",)))) as batches:
            async for batch in batches:
                started = time.monotonic()
                if batch.events:
                    self._announce(batch.events[-1])
                await self._update()
                # Resting for longer than a redraw takes leaves most of the time to keys and to the scheduler.
                await asyncio.sleep(max(0.1, min(2 * (time.monotonic() - started), 2)))

    def _announce(self, notified: Event) -> None:
        self._said.update(one_line(f"Ticket {notified.ticket}: {notified.text}", "magenta"))
        self.bell()

    async def _update(self, moves_on: bool = False) -> None:
        """Redraw everything. The selected row stays selected, unless this `moves_on` to whatever is in its place."""
        listing, board = self.listing, self.board
        async with self._lock:
            if await board.inbox.refresh() and self._has_drawn:
                self.bell()
            self._has_drawn = True
            keep = None if moves_on else listing.row
            rows = await board.inbox_rows(keep) if self._in_inbox else await board.ticket_rows()
            listing.open_ids = board.inbox.open
            listing.update(rows if not keep or keep in rows else [keep, *rows], keep)
            await self._load_rows()
            if moves_on or not (listing.row and self.detail.row):
                await self._show()
            else:
                await self.detail.redraw()
            await self._draw_status()

    async def _load_rows(self) -> None:
        tickets = await self._service.tickets.some(self.listing.on_screen())
        self.listing.tickets = {ticket.id: ticket for ticket in tickets}
        self.listing.refresh()

    async def _show(self) -> None:
        nothing = "Nothing is waiting for you." if self._in_inbox else "There are no tickets."
        self._main_screen.set_focus(self.listing)
        await self.detail.show(
            self.listing.row, "Nothing matches. esc clears the filter." if self.board.filter else nothing
        )
        self._hints.update(keys.hints(self._offers))

    async def _draw_status(self) -> None:
        counts, holds = await self._service.tickets.counts(), await self._service.admin.holds()
        tabs = {
            f" Inbox {len(self.board.inbox.open)} ": self._in_inbox,
            f" Tickets {sum(counts.values())} ": not self._in_inbox,
        }
        work = f"  {views.at_work(counts)}"
        notes = [f"  {hold.describe()}" for hold in holds]
        notes += [f"  {problem}" for problem in await self._service.sources.problems()]
        if self.expects_a_scheduler and not await self._service.admin.schedulers():
            work, notes = "", ["  No scheduler. Start one: bide run --detach", *notes]
        if self.board.filter:
            notes.insert(0, f"  filter: {self.board.filter}")
        drawn = [(name, "bold reverse" if is_shown else "") for name, is_shown in tabs.items()]
        self._status.update(Text.assemble(("bide ", "bold"), *drawn, (work, "dim"), plain("".join(notes), "yellow")))

    def warn(self, text: str) -> None:
        self.notify(plain(text).plain, severity="warning", markup=False)

    async def _done(self, text: str) -> None:
        self._said.update(one_line(text))
        shown = [attention.id for attention in self.detail.attentions]
        await self._update()
        if shown and not any(id in self.board.inbox.open for id in shown):
            await self.detail.forget_form()
            await self._update(moves_on=self._in_inbox)
        if not self._in_inbox:
            await self._select(self.listing.index)

    # Keys

    @property
    def _offers(self) -> set[keys.Offer]:
        return keys.offers_of(next(iter(self.detail.attentions), None)) if self.detail.row else set()

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.Key) and not event.is_forwarded:
            self._key_at = event.time
        await super().on_event(event)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action in ("exit", "focus_next", "focus_previous"):
            return True
        if self.screen is not self._main_screen:
            return False
        if self.focused not in (self.listing, None):
            return action in ("enter", "leave") or (action == "pick" and isinstance(self.focused, Choice))
        return action != "card" or keys.applies(f"card({', '.join(map(repr, parameters))})", self._offers)

    def _card_actions(self) -> CardActions | None:
        detail = self.detail
        if not detail.ticket or self._key_at < detail.shown_at + TO_SEE_A_CARD:
            return None
        drafts = self._drafts.setdefault(detail.attentions[0].id, {}) if detail.attentions else {}
        return CardActions(self._service, detail.ticket.id, detail.attentions, dict(detail.seen), self._done, drafts)

    async def action_card(self, name: str, *arguments: object) -> None:
        try:
            actions = self._card_actions()
            dialog = await getattr(actions, name)(*arguments) if actions else None
            if dialog:
                await self.push_screen(dialog)
        except BideError as error:
            self.warn(error.message)

    async def action_enter(self) -> None:
        form = self.detail.form
        if form is None:
            # On a ticket's own card, this shows an Attention that has opened since.
            if self.detail.row and not self.detail.attentions:
                await self._select(self.listing.index)
            return
        at = form.controls.index(self.focused) + 1 if self.focused in form.controls else 0
        if at < len(form.controls):
            self.screen.set_focus(form.controls[at])
            self._hints.update(Text(f"enter goes on, then sends · {text_box.KEYS} · esc leaves"))
        else:
            await self._send_form()

    async def _send_form(self) -> None:
        # The control may not yet have read the keys that were typed before this one.
        if self.focused:
            caught_up = asyncio.Event()
            self.screen.call_later(partial(self.focused.call_later, caught_up.set))
            await caught_up.wait()
        try:
            if form := self.detail.form:
                await self.action_card("answer", form.values())
        except BideError as error:
            self.warn(error.message)

    async def action_pick(self, number: int) -> None:
        form = self.detail.form
        choice = form.controls[0] if form and form.controls and self.focused is self.listing else self.focused
        if self._card_actions() and isinstance(choice, Choice) and number <= len(choice.offered):
            choice.highlighted = number - 1
            self.screen.set_focus(choice)
            await self.action_enter()

    async def action_leave(self) -> None:
        if self.focused is self.listing and self.board.filter:
            await self._filter({_FILTER: ""})
        self.screen.set_focus(self.listing)
        self._hints.update(keys.hints(self._offers))

    async def action_move(self, by: int) -> None:
        await self._select(self.listing.index + by)

    async def on_listing_moved(self, moved: Listing.Moved) -> None:
        await (self._load_rows() if moved.to is None else self._select(moved.to))

    async def _select(self, index: int) -> None:
        async with self._lock:
            left = self.listing.row
            self.listing.point_at(index)
            if left and left is self.listing.row and left.attentions and left.key not in self.board.inbox.open:
                self.listing.update([row for row in self.listing.rows if row is not left], None)
            await self._show()
            await self._load_rows()

    def action_scroll(self, pages: int) -> None:
        self.detail.scroll_relative(y=pages * (self.detail.size.height - 2), animate=False)

    async def action_apart(self) -> None:
        self.board.apart.update(attention.id for attention in self.detail.attentions)
        await self._update(moves_on=True)

    async def action_switch(self) -> None:
        async with self._lock:
            self._in_inbox = not self._in_inbox
            self.listing.set_class(not self._in_inbox, "tall")
            self.listing.update([], None)
        await self._update(moves_on=True)

    async def action_filter(self) -> None:
        await self.push_screen(Prompt("Filter", {_FILTER: self.board.filter}, self._filter))

    async def _filter(self, typed: dict[str, str]) -> None:
        self.board.filter = fold(typed[_FILTER])
        self.listing.point_at(0)
        await self._update(moves_on=True)

    async def action_submit(self) -> None:
        await self.push_screen(new_ticket(self._service, self._done))

    async def action_queue(self) -> None:
        lines = [
            one_line(f"{it.ticket:>5}  {it.title}: into {it.target}. It waits for {it.reason}.")
            for it in await self._service.tickets.queue()
        ]
        await self.push_screen(Page("The merge queue", lines or [one_line("Nothing waits to land.")]))

    async def action_digest(self) -> None:
        digest = await self._service.digests.since("12h")
        lines = digest_screen(digest, self.size.width - 4, self.size.height - 3)
        await self.push_screen(Page("The last 12 hours", lines))

    async def action_help(self) -> None:
        await self.push_screen(Page("Keys", keys.help_page()))

    def unsent_comments(self) -> str:
        """Return the comments that were written and never sent, so that the person can be given them back."""
        unsent = {id: [*drafts.values()] for id, drafts in self._drafts.items() if drafts}
        return "\n\n".join(
            with_comments(f"Your comments on {id} were not sent:", it) or "" for id, it in unsent.items()
        )

    def action_exit(self) -> None:
        self.exit()
