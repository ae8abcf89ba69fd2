"""Draws diffs and their comments for a terminal."""

from collections.abc import Iterator
from itertools import islice

from rich.text import Text

from orchestrator.ui.display.review import Review
from orchestrator.ui.display.syntax import pieces_of
from orchestrator.ui.display.terminal import plain
from schemas.comments import QuotedComment
from schemas.diffs import FileDiff, Hunk
from schemas.text.escapes import visible
from schemas.work import Diff

_SYNTAX = {"comment": "#8b949e", "keyword": "#ff9f7a", "string": "#7ccfa0", "number": "#79c0ff", "name": "#d2a8ff"}
_BY_NAME = {"comment": "dim", "keyword": "yellow", "string": "green", "number": "blue", "name": "magenta"}
"""An unchanged line is on the terminal's own background, and so takes the terminal's own colours."""
BACKGROUNDS = {"+": "#e6edf3 on #12361f", "-": "#e6edf3 on #4a1a1e"}
_MARKS = {"+": "bold bright_green", "-": "bold bright_red"}


def counts(file: FileDiff) -> Text:
    return Text.assemble((f"+{file.added}", "green"), " ", (f"-{file.removed}", "red"))


def file_heading(review: Review, file: FileDiff) -> Text:
    facts = review.facts(file)
    name = plain(file.path.replace("\n", "\\n"), "bold")
    return Text.assemble(name, "  ", counts(file), plain(f"  ({facts})" if facts else "", "yellow"))


def number_width(file: FileDiff) -> int:
    last = file.hunks[-1].lines if file.hunks else ()
    return len(str(max((max(line.old or 0, line.new or 0) for line in last), default=0)))


def gutter(hunk: Hunk, index: int, width: int) -> Text:
    """Return a line's old number, its new number and its mark."""
    line = hunk.lines[index]
    numbers = f"{line.old or '':>{width}} {line.new or '':>{width}} " if hunk.heading else ""
    return Text.assemble((numbers, "dim"), (line.mark, _MARKS.get(line.mark, "")))


def code(file: FileDiff, hunk: Hunk, index: int) -> Text:
    mark = hunk.lines[index].mark
    colours = _SYNTAX if mark in BACKGROUNDS else _BY_NAME
    pieces = [(visible(text), colours.get(kind, "")) for kind, text in pieces_of(file.path, hunk)[index]]
    return Text.assemble(*pieces, style=BACKGROUNDS.get(mark, ""))


def comment_lines(comment: QuotedComment, heading: str, fate: str | None = None) -> list[Text]:
    """With a `fate`, the comment stands away from its line, so it names and quotes that."""
    lines = f"{heading}: {comment.text}".split("\n")
    if fate is not None:
        lines = f"{heading} on {comment.place()}: {comment.text}".split("\n")
        lines += filter(None, [comment.code and f"> {comment.code}", fate])
    return [plain(f"  ┃ {line}", "bold magenta") for line in lines]


def diff_lines(review: Review, folds: bool = False) -> Iterator[Text]:
    for comment, fate in review.elsewhere:
        yield from comment_lines(comment, "Last comment", fate)
    for file in review.files:
        if file.path:
            yield Text.assemble(("── ", "dim"), file_heading(review, file))
        if file.cut:
            yield plain(file.cut, "yellow")
        elif folds and review.starts_folded(file):
            yield Text("Its lines are folded away.", "dim")
        else:
            yield from _hunks(review, file)


def _hunks(review: Review, file: FileDiff) -> Iterator[Text]:
    width = number_width(file)
    for hunk in file.hunks:
        if hunk.heading:
            yield plain(hunk.heading, "cyan")
        for index, line in enumerate(hunk.lines):
            yield Text.assemble(gutter(hunk, index, width), code(file, hunk, index))
            for comment in review.beside(file, line):
                yield from comment_lines(comment, "Last comment")


def whole_diff(text: str) -> Text:
    return Text("\n").join(diff_lines(Review(Diff(whole=text))))


def first_lines(review: Review, most: int, way_to_the_rest: str, folds: bool = False) -> Text:
    lines = list(islice(diff_lines(review, folds), most + 1))
    if len(lines) > most:
        lines[-1] = plain(f"The rest of the diff is not shown here: {way_to_the_rest}", "bold yellow")
    return Text("\n").join(lines)
