"""The cockpit: a list above, the selected card below.

The store's changes redraw it, but only the person's own keys change which card is selected.
"""

import asyncio
import time
from functools import partial
from typing import ClassVar

from rich.text import Text
from textual import events
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.css.query import NoMatches
from textual.widgets import Static

from orchestrator.api.backend import Backend
from orchestrator.cockpit import keys
from orchestrator.cockpit.board import Board
from orchestrator.cockpit.deeds import Deeds, new_ticket
from orchestrator.cockpit.detail import Detail
from orchestrator.cockpit.dialogs import Page, Prompt
from orchestrator.cockpit.form import Choice
from orchestrator.cockpit.listing import Listing
from orchestrator.display import views
from orchestrator.display.terminal import one_line, plain
from orchestrator.lifecycle.view import view
from orchestrator.store.changes import Alarm
from schemas.errors import BideError
from schemas.typed import fold

TO_SEE_A_CARD = 0.25
"""Seconds. A key that comes sooner was meant for the card before."""
_FILTER = "Words that a row must have"


class Cockpit(App[None], inherit_bindings=False):
    TITLE = "bide"
    CSS_PATH = "cockpit.tcss"
    ENABLE_COMMAND_PALETTE = False
    # With priority, each key is done before the next is read, so fast typing lands in the dialog that it opened.
    BINDINGS: ClassVar[list[BindingType]] = [
        *{key.keys: Binding(key.keys, key.action, priority=True) for key in keys.KEYS if key.action}.values(),
        *(Binding(str(number), f"pick({number})", priority=True) for number in range(1, 10)),
        Binding("escape", "leave", priority=True),
        Binding("ctrl+c,ctrl+q", "exit", priority=True),
    ]

    def __init__(self, backend: Backend) -> None:
        super().__init__()
        self._backend, self._store = backend, backend.project.store
        self.board, self.listing, self.detail = Board(self._store), Listing(), Detail(backend)
        self._status, self._said, self._hints = Static(id="status"), Static(id="said"), Static(id="hints")
        self._in_inbox, self._key_at, self._position = True, 0.0, -1
        self._alarm, self._lock = Alarm(), asyncio.Lock()

    def compose(self) -> ComposeResult:
        yield from (self._status, self.listing, self.detail, self._said, self._hints)

    def on_mount(self) -> None:
        self._main_screen = self.screen
        self.run_worker(self._follow())

    async def _follow(self) -> None:
        with self._store.changes.listen(self._alarm.ring):
            while True:
                started = time.monotonic()
                try:
                    await self._update()
                except BideError as error:
                    self.warn(error.message)
                except NoMatches:
                    if self.is_running:
                        raise
                    return  # The cockpit closed in the middle of a redraw.
                await asyncio.sleep(max(0.1, min(2 * (time.monotonic() - started), 2)))
                await self._alarm.sleep()

    async def _update(self, moves_on: bool = False) -> None:
        listing, board, reads = self.listing, self.board, self._store.reads
        async with self._lock:
            position, is_new = await reads.last_position(), await board.read_attentions()
            if self._position >= 0:
                told = [event async for _, event in reads.events(self._position, ["notified"])]
                if told:
                    self._said.update(one_line(f"Ticket {told[-1].ticket}: {told[-1].text}", "magenta"))
                if told or is_new:
                    self.bell()
            self._position, keep = position, None if moves_on else listing.row
            rows = await board.inbox(keep) if self._in_inbox else await board.tickets()
            listing.open_ids = board.open
            listing.update(rows if not keep or keep in rows else [keep, *rows], keep)
            await self._load_rows()
            if moves_on or not (listing.row and self.detail.row):
                await self._show()
            else:
                await self.detail.redraw()
            await self._draw_status()

    async def _load_rows(self) -> None:
        tickets, holds = await self._store.reads.some(self.listing.on_screen()), await self._backend.project.holds()
        self.listing.tickets = {ticket.id: view(ticket, holds) for ticket in tickets}
        self.listing.refresh()

    async def _show(self) -> None:
        nothing = "Nothing is waiting for you." if self._in_inbox else "There are no tickets."
        self._main_screen.set_focus(self.listing)
        await self.detail.show(
            self.listing.row, "Nothing matches. esc clears the filter." if self.board.filter else nothing
        )
        self._hints.update(keys.hints(self._card))

    async def _draw_status(self) -> None:
        counts, holds = await self._store.reads.counts(), await self._backend.project.holds()
        tabs = {
            f" Inbox {len(self.board.open)} ": self._in_inbox,
            f" Tickets {sum(counts.values())} ": not self._in_inbox,
        }
        work = f"  {views.at_work(counts)}"
        notes = [f"  filter: {self.board.filter}"] * bool(self.board.filter) + [f"  {h.describe()}" for h in holds]
        drawn = [(name, "bold reverse" if is_shown else "") for name, is_shown in tabs.items()]
        self._status.update(Text.assemble(("bide ", "bold"), *drawn, (work, "dim"), plain("".join(notes), "yellow")))

    def warn(self, text: str) -> None:
        self.notify(plain(text).plain, severity="warning", markup=False)

    async def _done(self, text: str) -> None:
        self._said.update(one_line(text))
        shown = [attention.id for attention in self.detail.attentions]
        await self._update()
        if shown and not any(id in self.board.open for id in shown):
            await self.detail.forget_form()
            await self._update(moves_on=self._in_inbox)
        if not self._in_inbox:
            await self._select(self.listing.index)

    # Keys

    @property
    def _card(self) -> str | None:
        if self.detail.attentions:
            first = self.detail.attentions[0]
            return "similar" if first.similar else "action" if first.action else first.kind
        return "ticket" if self.detail.row else None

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
        return action != "deed" or keys.applies(f"deed({parameters[0]!r})", self._card)

    def _deeds(self) -> Deeds | None:
        detail = self.detail
        if not detail.ticket or self._key_at < detail.shown_at + TO_SEE_A_CARD:
            return None
        return Deeds(self._backend, detail.ticket, detail.attentions, self._done)

    async def action_deed(self, name: str, *arguments: object) -> None:
        try:
            if (deeds := self._deeds()) and (dialog := await getattr(deeds, name)(*arguments)):
                await self.push_screen(dialog)
        except BideError as error:
            self.warn(error.message)

    async def action_enter(self) -> None:
        if not (form := self.detail.form):
            return await self._select(self.listing.index) if self._card == "ticket" else None
        at = form.controls.index(self.focused) + 1 if self.focused in form.controls else 0
        if at < len(form.controls):
            self.screen.set_focus(form.controls[at])
            self._hints.update(Text("enter goes on, and sends from the last field · esc leaves the form"))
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
                await self.action_deed("answer", form.values())
        except BideError as error:
            self.warn(error.message)

    async def action_pick(self, number: int) -> None:
        form = self.detail.form
        choice = self.focused if self.focused is not self.listing or not form or not form.controls else form.controls[0]
        if self._deeds() and isinstance(choice, Choice) and number <= len(choice.offered):
            choice.highlighted = number - 1
            self.screen.set_focus(choice)
            await self.action_enter()

    async def action_leave(self) -> None:
        if self.focused is self.listing and self.board.filter:
            await self._filter({_FILTER: ""})
        self.screen.set_focus(self.listing)
        self._hints.update(keys.hints(self._card))

    async def action_move(self, by: int) -> None:
        await self._select(self.listing.index + by)

    async def on_listing_moved(self, moved: Listing.Moved) -> None:
        await (self._load_rows() if moved.to is None else self._select(moved.to))

    async def _select(self, index: int) -> None:
        async with self._lock:
            left = self.listing.row
            self.listing.point_at(index)
            if left and left is self.listing.row and left.attentions and left.key not in self.board.open:
                self.listing.update([row for row in self.listing.rows if row is not left], None)
            await self._show()
        self._alarm.ring()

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
        await self.push_screen(new_ticket(self._backend, self._done))

    async def action_help(self) -> None:
        await self.push_screen(Page("Keys", keys.help_page()))

    def action_exit(self) -> None:
        self.exit()
