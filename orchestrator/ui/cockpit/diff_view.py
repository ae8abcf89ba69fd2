"""Shows the rows of a diff with a cursor. It draws only those on screen, so a large diff stays quick."""

from bisect import bisect_right
from collections.abc import Callable
from itertools import accumulate

from rich.text import Text
from textual.events import Click
from textual.geometry import Region, Size
from textual.scroll_view import ScrollView
from textual.strip import Strip

from orchestrator.ui.cockpit.diff_rows import Row

_CURSOR_WIDTH = 1


class DiffView(ScrollView, can_focus=False):
    def __init__(self, moved: Callable[[], None]) -> None:
        super().__init__()
        self.rows: list[Row] = []
        self.index = 0
        self._moved = moved
        self._tops = [0]
        """The line of the whole page on which each row starts, and last, the height of the page."""
        self._width = 0
        self._drawn: dict[int, list[Text]] = {}

    @property
    def row(self) -> Row | None:
        return self.rows[self.index] if self.rows else None

    def show(self, rows: list[Row]) -> None:
        self.rows, self._drawn = rows, {}
        self._width = self.scrollable_content_region.width - _CURSOR_WIDTH
        self._tops = [0, *accumulate(row.height(self._width) if self._width > 0 else 1 for row in rows)]
        self.virtual_size = Size(0, self._tops[-1])
        self.index = min(self.index, max(len(rows) - 1, 0))
        self.refresh()

    def on_resize(self) -> None:
        if self._width != self.scrollable_content_region.width - _CURSOR_WIDTH:
            self.show(self.rows)

    def point_at(self, index: int, to_the_top: bool = False) -> None:
        self.index = max(min(index, len(self.rows) - 1), 0)
        if self.rows:
            top, bottom = self._tops[self.index : self.index + 2]
            region = Region(0, top, 1, min(bottom - top, self.size.height))
            self.scroll_to_region(region, animate=False, force=True, immediate=True, top=to_the_top)
        self.refresh()
        self._moved()

    def turn_pages(self, pages: int) -> None:
        """This goes by lines and not by rows, since one row can be taller than the screen."""
        top = self.scroll_y + pages * max(self.size.height - 2, 1)
        self.scroll_to(y=top, animate=False, force=True, immediate=True)
        self.index = max(min(self._row_at(int(max(top, 0))), len(self.rows) - 1), 0)
        self.refresh()
        self._moved()

    def _row_at(self, line: int) -> int:
        return bisect_right(self._tops, line) - 1

    def on_click(self, event: Click) -> None:
        if offset := event.get_content_offset(self):
            self.point_at(self._row_at(int(self.scroll_y) + offset.y))

    def render_line(self, y: int) -> Strip:
        line, width = y + int(self.scroll_y), self._width + _CURSOR_WIDTH
        index = self._row_at(line)
        if index >= len(self.rows) or self._width <= 0:
            return Strip.blank(max(width, 0), self.rich_style)
        if index not in self._drawn:
            self._drawn[index] = self.rows[index].draw(self._width)
        parts = self._drawn[index][line - self._tops[index] :]
        text = Text.assemble("▶" if index == self.index else " ", parts[0] if parts else "")
        text.truncate(width, pad=True)
        if index == self.index:
            text.stylize("on #24405c")
        return Strip(text.render(self.app.console), width).apply_style(self.rich_style)
