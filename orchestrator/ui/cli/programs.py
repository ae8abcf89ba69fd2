"""The person's own shell and editor."""

import os
import shlex
import signal
import subprocess
from pathlib import Path

from orchestrator.files import read_text
from schemas.errors import BideError

_CUT = "# The first line is the title, and the rest is the body. This line is left out. Save it empty to give up."


def hand_over(command: list[str], variable: str, folder: Path | None = None) -> int:
    """Give the terminal, and Ctrl-C with it, to the program that this environment variable names."""
    previous = signal.signal(signal.SIGINT, lambda *_: None)
    try:
        return subprocess.call(command, cwd=folder)
    except OSError as error:
        raise BideError("invalid_input", f"{command[0]} cannot be run: {error.strerror}. Set {variable}.") from None
    finally:
        signal.signal(signal.SIGINT, previous)


def compose(draft: Path) -> tuple[str, str]:
    """A title and a body from their editor. A draft that was never submitted is opened again."""
    if not draft.exists():
        draft.write_text(f"\n\n{_CUT}\n")
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
    if hand_over(["sh", "-c", f"{editor} {shlex.quote(str(draft))}"], "EDITOR"):
        raise BideError("invalid_input", f"{editor} failed, so nothing was submitted. Set EDITOR, or give a title.")
    title, _, body = read_text(draft, "invalid_input").replace(_CUT, "").strip().partition("\n")
    if not title:
        raise BideError("invalid_input", "The title is empty, so nothing was submitted.")
    return title, body.strip()
