"""Arranges a diff for a page: its tree of files, its lines with their changed words, and the gaps between hunks.

A page comes with the lines of only its first files, so that it shows at once. Its script then fetches the others.
"""

import hashlib
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from functools import lru_cache
from html import escape
from itertools import accumulate, groupby, pairwise

from markupsafe import Markup

from orchestrator.ui.display.review import Review
from orchestrator.ui.display.syntax import Piece, pieces_of
from schemas.diffs import FileDiff, Hunk, Line
from schemas.text.escapes import visible

LINES_AT_FIRST, LINES_AT_A_PRESS, MOST_LINES_OF_CONTEXT = 300, 20, 2000
_LONGEST_QUOTATION, _LONGEST_TO_COMPARE, _MOST_TO_COMPARE, _LINES_OF_CONTEXT = 500, 400, 200, 3
_DEEPEST_FOLDER = 12
_KINDS = {"+": "added", "-": "removed", " ": "same", "": "remark"}
_WORDS = re.compile(r"\w+|\s+|.")
_TOO_LONG_FOR_A_PHONE, _AFTER_PUNCTUATION = re.compile(r"\S{28}"), re.compile(r"(?<=[(\[{,./=:|])")
Span = tuple[int, int]


def drawn_at_once(review: Review, room: int) -> set[FileDiff]:
    drawn = set()
    for file in review.files:
        size = sum(len(hunk.lines) for hunk in file.hunks)
        if size <= room and not review.starts_folded(file):
            drawn.add(file)
            room -= size
    return drawn


@lru_cache(maxsize=2048)
def fingerprint_of(file: FileDiff) -> str | None:
    """A file stays marked as viewed while this is the same. One whose lines are not known has none."""
    if not file.hunks:
        return None
    known = [file.path, file.old_path, file.facts, [hunk.lines for hunk in file.hunks]]
    return hashlib.sha256(json.dumps(known).encode()).hexdigest()[:16]


@dataclass
class Entry:
    """A folder or a file in the tree."""

    name: str
    inside: list["Entry"] = field(default_factory=list)
    file: FileDiff | None = None
    place: int = 0
    """A file's place in the diff, from 1."""


def tree_of(files: Sequence[FileDiff]) -> list[Entry]:
    """It has the order of the diff."""
    top = Entry("")
    for place, file in enumerate(files, 1):
        folder, (*names, name) = top, file.path.split("/", _DEEPEST_FOLDER)
        for part in names:
            if not folder.inside or folder.inside[-1].file or folder.inside[-1].name != part:
                folder.inside.append(Entry(part))
            folder = folder.inside[-1]
        folder.inside.append(Entry(name, file=file, place=place))
    return [_joined(entry) for entry in top.inside]


def _joined(entry: Entry) -> Entry:
    """Join a folder that holds nothing but one other to that."""
    entry.inside = [_joined(inner) for inner in entry.inside]
    if len(entry.inside) == 1 and entry.inside[0].inside:
        return Entry(f"{entry.name}/{entry.inside[0].name}", entry.inside[0].inside)
    return entry


@dataclass(frozen=True)
class Gap:
    """Unchanged lines that the diff leaves out. `last` is 0 if they go on to the end of the file."""

    first: int
    last: int
    offset: int
    """What to add to a line's number to get the one that it had before."""

    def presses(self) -> list[tuple[str, int, int]]:
        """Return the label of each link that shows more, with the first and the last line that it shows."""
        count, step = self.last - self.first + 1, LINES_AT_A_PRESS
        if self.last and count <= 2 * step:
            return [(f"Show {count} more line{'s' * (count > 1)}", self.first, self.last)]
        down = [(f"↓ {step} more", self.first, self.first + step - 1)] if self.first > 1 else []
        up = [(f"↑ {step} more", self.last - step + 1, self.last)] if self.last else []
        return [*down, *up, (f"All {count:,}" if self.last else "To the end", self.first, self.last)]


