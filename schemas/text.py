"""Shortens and cleans text that came from an executor."""

import re

CUT = "…"
"""This marks where text was cut, so that the half of a password beside it can still be masked."""
_ESCAPE_SEQUENCES = re.compile(r"\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(\x07|\x1b\\))")
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def beginning(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + CUT


def ending(text: str, length: int) -> str:
    return text if len(text) <= length else CUT + text[1 - length :]


def clean_text(text: str) -> str:
    """Remove terminal codes, control characters and spaces at the ends of lines, as for a commit's message."""
    text = _ESCAPE_SEQUENCES.sub("", re.sub(r"\r\n?", "\n", text))
    return "\n".join(line.rstrip() for line in _CONTROLS.sub("", text).strip().split("\n"))
