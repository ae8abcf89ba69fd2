"""Splits the lines of a diff into pieces that can be coloured by their syntax."""

from functools import lru_cache

from pygments import token
from pygments.lexer import Lexer
from pygments.lexers import get_lexer_for_filename
from pygments.util import ClassNotFound

from schemas.diffs import Hunk

Piece = tuple[str, str]
"""One of the names in `_KINDS`, or nothing, and then some text."""
_KINDS = {
    token.Comment: "comment",
    token.Keyword: "keyword",
    token.Operator.Word: "keyword",
    token.String: "string",
    token.Number: "number",
    token.Name.Function: "name",
    token.Name.Class: "name",
    token.Name.Tag: "name",
    token.Generic.Heading: "name",
}
_LONGEST_LINE, _MOST_LINES = 1000, 3000
"""Beyond these there is no colour, because a lexer's patterns can be very slow."""
_COMMON_EXTENSIONS = (
    *("py", "js", "jsx", "ts", "tsx", "go", "rs", "java", "c", "h", "cpp", "rb", "sh", "sql"),
    *("html", "css", "json", "yaml", "yml", "toml", "md", "txt"),
)


@lru_cache(maxsize=1024)
def _lexer(name: str) -> Lexer | None:
    try:
        return get_lexer_for_filename(name)
    except ClassNotFound:
        return None


def load_common_lexers() -> None:
    """Do now what the first diff would do: compile the patterns that find a lexer, and those of the usual lexers."""
    for extension in _COMMON_EXTENSIONS:
        _lexer(f"file.{extension}")


@lru_cache(maxsize=512)
def pieces_of(path: str, hunk: Hunk) -> list[list[Piece]]:
    """Return the pieces of each line, which together are exactly its text."""
    name = path.rpartition("/")[2]
    # Looking a lexer up is slow, so files share one by their extension.
    lexer = _lexer(f"file.{name.rpartition('.')[2]}" if "." in name else name)
    pieces = [[("", line.text)] for line in hunk.lines]
    if lexer is None or len(hunk.lines) > _MOST_LINES or any(len(line.text) > _LONGEST_LINE for line in hunk.lines):
        return pieces
    # Each version of the code is read alone, since the two together are seldom valid.
    for mark in sorted({line.mark for line in hunk.lines} & {"+", "-"}, reverse=True) or "+":
        indexes = [index for index, line in enumerate(hunk.lines) if line.mark in (mark, " ")]
        for index, found in zip(indexes, _lex(lexer, [hunk.lines[index].text for index in indexes]), strict=False):
            if "".join(text for _, text in found) == hunk.lines[index].text:
                pieces[index] = found
    return pieces


def _lex(lexer: Lexer, lines: list[str]) -> list[list[Piece]]:
    found: list[list[Piece]] = [[]]
    for _, type, text in lexer.get_tokens_unprocessed("\n".join(lines) + "\n"):
        kind = next((_KINDS[general] for general in reversed(type.split()) if general in _KINDS), "")
        first, *later = text.split("\n")
        if found[-1] and found[-1][-1][0] == kind:
            first = found[-1].pop()[1] + first
        found[-1].append((kind, first))
        found += [[(kind, part)] for part in later]
    return found
