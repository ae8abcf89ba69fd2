"""Writes hidden characters as escapes, so that a person sees all of a text."""

import json
import re
import unicodedata

_UNUSUAL = re.compile(r"[^\n -~]")
_IN_PROSE = re.compile(r"(\xa0|(?<=[^\x00-\x7f])[\u200c\u200d](?=[^\x00-\x7f]))")
_BLANK_LETTERS = "\u034f\u115f\u1160\u2800\u3164\uffa0"


def visible(text: str) -> str:
    """Write as escapes the control characters, and the characters that draw nothing or reorder a line."""
    return _UNUSUAL.sub(_escape, text)


def readable(text: str) -> str:
    """As `visible`, but leave what ordinary prose has: no-break spaces, and the joiners of Persian and of emoji."""
    pieces = _IN_PROSE.split(text)
    return "".join(piece if index % 2 else visible(piece) for index, piece in enumerate(pieces))


def _escape(match: re.Match[str]) -> str:
    character = match[0]
    hidden = unicodedata.category(character) in ("Cc", "Cf", "Cs", "Zl", "Zp") or character == "\xa0"
    if character != "\t" and (hidden or character in _BLANK_LETTERS or "\U000e0100" <= character <= "\U000e01ef"):
        return character.encode("unicode_escape").decode()
    return character


def as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
