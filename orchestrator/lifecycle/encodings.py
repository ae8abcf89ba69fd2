"""The forms that a password takes when a program prints it, such as inside JSON, a URL or a header."""

import base64
import html
import json
import re
from collections.abc import Callable, Iterator
from urllib.parse import quote, quote_plus

_ESCAPES: tuple[Callable[[str], str], ...] = (
    lambda text: text,
    # JSON, as Python, JavaScript, PHP and Go write it
    lambda text: json.dumps(text)[1:-1],
    lambda text: json.dumps(text, ensure_ascii=False)[1:-1],
    lambda text: json.dumps(text)[1:-1].replace("/", "\\/"),
    lambda text: re.sub("[<>&]", lambda it: f"\\u{ord(it[0]):04x}", json.dumps(text, ensure_ascii=False)[1:-1]),
    # Python's repr, whose choice of quote depends on the text around the password
    lambda text: repr(text)[1:-1],
    lambda text: repr(f"{text}'\"")[1:-4],
    lambda text: repr(text.encode())[2:-1],
    lambda text: repr(f"{text}'\"".encode())[2:-4],
    # Shells
    lambda text: text.replace("'", "'\"'\"'"),
    lambda text: text.replace("'", "'\\''"),
    lambda text: re.sub(r'["\\$`]', r"\\\g<0>", text),
    lambda text: re.sub(r"""[ !"$&'()*,;<>?\[\\\]^`{|}]""", r"\\\g<0>", text),
    # SQL and CSV
    lambda text: text.replace("'", "''"),
    lambda text: text.replace('"', '""'),
    # URLs
    quote,
    quote_plus,
    lambda text: quote(text, safe=""),
    lambda text: quote(text, safe="!'()*"),
    lambda text: re.sub("%..", lambda it: it[0].lower(), quote(text, safe="")),
    # HTML and XML
    html.escape,
    lambda text: html.escape(text, quote=False),
    lambda text: html.escape(text).replace("&#x27;", "&#39;"),
    lambda text: html.escape(text).replace("&#x27;", "&#39;").replace("&quot;", "&#34;"),
)
_SHORTEST_PART = 6
"""A shorter part of a password is left alone, since it could well be part of something else."""
_LONGEST_TO_ESCAPE_TWICE = 500


def encodings_of(password: str) -> set[str]:
    """Escapes are applied up to twice, as when a quoted command is written inside JSON."""
    password = password.encode(errors="replace").decode()
    found = {escape(password) for escape in _ESCAPES}
    if len(password) <= _LONGEST_TO_ESCAPE_TWICE:
        found = {escape(once) for once in found for escape in _ESCAPES}
    # bide itself writes arguments and answers as JSON, whatever they already have in them.
    found |= {json.dumps(text, ensure_ascii=False)[1:-1] for text in found}
    raw = password.encode()
    found |= {raw.hex(), raw.hex().upper(), *_in_base64(raw)}
    # Output is stored line by line, and programs strip what they read.
    return found | {line.strip() for line in password.splitlines() if len(line.strip()) >= _SHORTEST_PART}


def _in_base64(raw: bytes) -> Iterator[str]:
    """Inside a longer text, such as `user:password`, it can start at any of the three bytes of a group."""
    for encode in (base64.b64encode, base64.urlsafe_b64encode):
        yield encode(raw).decode().rstrip("=")
        for before, characters_to_skip in ((0, 0), (1, 2), (2, 3)):
            whole_characters = (before + len(raw)) * 8 // 6
            part = encode(b"\0" * before + raw).decode()[characters_to_skip:whole_characters]
            if len(part) >= _SHORTEST_PART:
                yield part
