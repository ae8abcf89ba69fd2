"""Reads one line from the person at the terminal."""

import getpass
import readline
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from orchestrator.ui.display.programs import edit_text
from schemas.text.escapes import visible


class Quit(Exception):
    """The person has had enough: they chose to quit, or pressed Ctrl-C or Ctrl-D."""


def ask(prompt: str, start_with: str = "", secret: bool = False) -> str:
    # Otherwise each further line of a paste would be read as the reply to the next prompt.
    readline.parse_and_bind("set enable-bracketed-paste on")
    readline.set_startup_hook(lambda: readline.insert_text(start_with))
    with _interruptible(), suppress(EOFError, KeyboardInterrupt):
        return getpass.getpass(visible(prompt)) if secret else input(visible(prompt))
    print()
    raise Quit


def ask_for_text(prompt: str) -> str:
    """For a long text, the person can ask for their editor."""
    typed = ask(prompt)
    if typed.strip() == ":e":
        typed = edit_text("")
        print(visible(typed))
    return typed


@contextmanager
def _interruptible() -> Iterator[None]:
    """asyncio's own handler would only note a Ctrl-C, and leave the prompt waiting."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)
