"""Reads the files that a person hands in: a list of tickets in JSON, JSON Lines or CSV, or attachments."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, BinaryIO

from orchestrator.service.csv_rows import CsvTable
from orchestrator.service.tickets import Submission
from schemas import sizes
from schemas.attachments import LARGEST, Upload, check_count
from schemas.errors import BideError, suggest
from schemas.forms.typed import fold
from schemas.tickets import link_of
from schemas.values import JsonObject

MOST_ROWS = 100_000
_MOST_BYTES = 100 * sizes.MEGABYTE
_OPTIONS = {name: name for name in ("title", "body", "data", "executor", "labels", "priority", "key", "after")}
_OPTIONS["label"] = "labels"
_PRIORITIES = {
    word: priority
    for priority, words in {
        2: ("highest", "very high", "urgent", "critical", "blocker"),
        1: ("high",),
        0: ("medium", "normal", "none", "no priority"),
        -1: ("low",),
        -2: ("lowest", "very low", "trivial"),
    }.items()
    for word in words
}


@dataclass(frozen=True)
class TicketFile:
    submissions: list[Submission]
    lines_above_the_header: int
    """How many lines of text a CSV file has above its header. They are left out."""
    totals: list[str]


def read_tickets(file: BinaryIO, name: str, defaults: JsonObject) -> TicketFile:
    """`defaults` has the options for rows that do not give their own. Its labels, data and dependencies are added."""
    text = _read_text(file, name)
    if fenced := re.fullmatch(r"(?s)\s*```\w*(\s+[\[{].*)```\s*", text):
        text = fenced[1]
    table = None if text.lstrip().startswith(("[", "{")) else CsvTable(text, name, _OPTIONS)
    rows: list[tuple[str, JsonObject]] = []
    for where, cells in table.rows() if table else _json_rows(text, name):
        if not isinstance(cells, dict):
            raise BideError("invalid_input", f'{where} is not an object. Write it as {{"title": "..."}}.')
        if len(rows) == MOST_ROWS:
            raise BideError("too_large", f"{name} has over {MOST_ROWS:,} rows. Split it.")
        rows.append((where, _options_of(where, cells)))
    _turn_priorities_into_numbers(rows)
    _link_rows(rows)
    submissions = [Submission(_with_defaults(options, defaults), where) for where, options in rows]
    return TicketFile(submissions, table.lines_above_the_header if table else 0, table.totals if table else [])


def _read_text(file: BinaryIO, name: str) -> str:
    content = file.read(_MOST_BYTES + 1)
    if len(content) > _MOST_BYTES:
        raise BideError("too_large", f"{name} is over the limit of 100 MB. Split it.")
    try:
        return content.decode("utf-8-sig")
    except UnicodeError:
        raise BideError("invalid_input", f'{name} is not UTF-8 text. Save it as UTF-8, or as "CSV UTF-8".') from None


def _json_rows(text: str, name: str) -> Iterator[tuple[str, Any]]:
    lines = [(number, line.strip()) for number, line in enumerate(re.split(r"\r\n?|\n", text), 1) if line.strip()]
    _, first = lines[0]
    if first.startswith("{") and first.endswith("}"):
        for number, line in lines:
            yield f"{name}, line {number}", sizes.parse_json(line, f"{name}, line {number}")
    else:
        whole = sizes.parse_json(text, name)
        for number, item in enumerate(whole if isinstance(whole, list) else [whole], 1):
            yield f"{name}, item {number}", item


def _options_of(where: str, cells: JsonObject) -> JsonObject:
    """Columns that are named like the options of `submit` set those, and the rest go into `data`."""
    given: JsonObject = {}
    rest: JsonObject = {}
    for column, cell in cells.items():
        option = _OPTIONS.get(fold(column))
        if option is None:
            rest[column] = cell
        elif cell is not None and cell != "":
            if option in given:
                raise BideError("invalid_input", f"{where} gives {option} twice. Remove one.")
            given[option] = cell
    data = given.get("data", {})
    if isinstance(data, str):
        data = sizes.parse_json(data, f"{where}: data")
    if not isinstance(data, dict):
        raise BideError("invalid_input", f'{where}: data must be an object, such as {{"size": 2}}.')
    # An issue's link names it for good, whereas its number would clash with one from another repository.
    key = given.get("key", link_of(rest))
    return given | {
        "data": rest | data,
        "labels": [label.get("name") if isinstance(label, dict) else label for label in _listed(given.get("labels"))],
        "after": _listed(given.get("after")),
        "key": str(key) if type(key) is int else key,
    }


def _listed(cell: Any) -> list[Any]:
    if cell is None:
        return []
    if isinstance(cell, str):
        return [item.strip() for item in re.split(r"[,;，、]", cell) if item.strip()]
    return cell if isinstance(cell, list) else [cell]


def _link_rows(rows: list[tuple[str, JsonObject]]) -> None:
    """What is in `after` is the key of another row, or else the number of a ticket. With `#` it is always a number."""
    keys = {key.strip(): key for _, options in rows if isinstance(key := options["key"], str)}
    folded = {fold(key): key for key in keys}
    for where, options in rows:
        numbers, named = [], []
        for item in options["after"]:
            text = str(item).strip()
            if key := keys.get(text) or folded.get(fold(text)):
                named.append(key)
            elif isinstance(item, str) and not text.lstrip("#").isdecimal():
                advice = suggest(text, list(keys)[:1000]) if keys else "Add a column called key."
                raise BideError("invalid_input", f"{where}: after: no row has the key {text!r:.200}. {advice:.500}")
            else:
                numbers.append(text.lstrip("#") if isinstance(item, str) else item)
        options |= {"after": numbers, "after_keys": named} if named else {"after": numbers}


def _turn_priorities_into_numbers(rows: list[tuple[str, JsonObject]]) -> None:
    """Words such as High are read, unless the file has numbers too. Those could count in either direction."""
    in_words, in_numbers = [], []
    for where, options in rows:
        written = options.get("priority")
        if isinstance(written, str) and fold(written) in _PRIORITIES:
            options["priority"] = _PRIORITIES[fold(written)]
            in_words.append((where, written))
        elif isinstance(written, str) and re.search(r"[^\W\d]", written):
            raise BideError(
                "invalid_input",
                f"{where}: priority: bide cannot tell how urgent {written!r:.80} is. Write a whole number, where "
                "higher runs first, or one of Highest, High, Medium, Low and Lowest.",
            )
        elif written is not None:
            in_numbers.append(where)
    if in_words and in_numbers:
        where, written = in_words[0]
        raise BideError(
            "invalid_input",
            f"{where}: priority: {written!r} is a word, but {in_numbers[0]} has a number, so their order is unclear. "
            "Use only words or only numbers.",
        )


def _with_defaults(options: JsonObject, defaults: JsonObject) -> JsonObject:
    added = {
        "data": defaults["data"] | options["data"],
        "labels": [*defaults["labels"], *options["labels"]],
        "after": [*defaults["after"], *options["after"]],
    }
    return defaults | options | added


Paths = str | PathLike[str] | Iterable[str | PathLike[str]]


def read_uploads(paths: Paths) -> tuple[Upload, ...]:
    listed = [paths] if isinstance(paths, str | PathLike) else list(paths)
    check_count(len(listed))
    return tuple(_read(Path(os.path.expanduser(path))) for path in listed)


def _read(path: Path) -> Upload:
    try:
        with path.open("rb") as file:
            return Upload(path.name, file.read(LARGEST + 1))
    except OSError as error:
        raise BideError("invalid_input", f"{path} cannot be attached: {error.strerror}. Name a file.") from None
