"""Draws the entries of a transcript for a terminal."""

from rich.text import Text

from orchestrator.ui.display.terminal import output, plain
from schemas.events import Entry, EntryType

_LOOKS: dict[EntryType, tuple[str, str]] = {
    "text": ("says", ""),
    "thought": ("thinks", "dim italic"),
    "call": ("runs", "bold cyan"),
    "result": ("gets", "dim"),
    "plan": ("plans", "magenta"),
}


def entry_lines(entry: Entry, most: int | None = None) -> Text:
    """With `most`, a result of more lines than that has only its last ones."""
    word, style = ("fails", "red") if entry.failed else _LOOKS[entry.type]
    text = entry.text.strip("\n") or "(nothing)"
    lines = text.split("\n")
    if most and entry.type == "result" and len(lines) > most:
        text = "\n".join([f"[{len(lines) - most:,} earlier lines]", *lines[-most:]])
    start = Text.assemble((f"{entry.at.astimezone():%H:%M:%S} ", "dim"), (f"{word:<11} ", style))
    body = (output if entry.type == "result" else plain)(text, style)
    # Later lines are indented, so that a line that an agent wrote can never pass for an entry.
    return start + Text("\n" + " " * len(start)).join(body.split())
