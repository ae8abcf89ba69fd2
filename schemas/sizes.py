"""How large anything from outside may be, and the check that it can be stored."""

import json
from typing import Any

from schemas.errors import BideError

MEGABYTE = 1024 * 1024
TEXT = 2 * MEGABYTE
"""A body, a message or an answer."""
STATE = 8 * MEGABYTE
"""A ticket's state, data or result, an action, or what one checkpoint appends."""
LINE = 16 * MEGABYTE
"""One line of the stdio protocol."""
DEPTH = 64
_NESTING = (dict, list, tuple)
_encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False).encode


def check_size(value: Any, what: str, limit: int) -> None:
    """Refuse what is not plain JSON, or is too deep or too large."""
    level = [value] if value and not isinstance(value, str) else []
    for _ in range(DEPTH + 1):
        nested = {id(item): item for item in level if isinstance(item, _NESTING)}.values()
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
