"""Turns text into a form in which a person can edit it, and reads that back with every other character unchanged."""

import re
from collections.abc import Callable, Mapping

from schemas.errors import BideError
from schemas.forms.forms import MASK
from schemas.forms.typed import read_edits
from schemas.text.escapes import as_text, visible
from schemas.values import JsonObject


class Editable:
    """Hidden characters are shown as escapes. If the text already looks like one of those, backslashes are doubled."""

    def __init__(self, original: str, escape: Callable[[str], str] = visible) -> None:
        self.original = original
        # If every line ends in CRLF, none needs showing, and a new line gets one too.
        self._is_crlf = original.count("\r") == original.count("\r\n") == original.count("\n") > 0
        text = original.replace("\r\n", "\n") if self._is_crlf else original
        self._meanings = {escape(letter): letter for letter in set(text) if escape(letter) != letter}
        if any(written in text for written in self._meanings):
            text, self._meanings["\\\\"] = text.replace("\\", "\\\\"), "\\"
        self.shown = text.translate({ord(it): written for written, it in self._meanings.items() if it != "\\"})

    @property
    def hint(self) -> str:
        listed = ", ".join(sorted(self._meanings))
        return f"Here each of these stands for one character: {listed}" if listed else ""

    def read(self, typed: str) -> str:
        if self._meanings:
            typed = re.sub("|".join(map(re.escape, self._meanings)), lambda found: self._meanings[found[0]], typed)
        return re.sub(r"\r?\n", "\r\n", typed) if self._is_crlf else typed


def only_controls(letter: str) -> str:
    """Escape no more than a browser's text box needs. This is for prose, which is not being approved."""
    return visible(letter) if letter < " " else letter


def editable(args: JsonObject) -> dict[str, str]:
    return {name: Editable(as_text(value)).shown for name, value in args.items()}


def hint_for(args: JsonObject) -> str:
    hints = {name: Editable(as_text(value)).hint for name, value in args.items()}
    return "\n".join(f"{name}: {hint}" for name, hint in hints.items() if hint)


def edits(args: JsonObject, typed: Mapping[str, str]) -> JsonObject:
    """Return the new values of the arguments whose text was changed, and leave the others out."""
    words = []
    for name, text in typed.items():
        argument = Editable(as_text(args[name]))
        if text == argument.shown:
            continue
        if MASK in argument.shown and MASK in text:
            raise BideError(
                "invalid_answer", f"{name} holds a masked password. Replace {MASK}, or leave {name} as it is."
            )
        words.append(f"{name}={argument.read(text)}")
    return read_edits(args, words)
