"""Turns an action's arguments into text that a person can edit, and reads the edited text back."""

from collections.abc import Mapping

from orchestrator.ui.display.terminal import visible
from orchestrator.ui.display.views import as_text
from schemas.errors import BideError
from schemas.forms import MASK
from schemas.typed import read_edits
from schemas.values import JsonObject


def editable(args: JsonObject) -> dict[str, str]:
    return {name: visible(as_text(value)) for name, value in args.items()}


def edits(args: JsonObject, typed: Mapping[str, str]) -> JsonObject:
    """Return the new values of the arguments whose text was changed, and leave the others out."""
    shown = editable(args)
    changed = {name: text for name, text in typed.items() if text != shown.get(name)}
    for name, text in changed.items():
        if MASK in shown.get(name, "") and MASK in text:
            raise BideError(
                "invalid_answer", f"{name} holds a masked password. Replace {MASK}, or leave {name} as it is."
            )
    return read_edits(args, [f"{name}={text}" for name, text in changed.items()])
