"""A table with no borders, which is drawn quickly as long as each row takes one line."""

from collections.abc import Iterator

from rich.console import Console, ConsoleOptions, RenderableType, RenderResult
from rich.segment import Segment
from rich.table import Column, Table
from rich.text import Text


class PlainTable(Table):
    """Rich lays each cell out as a page of its own, which for a long list takes most of a command's time."""

    def __init__(self, *columns: Column) -> None:
        super().__init__(*columns, box=None, pad_edge=False, header_style="dim")

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        columns = self._fitted_cells(console, options)
        if columns is None:
            yield from super().__rich_console__(console, options)
            return
        for row in zip(*(cells for _, cells in columns), strict=True):
            gap = 0
            for (width, _), cell in zip(columns, row, strict=True):
                yield Segment(" " * gap)
                yield from _segments(console, cell)
                gap = width - cell.cell_len + 2
            yield from (Segment(" " * (gap - 2)), Segment.line())

    def _fitted_cells(self, console: Console, options: ConsoleOptions) -> list[tuple[int, list[Text]]] | None:
        """Return each column's width and cells, cut to that width. Return None if a cell needs more than a line."""
        columns = []
        for column in self.columns:
            lines = [_as_a_line(console, cell) for cell in (Text(str(column.header), "dim"), *column.cells)]
            columns.append([line for line in lines if line is not None])
            if len(columns[-1]) < len(lines):
                return None
        # The widths depend only on the widest cells, so Rich works them out for a table of those.
        widest = PlainTable(*(column.copy() for column in self.columns))
        widest.add_row(*(max(cells, key=lambda cell: cell.cell_len) for cells in columns))
        fitted = []
        for index, padded in enumerate(widest._calculate_column_widths(console, options)):
            width, cells = padded - (index > 0) - (index < len(columns) - 1), columns[index]
            for row, cell in enumerate(cells):
                if cell.cell_len > width:
                    if width < 1 or not (cell.no_wrap or self.columns[index].no_wrap):
                        return None
                    cells[row] = cell.copy()
                    cells[row].truncate(width, overflow="ellipsis")
            fitted.append((width, cells))
        return fitted


def _as_a_line(console: Console, cell: RenderableType) -> Text | None:
    text = console.render_str(cell, highlight=False) if isinstance(cell, str) else cell
    return text if isinstance(text, Text) and text.plain.isprintable() else None


def _segments(console: Console, cell: Text) -> Iterator[Segment]:
    if cell.spans:
        yield from cell.render(console)
    else:
        yield Segment(cell.plain, console.get_style(cell.style) if cell.style else None)
