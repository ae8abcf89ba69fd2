"""Files of tickets: JSON, JSON Lines and CSV."""

import csv
import io
import re
from collections.abc import Iterator
from typing import Any, BinaryIO

from schemas import sizes
from schemas.errors import BideError
from schemas.tickets import link_of
from schemas.typed import fold
from schemas.values import JsonObject

MOST_ROWS = 100_000
_MOST_BYTES = 100 * sizes.MEGABYTE
_OPTIONS = {name: name for name in ("title", "body", "data", "executor", "labels", "priority", "key", "after")}
_OPTIONS["label"] = "labels"

Row = tuple[str, JsonObject]
"""Where it is, in words, and its cells."""


def read_rows(file: BinaryIO, name: str) -> list[Row]:
    if len(content := file.read(_MOST_BYTES + 1)) > _MOST_BYTES:
        raise BideError("too_large", f"{name} is over the limit of 100 MB. Split it.")
    try:
        text = content.decode("utf-8-sig")
    except UnicodeError:
        raise BideError("invalid_input", f'{name} is not UTF-8 text. Save it as UTF-8, or as "CSV UTF-8".') from None
    rows: list[Row] = []
    for where, cells in (_json if text.lstrip().startswith(("[", "{")) else _csv)(text, name):
        if not isinstance(cells, dict):
            raise BideError("invalid_input", f'{where} is not an object. Write it as {{"title": "..."}}.')
        if len(rows) == MOST_ROWS:
            raise BideError("too_large", f"{name} has over {MOST_ROWS:,} rows. Split it.")
        rows.append((where, cells))
    return rows


def _json(text: str, name: str) -> Iterator[tuple[str, Any]]:
    lines = [(number, line) for number, line in enumerate(re.split(r"\r\n?|\n", text), 1) if line.strip()]
    if (first := lines[0][1].strip()).startswith("{") and first.endswith("}"):
        for number, line in lines:
            yield f"{name}, line {number}", sizes.parse_json(line, f"{name}, line {number}")
    else:
        whole = sizes.parse_json(text, name)
        for number, item in enumerate(whole if isinstance(whole, list) else [whole], 1):
            yield f"{name}, item {number}", item


def _csv(text: str, name: str) -> Iterator[Row]:
    csv.field_size_limit(_MOST_BYTES)
    header: list[str] = []
    reader = csv.reader(
        io.StringIO(text, newline=""), delimiter=_delimiter(text, name), strict=True, skipinitialspace=True
    )
    while True:
        where = f"{name}, line {reader.line_num + 1}"
        try:
            cells = next(reader, None)
        except csv.Error as error:
            raise BideError("invalid_input", f"{where} is not valid CSV ({error}). Check its quotes.") from None
        if cells is None:
            return
        if not header:
            header = [cell.strip() for cell in cells] if "title" in map(fold, cells) else []
            if twice := [column for column in header if column and header.count(column) > 1]:
                raise BideError("invalid_input", f"{where} has the column {twice[0]!r} twice. Rename one.")
        elif filled := {index: cell for index, cell in enumerate(cells) if cell.strip()}:
            if any(index >= len(header) or not header[index] for index in filled):
                raise BideError("invalid_input", f"{where} has a cell under no heading. Quote text that has commas.")
            yield where, {header[index]: cell for index, cell in filled.items()}


def _delimiter(text: str, name: str) -> str:
    """The one that gives the header a title column. Excel may write a `sep=` line above it."""
    header = re.search(r"(?im)(?:^|(?<=\r))(?!sep=)(?=[^\r\n]*\w)[^\r\n]+", text)
    for delimiter in ",;\t":
        if not header or "title" in (fold(cell).strip('"') for cell in header[0].split(delimiter)):
            return delimiter
    raise BideError("invalid_input", f'{name} has no title column. Its first row must name the columns, one "title".')


def options_of(row: Row, defaults: JsonObject) -> JsonObject:
    """Columns named like `submit`'s options set them, and the rest go to `data`."""
    where, cells = row
    given: JsonObject = {}
    rest = {column: cell for column, cell in cells.items() if fold(column) not in _OPTIONS}
    for column, cell in cells.items():
        if (option := _OPTIONS.get(fold(column))) and cell is not None and cell != "":
            if option in given:
                raise BideError("invalid_input", f"{where} gives {option} twice. Remove one.")
            given[option] = cell
    data = given.get("data", {})
    data = sizes.parse_json(data, f"{where}: data") if isinstance(data, str) else data
    if not isinstance(data, dict):
        raise BideError("invalid_input", f'{where}: data must be an object, such as {{"size": 2}}.')
    labels = [label.get("name") if isinstance(label, dict) else label for label in _listed(given.get("labels"))]
    after = [item.lstrip("#") if isinstance(item, str) else item for item in _listed(given.get("after"))]
    # An issue's link names it for good, where its number would clash with another repository's.
    key = given.get("key", link_of(rest))
    return (defaults | given) | {
        "data": defaults["data"] | rest | data,
        "labels": [*defaults["labels"], *labels],
        "after": [*defaults["after"], *after],
        "key": str(key) if type(key) is int else key,
    }


def _listed(cell: Any) -> list[Any]:
    if isinstance(cell, str):
        return [item.strip() for item in re.split(r"[,;，、]", cell) if item.strip()]
    return cell if isinstance(cell, list) else [] if cell is None else [cell]
