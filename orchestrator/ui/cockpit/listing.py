"""A list that draws only the rows on screen, and whose cursor follows a row, not a position."""

from collections.abc import Container

from rich.text import Text
from textual.events import Click
from textual.geometry import Region, Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip

from orchestrator.ui.cockpit.board import Row
from orchestrator.ui.display import views
from orchestrator.ui.display.terminal import one_line
from schemas.tickets import Ticket


class Listing(ScrollView, can_focus=True):
    class Moved(Message):
        """Asks for the cursor to move to the row at index `to`. If `to` is None, the list has only scrolled."""

        def __init__(self, to: int | None) -> None:
            super().__init__()
            self.to = to

    def __init__(self) -> None:
        super().__init__()
        self.rows: list[Row] = []
        self.index = 0
        self.tickets: dict[int, Ticket] = {}
        self.open_ids: Container[str] = ()

    @property
    def row(self) -> Row | None:
        return self.rows[self.index] if self.rows else None

    def update(self, rows: list[Row], keep: Row | None) -> None:
        """Replace the rows. The cursor follows `keep` if that row is among them, and otherwise keeps its position."""
        before, self.rows = self.index, rows
        self.virtual_size = Size(0, len(rows))
        matches = (index for index, row in enumerate(rows) if keep and row.key == keep.key)
        same_position = max(min(before, len(rows) - 1), 0)
        self.index = next(matches, same_position)
        if self.index != before:
            self.point_at(self.index)
        self.refresh()

    def point_at(self, index: int) -> None:
        """Move the cursor to that row, or the nearest one, and scroll it into view."""
        self.index = max(min(index, len(self.rows) - 1), 0)
        self.scroll_to_region(Region(0, self.index, 1, 1), animate=False, force=True, immediate=True)
        self.refresh()

    def on_screen(self) -> list[int]:
        """Return the numbers of the tickets on screen or near it, whose details are needed for drawing."""
        top = int(self.scroll_y)
        return [row.ticket for row in self.rows[max(top - 10, 0) : top + self.size.height + 20] if not row.attentions]

    def on_click(self, event: Click) -> None:
        self.post_message(self.Moved(int(self.scroll_y) + event.y))

    def watch_scroll_y(self, old_value: float, new_value: float) -> None:
        super().watch_scroll_y(old_value, new_value)
        self.post_message(self.Moved(None))

    def render_line(self, y: int) -> Strip:
        index, width = y + int(self.scroll_y), self.scrollable_content_region.width
        if index >= len(self.rows):
            return Strip.blank(width, self.rich_style)
        row = self.rows[index]
        line = Text("▶ " if index == self.index else "  ")
        line += self._attention_line(row, width) if row.attentions else self._ticket_line(row, width)
        line.truncate(width, overflow="ellipsis", pad=True)
        if index == self.index:
            line.stylize_before("bold on #24405c")
        return Strip(line.render(self.app.console), width).apply_style(self.rich_style)

    def _attention_line(self, row: Row, width: int) -> Text:
        first, count = row.attentions[0], len(row.attentions)
        is_open = any(attention.id in self.open_ids for attention in row.attentions)
        return _columns(
            (Text(first.id), 7),
            (views.kind_of(first) if is_open else Text("closed", "dim"), 9),
            (Text(views.ago(first.opened_at), "dim"), 4),
            (Text(f"{count} tickets", "bold magenta") if count > 1 else one_line(first.title), width // 4),
            (
                Text.assemble((f"holds up {row.holds_up} " if row.holds_up else "", "cyan"), views.gist_line(first)),
                width,
            ),
        )

    def _ticket_line(self, row: Row, width: int) -> Text:
        ticket = self.tickets.get(row.ticket)
        if not ticket:
            return Text(str(row.ticket))
        return _columns(
            (Text(str(ticket.id)), 6),
            (Text(ticket.phase, views.phase_style(ticket.phase)), 15),
            (one_line(ticket.title), width // 4),
            (Text(_usage(ticket), "dim"), 11),
            (one_line(views.latest(ticket), "dim"), width),
        )


def _usage(ticket: Ticket) -> str:
    tokens, cost = ticket.usage.tokens, ticket.usage.cost
    parts = []
    if tokens >= 10**6:
        parts.append(f"{tokens / 1e6:.1f}M")
    elif tokens:
        parts.append(f"{tokens // 1000}k" if tokens >= 1000 else str(tokens))
    if cost:
        parts.append(f"${cost:.2f}")
    return " ".join(parts)


def _columns(*cells: tuple[Text, int]) -> Text:
    """Join the cells into a line, with each but the last cut or padded to its width."""
    for text, width in cells[:-1]:
        text.truncate(width, overflow="ellipsis", pad=True)
    return Text(" ").join(text for text, _ in cells)
