"""Shows what a scheduler is doing: a line for each event, and on a terminal, a summary that stays below them."""

import sys
from collections.abc import Callable, Iterator
from contextlib import aclosing, contextmanager, suppress

import anyio
from rich.console import Group, RenderableType
from rich.live import Live
from rich.text import Text

from orchestrator.service.feed import Batch
from orchestrator.ui.cli.session import Session
from orchestrator.ui.display import views
from orchestrator.ui.display.terminal import plain
from schemas.errors import BideError
from schemas.events import Event, EventFilter

_SHOWN = EventFilter(but=("printed", "judged"))
_MOST_RUNNING = 12
_LONGEST_LINE = 150


class LiveView:
    def __init__(self, cli: Session, position: int) -> None:
        self._cli, self._position = cli, position
        has_a_screen = sys.stdout.isatty() and not cli.json
        self._live = Live(console=cli.out, transient=True, auto_refresh=False) if has_a_screen else None
        self._counts: dict[str, int] = {}
        self._counted_at = -1

    @contextmanager
    def on_screen(self) -> Iterator[None]:
        if self._live is None:
            yield
            return
        # Warnings must go through the summary's console, or its next refresh would erase them.
        errors = self._cli.err
        self._cli.err = self._cli.out if sys.stderr.isatty() else errors
        try:
            with self._live:
                yield
        finally:
            self._cli.err = errors

    async def follow(self, reader_has_gone: Callable[[], None]) -> None:
        while not self._cli.out.quiet:
            # The scheduler reports a store that is failing. A terminal that has gone is followed by a hang-up.
            with suppress(BideError, OSError):
                async with aclosing(self._cli.service.feed.follow(self._position, _SHOWN)) as batches:
                    async for batch in batches:
                        self._print(batch)
                        if batch.is_caught_up:
                            await self._refresh_summary()
                            await anyio.sleep(0.1)
            await anyio.sleep(0.1)
        reader_has_gone()

    async def catch_up(self) -> None:
        async for batch in self._cli.service.feed.read(self._position, _SHOWN):
            self._print(batch)

    def _print(self, batch: Batch) -> None:
        self._position = batch.position
        # After a question or a blockage is reported, the `asked` line says the same.
        events = [event for event in batch.events if event.data.get("report") not in ("ask", "blocked")]
        if events:
            lines = [views.event_line(_shortened(event), self._cli.out, with_ticket=True) for event in events]
            self._cli.say(Text("\n").join(lines))

    async def _refresh_summary(self) -> None:
        if self._live is None:
            return
        tickets, parts = self._cli.service.tickets, list[RenderableType]([Text()])
        if running := await tickets.running(_MOST_RUNNING):
            parts.append(views.ticket_table(running, self._cli.out.width))
        parts += [plain(hold, "yellow") for hold in await self._cli.holds()]
        # Counting is slow in a large project, and no phase changes without an event.
        if self._counted_at != self._position:
            self._counted_at, self._counts = self._position, await tickets.counts()
        parts += [views.summary(self._counts), plain("Ctrl-C stops the scheduler.", "dim")]
        self._live.update(Group(*parts), refresh=True)


def _shortened(event: Event) -> Event:
    whole = event.text.strip()
    start = whole.partition("\n")[0][:_LONGEST_LINE]
    return event.model_copy(update={"text": whole if start == whole else f"{start}…"})
