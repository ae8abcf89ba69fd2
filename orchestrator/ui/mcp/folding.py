"""Fits a card into Claude Code's dialog, which shows four lines of a message and cuts each at the screen's edge."""

from mcp import types
from rich.text import Text

from orchestrator.ui.display import views
from orchestrator.ui.display.terminal import make_plain_console, plain
from schemas.tickets import Card

CLIENTS = ("claude-code",)
_LINES, _WIDTH, _WIDTH_OF_AN_OPTION = 4, 72, 44
_FIELD = "the whole card"


def folded(card: Card, request: types.ElicitRequestFormParams) -> types.ElicitRequestFormParams:
    """Leave the gist in the message, and put the card in the only thing that scrolls there: a list of options."""
    lines = _wrapped(request.message, _WIDTH)
    if len(lines) <= _LINES:
        return request.model_copy(update={"message": "\n".join(lines)})
    gist = _wrapped(plain(views.gist(card.attention)).plain, _WIDTH)[: _LINES - 2]
    message = "\n".join([lines[0], *gist, "This is only its start. Press → on the first field to read it all."])
    pieces = _wrapped(request.message, _WIDTH_OF_AN_OPTION)
    options = [{"const": str(number), "title": f"│{piece}"} for number, piece in enumerate(pieces, 1)]
    field = {"type": "string", "title": "The whole card", "description": "It is only for reading.", "oneOf": options}
    form = request.requested_schema | {"properties": {_FIELD: field, **request.requested_schema["properties"]}}
    return types.ElicitRequestFormParams(message=message, requested_schema=form)


def _wrapped(text: str, width: int) -> list[str]:
    return [line.plain.rstrip() for line in Text(text).wrap(make_plain_console(width), width) if line.plain.strip()]
