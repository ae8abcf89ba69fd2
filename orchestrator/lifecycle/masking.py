"""Keeps the values of password fields out of what people can read. The ticket's own copy of a value keeps them.

`Draft.finish` passes all that a command stores for people through `for_people`. So does whatever shows them something
that was not stored in that way: the ticket itself, a transcript, and text from git.
"""

import base64
import html
import json
import re
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from typing import Any, NamedTuple, TypeVar, cast
from urllib.parse import quote, quote_plus

from pydantic import BaseModel

from schemas.forms.forms import MASK
from schemas.text.cutting import CUT
from schemas.tickets import NewTicket

Shown = TypeVar("Shown", bound=BaseModel | str | None)


class Password(NamedTuple):
    text: str
    field: str
    """The name of the field that it was typed into. No two passwords of a ticket have the same one."""


Secrets = tuple[Password, ...]

SHORTEST = 4
"""A shorter password is not masked. Hiding every `1` or `no` would garble history, and give the secret away."""
_SHORTEST_BESIDE_A_CUT = 3
_NAMED_VALUES = ("args", "edit", "values")
"""These fields have a person's or an executor's values, under names by which they are edited."""
_BIDES_OWN = {
    *("type", "on", "kind", "how", "outcome", "stage", "report", "cause", "status", "resolution", "replies"),
    *("strength", "rule", "policy", "timeout", "on_timeout", "delay", "on_accept", "workspace_kind"),
    *("id", "attention", "snapshot", "base", "executor", "executor_kind", "closed_by_kind", "phase"),
    *("target", "evidence", "digest", "accepting"),
}
"""No password gets into these fields. One that happened to be `ready` or `hard` must not make them invalid."""
_SHOWN_OF_A_FIELD = ("title", "description", "default", "enum", "enumNames", "const", "examples")


def mask_for(field: str, encoding: str = "") -> str:
    return f"{MASK}[{field}{f', encoded {encoding}' if encoding else ''}]"


@lru_cache(maxsize=64)
def _forms(secrets: Secrets) -> dict[str, str]:
    """Return the text that each mask stands for, with the simplest encodings first."""
    forms = {mask_for(field): text for text, field in secrets}
    return forms | {mask_for(field, name): form for text, field in secrets for name, form in _encodings_of(text)}


@lru_cache(maxsize=64)
def _masks(secrets: Secrets) -> dict[str, str]:
    """Return the mask for each form of each password. The longest come first, so that they are masked whole."""
    masks = {form: shown for shown, form in reversed(_forms(secrets).items())}
    return dict(sorted(masks.items(), key=lambda pair: -len(pair[0])))


@lru_cache(maxsize=64)
def _pattern(secrets: Secrets) -> re.Pattern[str]:
    """A mask matches too, so that a password which is also the name of its field is not masked inside one."""
    shown = [*_masks(secrets).values(), *map(_for_a_number, _masks(secrets).values())]
    return re.compile("|".join(map(re.escape, [*shown, *_masks(secrets)])))


def _for_a_number(shown: str) -> str:
    return shown.removesuffix("]") + ", a number]"


def for_people(value: Shown, secrets: Secrets) -> Shown:
    """Return text, or one of bide's own values, with the passwords masked."""
    if not secrets or value is None:
        return value
    if isinstance(value, BaseModel):
        return cast(Shown, type(value).model_validate(mask_fields(value.model_dump(), secrets)))
    return cast(Shown, _mask_text(value, secrets))


def _mask_text(text: str, secrets: Secrets) -> str:
    masks = _masks(secrets)
    pieces = _pattern(secrets).sub(lambda found: masks.get(found[0], found[0]), text).split(CUT)
    # Text that was shortened before it got here can have half a password on either side of the cut.
    backwards = {form[::-1]: mask[::-1] for form, mask in masks.items()} if len(pieces) > 1 else {}
    for index in range(len(pieces) - 1):
        pieces[index] = _mask_the_end(pieces[index], masks)
        pieces[index + 1] = _mask_the_end(pieces[index + 1][::-1], backwards)[::-1]
    return CUT.join(pieces)


def _mask_the_end(text: str, masks: Mapping[str, str]) -> str:
    """Mask the longest end of the text that is the beginning of a password."""
    first, mask = len(text), ""
    for form in masks if len(text) >= _SHORTEST_BESIDE_A_CUT else ():
        start = text.find(form[:_SHORTEST_BESIDE_A_CUT], max(len(text) - len(form), 0))
        while start >= 0 and not form.startswith(text[start:]):
            start = text.find(form[:_SHORTEST_BESIDE_A_CUT], start + 1)
        if 0 <= start <= first:
            first, mask = start, masks[form]
    return text[:first] + mask


def mask(value: Any, secrets: Secrets) -> Any:
    """Mask the secrets in JSON that came from a person or an executor. A number can be a password too."""
    if not secrets:
        return value
    match value:
        case str():
            return _mask_text(value, secrets)
        case dict():
            return {mask(key, secrets): mask(item, secrets) for key, item in value.items()}
        case list() | tuple():
            return [mask(item, secrets) for item in value]
        case int() | float() if not isinstance(value, bool) and str(value) in _masks(secrets):
            return _for_a_number(_masks(secrets)[str(value)])
        case _:
            return value


