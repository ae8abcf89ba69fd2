"""Keeps the values of password fields out of what people can read. The ticket's own copy of a value keeps them."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, TypeVar

from pydantic import BaseModel

from orchestrator.lifecycle.encodings import encodings_of
from schemas.forms import MASK
from schemas.text import CUT
from schemas.tickets import NewTicket

Model = TypeVar("Model", bound=BaseModel)
Secrets = tuple[str, ...]

SHORTEST = 4
"""A shorter password is not masked. Hiding every `1` or `no` would garble history, and give the secret away."""
_SHORTEST_BESIDE_A_CUT = 3
_NAMED_VALUES = ("args", "edit", "values")
"""These fields have a person's or an executor's values, under names by which they are edited."""
_BIDES_OWN = {
    *("type", "on", "kind", "how", "outcome", "stage", "report", "cause", "status", "resolution", "replies"),
    *("strength", "rule", "policy", "timeout", "on_timeout", "delay", "on_accept", "workspace_kind"),
    *("id", "attention", "snapshot", "base", "executor", "executor_kind", "closed_by_kind", "phase"),
    *("target", "evidence"),
}
"""No password gets into these fields. One that happened to be `ready` or `hard` must not make them invalid."""
_SHOWN_OF_A_FIELD = ("title", "description", "default", "enum", "enumNames", "const", "examples")


@lru_cache(maxsize=64)
def _encodings(secrets: Secrets) -> tuple[str, ...]:
    """The longest come first, so that one which contains another is masked whole."""
    return tuple(sorted({text for secret in secrets for text in encodings_of(secret)}, key=len, reverse=True))


@lru_cache(maxsize=64)
def _pattern(secrets: Secrets) -> re.Pattern[str]:
    return re.compile("|".join(map(re.escape, _encodings(secrets))))


def mask_text(text: str, secrets: Secrets) -> str:
    if not secrets:
        return text
    pieces = _pattern(secrets).sub(MASK, text).split(CUT)
    # Text that was shortened before it got here can have half a password on either side of the cut.
    backwards = [encoding[::-1] for encoding in _encodings(secrets)] if len(pieces) > 1 else []
    for index in range(len(pieces) - 1):
        pieces[index] = _mask_the_end(pieces[index], _encodings(secrets))
        pieces[index + 1] = _mask_the_end(pieces[index + 1][::-1], backwards)[::-1]
    return CUT.join(pieces)


def _mask_the_end(text: str, encodings: Sequence[str]) -> str:
    """Mask the longest end of the text that is the beginning of one of the encodings."""
    first = len(text)
    for encoding in encodings if len(text) >= _SHORTEST_BESIDE_A_CUT else ():
        start = text.find(encoding[:_SHORTEST_BESIDE_A_CUT], max(len(text) - len(encoding), 0))
        while start >= 0 and not encoding.startswith(text[start:]):
            start = text.find(encoding[:_SHORTEST_BESIDE_A_CUT], start + 1)
        if start >= 0:
            first = min(first, start)
    return text if first == len(text) else text[:first] + MASK


def mask(value: Any, secrets: Secrets) -> Any:
    """Mask the secrets in JSON that came from a person or an executor. A number can be a password too."""
    if not secrets:
        return value
    match value:
        case str():
            return mask_text(value, secrets)
        case dict():
            return {mask(key, secrets): mask(item, secrets) for key, item in value.items()}
        case list() | tuple():
            return [mask(item, secrets) for item in value]
        case int() | float() if not isinstance(value, bool) and str(value) in secrets:
            return MASK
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
            return mask_text(value, secrets)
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


def mask_model(value: Model, secrets: Secrets) -> Model:
    return type(value).model_validate(mask_fields(value.model_dump(), secrets)) if secrets else value


def mask_spec(spec: NewTicket, secrets: Secrets) -> NewTicket:
    """A child's parent can put a password in any of these."""
    if not secrets:
        return spec
    return spec.model_copy(update={name: mask(getattr(spec, name), secrets) for name in ("title", "body", "data")})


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
        hidden = _pattern(secrets).findall(original)
        if len(set(hidden)) == 1:
            return typed.replace(MASK, hidden[0])
        if len(hidden) == typed.count(MASK):
            return re.sub(re.escape(MASK), lambda _: hidden.pop(0), typed)
    return typed
