"""The person's own shell and editor."""

import os
import shlex
import signal
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from orchestrator.files import read_text
from schemas.errors import BideError


def hand_over(command: list[str], variable: str, folder: Path | None = None) -> int:
    """Give the terminal, and Ctrl-C with it, to the program that this environment variable names."""
    previous = signal.signal(signal.SIGINT, lambda *_: None)
    try:
        return subprocess.call(command, cwd=folder)
    except OSError as error:
        raise BideError("invalid_input", f"{command[0]} cannot be run: {error.strerror}. Set {variable}.") from None
    finally:
        signal.signal(signal.SIGINT, previous)


@contextmanager
def output_to_standard_error(is_wanted: bool) -> Iterator[None]:
    """Keep standard output free of what other programs print, as it must be for one JSON value."""
    saved = os.dup(1)
    os.dup2(2 if is_wanted else saved, 1)
    try:
        yield
    finally:
        os.dup2(saved, 1)
        os.close(saved)


def chosen_editor() -> str | None:
    return os.environ.get("VISUAL") or os.environ.get("EDITOR")


def edit_file(file: Path) -> str:
    """Let the person edit that file, and return its text."""
    editor = chosen_editor() or "vi"
    if hand_over(["sh", "-c", f"{editor} {shlex.quote(str(file))}"], "EDITOR"):
        raise BideError("invalid_input", f"{editor} failed, so nothing was done. Set EDITOR to one that works.")
    return read_text(file, "invalid_input")


def edit_text(text: str) -> str:
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "text.md")
        file.write_text(text, encoding="utf-8")
        return edit_file(file).removesuffix("\n")
