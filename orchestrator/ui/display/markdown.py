"""Reads Markdown from tickets and executors in such a way that none of their text is hidden."""

from markdown_it import MarkdownIt
from markdown_it.token import Token
from rich.cells import cell_len
from rich.constrain import Constrain
from rich.markdown import Markdown

from schemas.escapes import readable

_ROOM_FOR_MARGINS = 8
PARSER = MarkdownIt("commonmark", {"html": False, "breaks": True}).enable(["table", "strikethrough"])
# A link's definition would not be shown, an entity could stand for a hidden character, and an image could be fetched.
PARSER.disable(["reference", "entity", "image"])


def read_markdown(text: str) -> list[Token]:
    return PARSER.parse(readable(text.replace("\r\n", "\n")))


def markdown(text: str) -> Constrain:
    """Draw it for a terminal. A line break stays one, as it does in a comment on a pull request."""
    drawn = Markdown("", code_theme="ansi_dark", inline_code_theme="ansi_dark", hyperlinks=False)
    drawn.parsed = read_markdown(text)
    for token in (child for block in drawn.parsed for child in block.children or ()):
        if token.type == "softbreak":
            token.type = "hardbreak"
    # Left to itself it would take the whole width, and make a card as wide as the terminal.
    return Constrain(drawn, max(map(cell_len, readable(text).expandtabs().split("\n"))) + _ROOM_FOR_MARGINS)
