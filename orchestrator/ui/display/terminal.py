"""Makes text from tickets and executors safe to show: markup and escapes take no effect, and nothing is hidden."""

import io
import re
import sys

from rich.console import Console, Group
from rich.text import Text

from schemas.actions import on_one_line
from schemas.text.escapes import visible

_COLOURS = re.compile(r"\x1b\[[0-9;]*[mK]")


class _Console(Console):
    def on_broken_pipe(self) -> None:
        # Rich would exit on the spot, from inside whichever task was printing.
        self.quiet = True
        raise BrokenPipeError


def make_console(stderr: bool = False) -> Console:
    stream = sys.stderr if stderr else sys.stdout
    if isinstance(stream, io.TextIOWrapper) and stream.encoding.lower() != "utf-8":
        stream.reconfigure(errors="backslashreplace")
    # A pipe has no edge to wrap at.
    return _Console(stderr=stderr, markup=False, highlight=False, emoji=False, width=None if stream.isatty() else 200)


def make_plain_console(width: int) -> Console:
    """Return a console that prints nowhere, for laying text out at that width."""
    return Console(width=width, force_terminal=True, file=io.StringIO())


def plain(text: str, style: str = "") -> Text:
    """Return the text in one style, with its hidden characters made visible."""
    return Text(visible(text), style)


def paragraph(text: str) -> Group:
    """Return prose that is wrapped between words. Use it only for text that has nothing in it to copy."""
    return Group(plain(text))


def one_line(text: str, style: str = "") -> Text:
    """Return the text on one line, which ends in an ellipsis if it does not fit."""
    return Text(visible(on_one_line(text[:1000])), style, no_wrap=True, overflow="ellipsis")


def output(text: str, style: str = "") -> Text:
    """Return what a program printed, without its colours and with plain line endings.

    This drops characters, so never use it for something that is being approved.
    """
    return plain(uncoloured(text), style)


def uncoloured(text: str) -> str:
    return _COLOURS.sub("", text).replace("\r\n", "\n").rstrip("\r")
