"""A person's comments on the lines of a diff."""

import re
from collections.abc import Iterable, Sequence
from typing import Annotated

from pydantic import Field

from schemas.errors import BideError
from schemas.values import JsonObject, Value, parse

MOST = 200
_WRITTEN = re.compile(r"(.+?)[:：]\s*(-?\d{1,9})\s*[:：]\s*(\S.*)", re.DOTALL)


class Comment(Value):
    path: str
    line: Annotated[int, Field(ge=1, le=10**9)]
    """Its number in the file as it was reviewed."""
    text: Annotated[str, Field(pattern=r"\S")]
    removed: bool = Field(default=False, exclude_if=lambda removed: not removed)
    """Whether the work removes that line. Its number is then the one that it had before."""

    def place(self) -> str:
        return f"{self.path}, removed line {self.line}" if self.removed else f"{self.path}:{self.line}"


class QuotedComment(Comment):
    code: str | None = None
    """The line itself. If the person's front end does not give it, it is looked up."""


def read_comments(given: Iterable[JsonObject | str]) -> tuple[QuotedComment, ...]:
    listed = [given] if isinstance(given, str | dict) else given
    return tuple(_from_text(it) if isinstance(it, str) else parse(QuotedComment, it, "A comment") for it in listed)


def _from_text(written: str) -> QuotedComment:
    """Read `PATH:LINE: TEXT`. A minus before the number means a line that was removed."""
    match = _WRITTEN.fullmatch(written.strip())
    if not match or int(match[2]) == 0:
        raise BideError(
            "invalid_input", f'Write a comment as "PATH:LINE: TEXT", with a line from 1. This is not: {written}'
        )
    return QuotedComment(path=match[1].strip(), line=abs(int(match[2])), text=match[3], removed=int(match[2]) < 0)


def with_comments(note: str | None, comments: Sequence[QuotedComment]) -> str | None:
    """Return the note followed by the comments, for history and for an executor that reads only notes."""
    parts = [note] if note else []
    for comment in comments:
        quoted = "" if comment.code is None else f"\n> {comment.code}"
        parts.append(f"{comment.place()}: {comment.text}{quoted}")
    return "\n\n".join(parts) or note