def mask_fields(value: Any, secrets: Secrets) -> Any:
    """Mask the secrets in the fields of one of bide's own values, in such a way that it stays valid."""
    if not secrets:
        return value
    match value:
        case dict():
            return {name: _mask_field(name, item, secrets) for name, item in value.items()}
        case list() | tuple():
            return [mask_fields(item, secrets) for item in value]
        case str():
            return _mask_text(value, secrets)
        case _:
            return value


def _mask_field(name: str, value: Any, secrets: Secrets) -> Any:
    if name in _BIDES_OWN:
        return value
    if name in _NAMED_VALUES and isinstance(value, dict):
        return {key: mask(item, secrets) for key, item in value.items()}
    if name == "form":
        return _mask_form(value, secrets)
    return mask(value, secrets) if name in ("result", "data") else mask_fields(value, secrets)


def _mask_form(schema: Any, secrets: Secrets) -> Any:
    """Only what a person reads is masked, so that it stays a schema."""
    if isinstance(schema, list):
        return [_mask_form(item, secrets) for item in schema]
    if not isinstance(schema, dict):
        return schema
    masked = {}
    for key, item in schema.items():
        is_shown = key in _SHOWN_OF_A_FIELD and not isinstance(item, dict)
        masked[key] = mask(item, secrets) if is_shown else _mask_form(item, secrets)
    return masked


def mask_spec(spec: NewTicket, secrets: Secrets) -> NewTicket:
    """A child's parent can put a password in any of these."""
    if not secrets:
        return spec
    return spec.model_copy(update={name: mask(getattr(spec, name), secrets) for name in ("title", "body", "data")})


def restore(stored: str, secrets: Secrets) -> str:
    """Put the passwords in the place of their masks in JSON text, each encoded as its mask says."""
    forms = _forms(secrets)

    def as_a_number(found: re.Match[str]) -> str:
        form = forms.get(json.loads(f'"{found[1]}]"'))
        if form is None:
            return found[0]
        return form if re.fullmatch(r"-?[1-9][0-9]*(\.[0-9]+)?", form) else json.dumps(form)

    def as_text(found: re.Match[str]) -> str:
        form = forms.get(json.loads(f'"{found[0]}"'))
        return found[0] if form is None else json.dumps(form)[1:-1]

    starts = (re.escape(json.dumps(mask_for(field)[:-1], ensure_ascii=False)[1:-1]) for _, field in secrets)
    unclosed = rf"(?:{'|'.join(starts)})(?:, encoded [\w. ]+)?"
    return re.sub(rf"{unclosed}\]", as_text, re.sub(rf'"({unclosed}), a number\]"', as_a_number, stored))


def unmask(typed: Any, original: Any, secrets: Secrets) -> Any:
    """Put the passwords back into a value that a person saw masked, and has sent back, perhaps edited."""
    if not secrets or typed == original:
        return typed
    if typed == mask(original, secrets):
        return original
    if isinstance(typed, dict) and isinstance(original, dict):
        return {key: unmask(item, original.get(key), secrets) for key, item in typed.items()}
    if isinstance(typed, list) and isinstance(original, list) and len(typed) == len(original):
        return [unmask(item, before, secrets) for item, before in zip(typed, original, strict=True)]
    if isinstance(typed, str) and isinstance(original, str):
        for form in _masks(secrets).keys() & _pattern(secrets).findall(original):
            typed = typed.replace(_masks(secrets)[form], form)
    return typed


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
    # Bytes, as a flow's journal stores them
    lambda text: text.encode().decode("latin-1"),
)
"""Stored masks name these by their positions, so add a new one only at the end."""
_SHORTEST_PART = 6
"""A shorter part of a password is left alone, since it could well be part of something else."""
_LONGEST_TO_ESCAPE_TWICE = 500


def _encodings_of(password: str) -> Iterator[tuple[str, str]]:
    """Yield the name of each encoding, which is the same for every password, and the password in that encoding."""
    password = password.encode(errors="replace").decode()
    escaped = {str(number): escape(password) for number, escape in enumerate(_ESCAPES)}
    # Escapes are applied up to twice, as when a quoted command is written inside JSON.
    for name, once in list(escaped.items()) if len(password) <= _LONGEST_TO_ESCAPE_TWICE else ():
        escaped |= {f"{name}.{number}": escape(once) for number, escape in enumerate(_ESCAPES)}
    yield from escaped.items()
    # bide itself writes arguments and answers as JSON, whatever they already have in them.
    yield from ((f"{name}.json", json.dumps(text, ensure_ascii=False)[1:-1]) for name, text in escaped.items())
    raw = password.encode()
    yield from (("hex", raw.hex()), ("HEX", raw.hex().upper()), *_in_base64(raw))
    # Output is stored line by line, and programs strip what they read.
    for number, line in enumerate(password.splitlines(), 1):
        if len(line.strip()) >= _SHORTEST_PART:
            yield f"line {number}", line.strip()


def _in_base64(raw: bytes) -> Iterator[tuple[str, str]]:
    """Inside a longer text, such as `user:password`, it can start at any of the three bytes of a group."""
    for name, encode in (("base64", base64.b64encode), ("base64url", base64.urlsafe_b64encode)):
        yield name, encode(raw).decode().rstrip("=")
        for before, characters_to_skip in ((0, 0), (1, 2), (2, 3)):
            whole_characters = (before + len(raw)) * 8 // 6
            part = encode(b"\0" * before + raw).decode()[characters_to_skip:whole_characters]
            if len(part) >= _SHORTEST_PART:
                yield f"{name}.{before}", part
