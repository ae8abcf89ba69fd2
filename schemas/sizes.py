"""Reads JSON and TOML from outside, within the limits on size, and checks that a value can be stored."""

import json
import tomllib
from typing import Any

from schemas.errors import BideError
from schemas.values import JsonObject

MEGABYTE = 1024 * 1024
TEXT = 2 * MEGABYTE
"""The most bytes in a body, a message or an answer."""
STATE = 8 * MEGABYTE
"""The most bytes in a ticket's state, data or result, in an action, or in what one checkpoint appends."""
LINE = 16 * MEGABYTE
"""The most bytes in one line of the stdio protocol."""
DEPTH = 64
"""The most levels that a JSON value may be nested."""
_CONTAINERS = (dict, list, tuple)
_encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False).encode


def check_size(value: Any, what: str, limit: int) -> None:
    """Refuse a value that is not plain JSON, or is too deep or too large. `what` names it in the message."""
    if value is None or (type(value) in (str, dict, list, tuple) and not value):
        return
    level = [] if isinstance(value, str) else [value]
    for _ in range(DEPTH + 1):
        # Each container is taken once per level, or a value that contains itself could grow exponentially.
        nested = {id(item): item for item in level if isinstance(item, _CONTAINERS)}.values()
        if not nested:
            break
        level = [inner for item in nested for inner in (item.values() if isinstance(item, dict) else item)]
    else:
        raise BideError("too_large", f"{what} is nested more than {DEPTH} levels deep. Flatten it.")
    try:
        text = value if isinstance(value, str) else _encode(value)
        size = len(text.encode())
    except UnicodeError:
        raise BideError("invalid_input", f"{what} is not valid Unicode. Give it as UTF-8.") from None
    except (TypeError, ValueError) as error:
        raise BideError("invalid_input", f"{what} is not JSON ({error}). Use plain JSON values.") from None
    if size > limit:
        raise BideError(
            "too_large",
            f"{what} is {size:,} bytes, over the limit of {limit // MEGABYTE} MB. Put it in a file and pass the path.",
        )


def parse_json(text: str | bytes, what: str) -> Any:
    try:
        return json.loads(text)
    except RecursionError:
        raise BideError("too_large", f"{what} is nested more than {DEPTH} levels deep. Flatten it.") from None
    except ValueError as error:
        raise BideError("invalid_input", f"{what} is not valid JSON ({error}). Correct it.") from None


def parse_toml(text: str, name: str) -> JsonObject:
    check_size(text, name, TEXT)
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise BideError("invalid_config", f"{name} is not valid TOML: {error}. Correct that line.") from None