def gaps_of(file: FileDiff) -> list[Gap | None]:
    """Return the gap before each hunk, and then the one after the last."""
    gaps: list[Gap | None] = [None] * (len(file.hunks) + 1)
    numbers = [
        ([it.old for it in hunk.lines if it.old], [it.new for it in hunk.lines if it.new]) for hunk in file.hunks
    ]
    if not numbers or not all(old and new for old, new in numbers):
        return gaps
    for index, ((old_before, before), (_, new)) in enumerate(pairwise([([0], [0]), *numbers])):
        if new[0] > before[-1] + 1:
            gaps[index] = Gap(before[-1] + 1, new[0] - 1, old_before[-1] - before[-1])
    if [line.mark for line in file.hunks[-1].lines[-_LINES_OF_CONTEXT:]] == [" "] * _LINES_OF_CONTEXT:
        gaps[-1] = Gap(numbers[-1][1][-1] + 1, 0, numbers[-1][0][-1] - numbers[-1][1][-1])
    return gaps


def fill(gap: Gap, first: int, last: int, lines: list[str]) -> tuple[Gap | None, Hunk, Gap | None]:
    """Return those of the file's lines as a hunk, between what is then left of the gap."""
    last = min(last or len(lines), len(lines), first + MOST_LINES_OF_CONTEXT - 1)
    hunk = Hunk("", tuple(Line(" ", it + gap.offset, it, lines[it - 1]) for it in range(first, last + 1)))
    before = Gap(gap.first, first - 1, gap.offset) if first > gap.first else None
    return before, hunk, Gap(last + 1, gap.last, gap.offset) if last < (gap.last or len(lines)) else None


@lru_cache(maxsize=2048)
def runs_of(path: str, hunk: Hunk) -> list[list[tuple[Line, Markup]]]:
    """Return the hunk's lines with their HTML. A run has either unchanged lines, or the two sides of one change."""
    pieces, runs = pieces_of(path, hunk), []
    for _, places in groupby(range(len(hunk.lines)), key=lambda index: hunk.lines[index].mark == " "):
        lines = {index: hunk.lines[index] for index in places}
        removed, added = ([index for index, line in lines.items() if line.mark == mark] for mark in "-+")
        changed: dict[int, list[Span]] = {}
        for old, new in zip(removed[:_MOST_TO_COMPARE], added, strict=False):
            changed[old], changed[new] = _changed_words(lines[old].text, lines[new].text)
        runs.append([(line, _draw(line, pieces[index], changed.get(index, []))) for index, line in lines.items()])
    return runs


def _changed_words(old: str, new: str) -> tuple[list[Span], list[Span]]:
    """Return where the two lines differ, or nothing if they have too little in common for that to help."""
    if max(len(old), len(new)) > _LONGEST_TO_COMPARE:
        return [], []
    words = _WORDS.findall(old), _WORDS.findall(new)
    old_at, new_at = ([0, *accumulate(map(len, side))] for side in words)
    steps = [step for step in SequenceMatcher(None, *words, autojunk=False).get_opcodes() if step[0] != "equal"]
    in_old = [(old_at[start], old_at[end]) for _, start, end, _, _ in steps if start < end]
    in_new = [(new_at[start], new_at[end]) for _, _, _, start, end in steps if start < end]
    differs = sum(end - start for start, end in (*in_old, *in_new))
    return (in_old, in_new) if differs <= 0.6 * (len(old.strip()) + len(new.strip())) else ([], [])


def _draw(line: Line, pieces: list[Piece], changed: list[Span]) -> Markup:
    """Its numbers and its mark are drawn by the style sheet, so that copying the code leaves them out."""
    is_long = _TOO_LONG_FOR_A_PHONE.search(line.text) and len(line.text) <= _LONGEST_TO_COMPARE
    code, at = [], 0
    for kind, text in pieces:
        edges = sorted({0, len(text), *(edge - at for span in changed for edge in span if 0 < edge - at < len(text))})
        for start, end in pairwise(edges):
            parts = _AFTER_PUNCTUATION.split(text[start:end]) if is_long else [text[start:end]]
            drawn = "<wbr>".join(escape(visible(part)) for part in parts)
            drawn = f'<span class="{kind}">{drawn}</span>' if kind else drawn
            code.append(f"<mark>{drawn}</mark>" if any(low <= at + start < high for low, high in changed) else drawn)
        at += len(text)
    # A comment quotes its line as the file has it, which is not what is shown if it has hidden characters.
    quoted = (
        f' data-code="{escape(json.dumps(line.text[:_LONGEST_QUOTATION]))}"' if visible(line.text) != line.text else ""
    )
    numbers = f'<span class="numbers" data-old="{line.old or ""}" data-new="{line.new or ""}"></span>'
    return Markup(f'<div class="line {_KINDS[line.mark]}"{quoted}>{numbers}<code>{"".join(code)}</code></div>')
