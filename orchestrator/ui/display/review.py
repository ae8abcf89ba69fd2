"""Arranges a diff for review, in the same way for every front end: what is folded, and where comments stand."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

from schemas.comments import QuotedComment
from schemas.diffs import FileDiff, Line, read_diff
from schemas.work import Diff

_GENERATED = (
    *("*.lock", "*-lock.json", "*-lock.yaml", "*.lockb", "npm-shrinkwrap.json", "go.sum"),
    *("*.min.js", "*.min.css", "*.js.map", "*.css.map", "*_pb2.py", "*_pb2_grpc.py", "*.pb.go", "*.snap"),
)


class Review:
    """After an earlier review, this shows only what has changed since, unless the `whole` diff is asked for."""

    def __init__(self, diff: Diff, earlier: Sequence[QuotedComment] = (), whole: bool = False) -> None:
        self.is_since_review = diff.since_review is not None and not whole
        self.text = (diff.since_review or "") if self.is_since_review else diff.whole
        self.files = read_diff(self.text)
        self._whole, self._generated = diff.whole, set(diff.generated)
        self._beside: dict[tuple[FileDiff, Line], list[QuotedComment]] = {}
        self.elsewhere: list[tuple[QuotedComment, str]] = []
        """The earlier comments that have no line here to stand beside, each with what became of its line."""
        for comment in earlier:
            self._place(comment)

    def _place(self, comment: QuotedComment) -> None:
        file = next((file for file in self.files if (file.old_path or file.path) == comment.path), None)
        if file and (line := self._line_for(comment, _lines(file))):
            self._beside.setdefault((file, line), []).append(comment)
        elif not self.is_since_review or (file and file.cut):
            self.elsewhere.append((comment, ""))
        elif file is None:
            self.elsewhere.append((comment, "That file has not changed."))
        else:
            self.elsewhere.append((comment, "" if comment.removed else "That line has not changed."))

    def _line_for(self, comment: QuotedComment, lines: list[Line]) -> Line | None:
        if not comment.removed:
            # The work that was reviewed is the old side of the diff since, so the comment's number is an old one.
            return next((line for line in lines if self.is_since_review and line.old == comment.line), None)
        in_all = [line for file in read_diff(self._whole) if file.path == comment.path for line in _lines(file)]
        at = next((at for at, it in enumerate(in_all) if (it.old, it.text) == (comment.line, comment.code)), None)
        if not self.is_since_review:
            return None if at is None else in_all[at]
        # It stands beside the line itself if that is back, and otherwise beside what is now in its place.
        if put_back := [line for line in lines if line.mark == "+" and line.text == comment.code]:
            return min(put_back, key=lambda line: abs((line.new or 0) - comment.line))
        number = None if at is None else next((line.new for line in in_all[at:] if line.new), None)
        return next((line for line in lines if number and line.new == number), None)

    def beside(self, file: FileDiff, line: Line) -> Sequence[QuotedComment]:
        return self._beside.get((file, line), ())

    def is_generated(self, file: FileDiff) -> bool:
        name = file.path.rpartition("/")[2]
        return file.path in self._generated or any(fnmatchcase(name, pattern) for pattern in _GENERATED)

    def starts_folded(self, file: FileDiff) -> bool:
        return self.is_generated(file) and not any(commented is file for commented, _ in self._beside)

    def facts(self, file: FileDiff) -> str:
        facts = [f"from {file.old_path}" if file.old_path else "", *file.facts]
        facts += ["generated" if self.is_generated(file) else "", "too large to show" if file.cut else ""]
        return ", ".join(filter(None, facts))

    def totals(self) -> str:
        added, removed = sum(file.added for file in self.files), sum(file.removed for file in self.files)
        return f"{len(self.files):,} {'file' if len(self.files) == 1 else 'files'}, +{added:,} -{removed:,}"


def _lines(file: FileDiff) -> list[Line]:
    return [line for hunk in file.hunks for line in hunk.lines]


def comment_on(file: FileDiff, line: Line, text: str) -> QuotedComment | None:
    """Return a comment on that line, or None if it is no line of the file."""
    number = line.new or line.old
    if number is None:
        return None
    return QuotedComment(path=file.path, line=number, text=text, removed=line.new is None, code=line.text)
