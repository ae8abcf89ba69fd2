"""Parses TOML, with errors that a person can act on."""

import tomllib

from schemas import sizes
from schemas.errors import BideError
from schemas.values import JsonObject


def parse_toml(text: str, name: str) -> JsonObject:
    sizes.check_size(text, name, sizes.TEXT)
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise BideError("invalid_config", f"{name} is not valid TOML: {error}. Correct that line.") from None
