"""The one model of a diff: its files, their hunks, and the number of each line.

A diff is stored as git's text. Reading it never drops a line, since a person approves what they are shown.
"""

import codecs
import re
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from unidiff.errors import UnidiffParseError
from unidiff.patch import PatchedFile, PatchSet

_STARTS_A_FILE = re.compile(r"(?m)^(?=diff --git )")
_CUT = re.compile(r"(?m)^\[Cut short here: \+(\d+) -(\d+) lines\. .*")
_MODES = {"100755": "executable", "120000": "a link", "160000": "a submodule"}


class Line(NamedTuple):
    mark: str
    """It is `+`, `-` or a space. A remark of git's, or other text that is no line of a file, has none."""
    old: int | None
    new: int | None
    text: str


@dataclass(frozen=True, eq=False)
class Hunk:
    heading: str
    lines: tuple[Line, ...]


@dataclass(frozen=True, eq=False)
class FileDiff:
    path: str
    """It is empty for text that could not be read as a diff, which is kept as one hunk."""
    hunks: tuple[Hunk, ...]
    added: int
    removed: int
    old_path: str | None = None
    """Where it was, if it has been renamed."""
    facts: tuple[str, ...] = ()
    """Words such as `new`, `binary` and `executable`."""
    cut: str = ""
    """If its lines were left out for their size, a sentence that says where to see them."""


@lru_cache(maxsize=32)
def read_diff(text: str) -> tuple[FileDiff, ...]:
    return tuple(file for section in _sections(text) for file in _read_section(section))


def _sections(text: str) -> list[str]:
    """Every line of a file has a mark before it, so none can pass for the start of the next file."""
    return [section.removesuffix("\n") + "\n" for section in _STARTS_A_FILE.split(text) if section]


def _read_section(section: str) -> list[FileDiff]:
    if section.startswith("diff --git "):
        return [_read_gits_file(section)]
    files = _read_with_the_library(section)
    if files is None:
        return [_file("", (_unread(section),))]
    return [
        _file(file.source_file if file.target_file == "/dev/null" else file.target_file, _hunks(file)) for file in files
    ]


def _read_gits_file(section: str) -> FileDiff:
    """The library misreads a header whose path has ` b/` in it, so it is given only the hunks."""
    header, body = _header_and_body(section)
    old_path, path = _paths(header)
    facts = _facts(header)
    if cut := _CUT.search(header):
        return FileDiff(path, (), int(cut[1]), int(cut[2]), old_path, facts, cut[0])
    files = _read_with_the_library(f"--- a\n+++ b\n{body}")
    return _file(path, _hunks(files[0]) if files else (_unread(body),), old_path, facts)


def _header_and_body(section: str) -> tuple[str, str]:
    header, found, rest = section.partition("\n@@ ")
    return (f"{header}\n", f"@@ {rest}") if found else (section, "")


def _read_with_the_library(text: str) -> PatchSet | None:
    """Return None unless every line is accounted for."""
    lines = re.findall(r"[^\n]*\n", text)
    try:
        files = PatchSet(lines)
    except UnidiffParseError:
        return None
    return files if sum(2 + sum(1 + len(hunk) for hunk in file) for file in files) == len(lines) else None


def _hunks(file: PatchedFile) -> tuple[Hunk, ...]:
    hunks = []
    for hunk in file:
        ranges = f"-{hunk.source_start},{hunk.source_length} +{hunk.target_start},{hunk.target_length}"
        lines = [
            Line(line.line_type.strip("\\"), line.source_line_no, line.target_line_no, line.value.removesuffix("\n"))
            for line in hunk
        ]
        hunks.append(Hunk(f"@@ {ranges} @@ {hunk.section_header}".rstrip(), tuple(lines)))
    return tuple(hunks)


def _unread(text: str) -> Hunk:
    lines = text.removesuffix("\n").split("\n")
    marked = [(line[0], line[1:]) if line.startswith(("+", "-", " ")) else ("", line) for line in lines]
    return Hunk("", tuple(Line(mark, None, None, rest) for mark, rest in marked))


def _file(path: str, hunks: tuple[Hunk, ...], old_path: str | None = None, facts: tuple[str, ...] = ()) -> FileDiff:
    marks = [line.mark for hunk in hunks for line in hunk.lines]
    return FileDiff(path, hunks, marks.count("+"), marks.count("-"), old_path, facts)


def _paths(header: str) -> tuple[str | None, str]:
    if moved := re.search(r"(?m)^(?:rename|copy) from (.*)\n(?:rename|copy) to (.*)", header):
        return _unquoted(moved[1]), _unquoted(moved[2])
    # Otherwise the first line has the same path twice.
    both = header.partition("\n")[0].removeprefix("diff --git ")
    return None, _unquoted(both[len(both) // 2 + 1 :]).removeprefix("b/")


def _unquoted(name: str) -> str:
    """Git writes a name with unusual characters as C would."""
    if not name.startswith('"'):
        return name
    return codecs.decode(name[1:-1].encode(), "unicode_escape").encode("latin-1", "replace").decode(errors="replace")


def _facts(header: str) -> tuple[str, ...]:
    starts = {"new file mode": "new", "deleted file mode": "deleted", "Binary files": "binary", "copy from": "a copy"}
    facts = [fact for start, fact in starts.items() if f"\n{start} " in header]
    if mode := re.search(r"(?m)^new mode (\d+)$", header):
        facts.append(f"now {_MODES.get(mode[1], 'not executable')}")
    elif (mode := re.search(r"(?m)^(?:\w+ file mode|index \S+) (\d+)$", header)) and mode[1] in _MODES:
        facts.append(_MODES[mode[1]])
    return tuple(facts)


def cut_to_fit(text: str, most: int, command: str) -> str:
    """Leave out the lines of the largest files until a diff from git fits. Every file keeps its header and counts."""
    sections, excess = _sections(text), len(text) - most
    for index in sorted(range(len(sections)), key=lambda index: -len(sections[index])):
        header, body = _header_and_body(sections[index])
        added, removed = body.count("\n+"), body.count("\n-")
        short = f"{header}[Cut short here: +{added} -{removed} lines. All of it: {command}]\n"
        if excess > 0 and len(short) < len(sections[index]):
            excess -= len(sections[index]) - len(short)
            sections[index] = short
    return "".join(sections).removesuffix("\n")
