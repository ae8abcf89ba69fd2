"""Reads Markdown from tickets and executors in such a way that none of their text is hidden."""

import re

from markdown_it import MarkdownIt
from markdown_it.token import Token
from rich.cells import cell_len
from rich.constrain import Constrain
from rich.markdown import Markdown

from schemas.text.escapes import readable

_ROOM_FOR_MARGINS = 8
_LANGUAGE = re.compile(r"[\w+#.-]{0,12}")


def _parser(*extras: str) -> MarkdownIt:
    parser = MarkdownIt("commonmark", {"html": False, "breaks": True}).enable(["strikethrough", *extras])
    # A link's definition would not be shown, an entity could stand for a hidden character, and an image be fetched.
    return parser.disable(["reference", "entity", "image"])


PARSER, _WITHOUT_TABLES = _parser("table"), _parser()


def read_markdown(text: str) -> list[Token]:
    source = readable(text.replace("\r\n", "\n"))
    tokens = PARSER.parse(source)
    if _drops_a_cell(tokens, source.split("\n")):
        tokens = _WITHOUT_TABLES.parse(source)
    for token in tokens:
        if token.type == "fence" and not _LANGUAGE.fullmatch(token.info.strip()):
            token.content, token.info = f"{token.info.strip()}\n{token.content}", ""
    return tokens


def _drops_a_cell(tokens: list[Token], lines: list[str]) -> bool:
    """A table leaves out whatever a row has beyond the columns of its heading."""
    written = kept = ""
    for token in tokens:
        if token.type == "tr_open" and token.map:
            written, kept = lines[token.map[0]], ""
        elif token.type == "inline":
            kept += token.content
        elif token.type == "tr_close" and re.sub(r"[\s|\\>]", "", written) != re.sub(r"[\s|\\>]", "", kept):
            return True
    return False


def markdown(text: str) -> Constrain:
    """Draw it for a terminal. A line break stays one, as it does in a comment on a pull request."""
    drawn = Markdown("", code_theme="ansi_dark", inline_code_theme="ansi_dark", hyperlinks=False)
    drawn.parsed = read_markdown(text)
    for token in (child for block in drawn.parsed for child in block.children or ()):
        if token.type == "softbreak":
            token.type = "hardbreak"
    # Left to itself it would take the whole width, and make a card as wide as the terminal.
    return Constrain(drawn, max(map(cell_len, readable(text).expandtabs().split("\n"))) + _ROOM_FOR_MARGINS)
