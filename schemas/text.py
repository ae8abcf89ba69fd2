"""Makes text from an executor fit to be kept where bide cannot escape it, such as in a commit's message."""

import re

_ESCAPE_SEQUENCES = re.compile(r"\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(\x07|\x1b\\))")
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def clean_text(text: str) -> str:
    """Remove a terminal's escape sequences, control characters, and the spaces at the ends of lines."""
    text = _ESCAPE_SEQUENCES.sub("", re.sub(r"\r\n?", "\n", text))
    return "\n".join(line.rstrip() for line in _CONTROLS.sub("", text).strip().split("\n"))
