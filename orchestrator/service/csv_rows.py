"""Reads CSV as spreadsheets save it: with commas, semicolons or tabs, and perhaps with a heading above the table."""

import csv
import io
import re
from collections.abc import Collection, Iterator

from schemas.errors import BideError
from schemas.forms.typed import fold

_DELIMITERS = ",;\t"
_MOST_LINES_ABOVE = 20
_FENCE = re.compile(r"`{3,}|~{3,}")
_TOTAL = re.compile(
    r"((grand |sub-? ?|sous-)?totals?|sum|summe|gesamt(summe)?|totale|totaal|"
    r"合计|合計|总计|總計|小计|小計|합계|итого|всего)"
    r"[\W\d]*(items?|rows?|tickets?|issues?|tasks?)?\W*"
)


class CsvTable:
    """The header is the first line that has a cell named `title`."""

    def __init__(self, text: str, name: str, known_columns: Collection[str]) -> None:
        self._name, self._known_columns = name, known_columns
        self._lines = io.StringIO(text, newline="")
        self._header: list[str] = []
        self._header_line, self._delimiter = 0, ","
        self.lines_above_the_header = 0
        self.totals: list[str] = []
        """Where the rows are that only add up the others. They are left out."""
        self._find_header()

    def _find_header(self) -> None:
        above: list[tuple[int, str]] = []
        while len(above) <= _MOST_LINES_ABOVE:
            start, line = self._lines.tell(), self._lines.readline()
            if not line:
                break
            self._header_line += 1
            for delimiter in _DELIMITERS:
                if "title" in _plain_cells(line, delimiter):
                    self._delimiter = delimiter
                    self._check_lines_above(above, len(_plain_cells(line, delimiter)))
                    self._lines.seek(start)
                    return
            # Excel may write a line that names the delimiter.
            if re.search(r"\w", line) and not fold(line).lstrip('"').startswith("sep="):
                above.append((self._header_line, line))
        if above:
            raise BideError("invalid_input", f'{self._name} has no title column. Name one of its columns "title".')

    def _check_lines_above(self, above: list[tuple[int, str]], columns: int) -> None:
        """A line above the header that looks like part of a table could be a ticket, which must not be dropped."""
        for number, line in above:
            cells = _plain_cells(line, self._delimiter)
            if len(cells) > 1 and len(cells) >= columns and (len(above) > 1 or set(cells) & set(self._known_columns)):
                raise BideError(
                    "invalid_input",
                    f"{self._name}, line {number} looks like a row of the table, but the first line with a title "
                    f'column is line {self._header_line}. Delete the lines above the header, or name a column "title".',
                )
        self.lines_above_the_header = len(above)

    def rows(self) -> Iterator[tuple[str, dict[str, str]]]:
        """Yield each row that is not blank: where it is, in words, and its filled cells by their headings."""
        has_ended = False
        for where, cells in self._records():
            if not self._header:
                self._set_header(where, cells)
                continue
            filled = {index: cell for index, cell in enumerate(cells) if cell.strip()}
            if filled and has_ended:
                raise BideError("invalid_input", f"{where} is below the end of a block of code. Delete it, or move it.")
            if len(filled) == 1 and _FENCE.fullmatch(cells[0].strip()):
                has_ended = True
                continue
            titles = (cell for column, cell in zip(self._header, cells, strict=False) if fold(column) == "title")
            if any(_TOTAL.fullmatch(fold(cell[:80])) for cell in titles):
                self.totals.append(where)
                continue
            self._refuse_a_second_header(where, filled.values())
            if any(index >= len(self._header) or not self._header[index] for index in filled):
                raise BideError("invalid_input", f"{where} has a cell under no heading. Quote text that has commas.")
            if filled:
                yield where, {self._header[index]: cell for index, cell in filled.items()}

    def _records(self) -> Iterator[tuple[str, list[str]]]:
        csv.field_size_limit(2**31 - 1)  # The file as a whole has a limit already.
        reader = csv.reader(self._lines, delimiter=self._delimiter, strict=True, skipinitialspace=True)
        while True:
            where = f"{self._name}, line {self._header_line + reader.line_num}"
            try:
                cells = next(reader, None)
            except csv.Error as error:
                raise BideError("invalid_input", f"{where} is not valid CSV ({error}). Check its quotes.") from None
            if cells is None:
                return
            yield where, cells

    def _set_header(self, where: str, cells: list[str]) -> None:
        self._header = [cell.strip() for cell in cells]
        for column in self._header:
            if column and self._header.count(column) > 1:
                raise BideError("invalid_input", f"{where} has the column {column!r} twice. Rename one.")

    def _refuse_a_second_header(self, where: str, cells: Collection[str]) -> None:
        """Either two tables have been joined, or the line that was taken for the header is a heading."""
        names = {fold(cell) for cell in cells if len(cell) < 30}
        if "title" in names and len(names.intersection(self._known_columns)) > 1:
            raise BideError(
                "invalid_input",
                f"{where} looks like a header, and so does line {self._header_line}. Delete one of the two.",
            )


def _plain_cells(line: str, delimiter: str) -> list[str]:
    """Return the filled cells of one line, with no quotes or capitals. This is exact enough to find a header."""
    cells = (fold(cell).strip('"').strip() for cell in line.split(delimiter))
    return [cell for cell in cells if cell]
