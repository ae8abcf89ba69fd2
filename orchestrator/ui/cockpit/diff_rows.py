"""The rows of the review screen: a heading for each file and hunk, the lines, and the comments between them."""

from collections.abc import Container, Iterator
from dataclasses import dataclass
from itertools import accumulate

from rich.cells import chop_cells
from rich.text import Text

from orchestrator.ui.display import diffs
from orchestrator.ui.display.review import Review
from orchestrator.ui.display.terminal import plain
from schemas.comments import QuotedComment
from schemas.diffs import FileDiff, Hunk, Line
from schemas.text.escapes import visible

Place = tuple[str, int | None, bool, str]
"""A path, the number of a line, whether it is a removed one, and its code. Two views can number one differently."""
_TAB = 4


def place_of(file: FileDiff, line: Line) -> Place:
    return file.path, line.new or line.old, line.new is None, line.text


@dataclass(frozen=True, slots=True)
class Row:
    file: FileDiff | None
    hunk: Hunk | None = None
    index: int | None = None
    """The line of the hunk that it is, or that it is a comment on."""
    text: Text | None = None
    """What it shows, unless that is a line of code, which is coloured only once it is on screen."""
    starts_a_file: bool = False
    number_width: int = 0

    @property
    def line(self) -> Line | None:
        return None if self.hunk is None or self.index is None else self.hunk.lines[self.index]

    def _room(self, width: int) -> int:
        return max(width if self.text is not None else width - 2 * self.number_width - 3, 2)

    def height(self, width: int) -> int:
        """Nothing is cut off, so a long row takes several lines of the screen."""
        line = self.line
        text = visible(line.text) if self.text is None and line else str(self.text)
        if 2 * len(text) + _TAB * text.count("\t") <= self._room(width):
            return 1
        return len(chop_cells(text.expandtabs(_TAB), self._room(width)))

    def draw(self, width: int) -> list[Text]:
        if self.text is not None:
            return _wrapped(self.text.copy(), width)
        assert self.file and self.hunk and self.index is not None
        gutter = diffs.gutter(self.hunk, self.index, self.number_width)
        parts = _wrapped(diffs.code(self.file, self.hunk, self.index), self._room(width))
        for part in parts:
            part.truncate(self._room(width), pad=True)
        return [Text.assemble(" " * len(gutter) if number else gutter, part) for number, part in enumerate(parts)]


def _wrapped(text: Text, width: int) -> list[Text]:
    text.expand_tabs(_TAB)
    return list(text.divide(list(accumulate(map(len, chop_cells(text.plain, width))))[:-1]))


def rows_of(review: Review, folded: Container[FileDiff], drafts: dict[Place, QuotedComment]) -> Iterator[Row]:
    for comment, fate in review.elsewhere:
        yield from (Row(None, text=text) for text in diffs.comment_lines(comment, "Last comment", fate))
    for file in review.files:
        arrow = "▸ " if file in folded or not file.hunks else "▾ "
        yield Row(file, text=Text.assemble(arrow, diffs.file_heading(review, file)), starts_a_file=True)
        if file in folded:
            continue
        if file.cut:
            yield Row(file, text=plain(file.cut, "yellow"))
        width = diffs.number_width(file)
        for hunk in file.hunks:
            yield Row(file, hunk, text=plain(hunk.heading, "cyan"))
            for index, line in enumerate(hunk.lines):
                yield Row(file, hunk, index, number_width=width)
                texts = [text for it in review.beside(file, line) for text in diffs.comment_lines(it, "Last comment")]
                if draft := drafts and drafts.get(place_of(file, line)):
                    texts += diffs.comment_lines(draft, "To send")
                yield from (Row(file, hunk, index, text) for text in texts)
