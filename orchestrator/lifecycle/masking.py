"""Keeps the values of password fields out of what people can read."""

from typing import Any

from schemas.forms import MASK

SHORTEST = 4
"""Hiding every `1` or `no` in a ticket's history would garble it, and give the secret away."""


def mask(value: Any, secrets: tuple[str, ...]) -> Any:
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
        case _:
            return value
