"""Shortens and cleans text that came from an executor."""

import math
import re
from collections.abc import Sequence
from typing import Any

CUT = "…"
"""This marks where text was cut, so that the half of a password beside it can still be masked."""
_ESCAPE_SEQUENCES = re.compile(r"\x1b(\[[0-?]*[ -/]*[@-~]|[()][0-9A-Z]|\][^\x07\x1b\n]*(\x07|\x1b\\))")
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def beginning(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + CUT


def ending(text: str, length: int) -> str:
    return text if len(text) <= length else CUT + text[1 - length :]


def middle_cut(text: str, length: int) -> str:
    if len(text) <= length:
        return text
    half = length // 2
    return f"{beginning(text, half)}\n[{len(text) - length:,} characters are left out]\n{ending(text, half)}"


def latest_that_fit(lines: Sequence[str], characters: int) -> list[str]:
    """Return as many of the last lines as fit, after one that says so if any are left out."""
    kept = []
    for line in reversed(lines):
        characters -= len(line) + 1
        if characters < 0:
            kept.append("- (Earlier steps are left out.)")
            break
        kept.append(line)
    return kept[::-1]


def repaired(text: str) -> str:
    """Join the halves of each character that arrived in two, and replace any half that is left, and any NUL."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace").replace("\0", "\ufffd")


def repaired_json(value: Any) -> Any:
    """Repair every text in a value, and replace the numbers that JSON cannot hold."""
    match value:
        case str():
            return repaired(value)
        case dict():
            return {repaired_json(key): repaired_json(item) for key, item in value.items()}
        case list():
            return [repaired_json(item) for item in value]
        case float() if not math.isfinite(value):
            return None
        case _:
            return value


def clean_text(text: str) -> str:
    """Remove terminal codes, control characters and spaces at the ends of lines, as for a commit's message."""
    text = _ESCAPE_SEQUENCES.sub("", re.sub(r"\r\n?", "\n", text))
    return "\n".join(line.rstrip() for line in _CONTROLS.sub("", text).strip().split("\n"))
