"""Keeps the values of password fields out of what people can read."""

from typing import Any

from schemas.forms import MASK
from schemas.work import Work

SHORTEST = 4
"""A shorter password is not masked. Hiding every `1` or `no` would garble history, and give the secret away."""
_USERS_JSON = ("args", "edit", "values", "result")


def mask(value: Any, secrets: tuple[str, ...]) -> Any:
    """Mask the secrets in text or JSON that came from a person or an executor. A number can be a password too."""
    if not secrets:
        return value
    match value:
        case str():
            for secret in secrets:
                value = value.replace(secret, MASK)
            return value
        case dict():
            return {key: mask(item, secrets) for key, item in value.items()}
        case list() | tuple():
            return [mask(item, secrets) for item in value]
        case int() | float() if not isinstance(value, bool) and str(value) in secrets:
            return MASK
        case _:
            return value


def mask_fields(value: Any, secrets: tuple[str, ...]) -> Any:
    """Mask the secrets in the fields of one of bide's own values. Its counts stay numbers, so that it stays valid."""
    if not secrets:
        return value
    match value:
        case dict():
            return {key: (mask if key in _USERS_JSON else mask_fields)(item, secrets) for key, item in value.items()}
        case list() | tuple():
            return [mask_fields(item, secrets) for item in value]
        case str():
            return mask(value, secrets)
        case _:
            return value


def mask_work(work: Work, secrets: tuple[str, ...]) -> Work:
    """The id of its commit is left whole, since a short password of digits could be part of it."""
    if not secrets:
        return work
    fields = mask_fields(work.model_dump(), secrets)
    if work.changes:
        fields["changes"]["snapshot"] = work.changes.snapshot
    return Work.model_validate(fields)
