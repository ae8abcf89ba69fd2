"""The one exception that bide raises when it refuses something."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Literal

Code = Literal[
    "not_found",
    "already_resolved",
    "expired",
    "invalid_answer",
    "ticket_ended",
    "not_a_person",
    "invalid_config",
    "invalid_input",
    "too_large",
    "timeout",
    "unauthorized",
    "forbidden",
    "store_error",
    "workspace_error",
]


class BideError(Exception):
    """A refusal. `code` is stable; `message` names the cause and the next step."""

    def __init__(self, code: Code, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return self.message


def suggest(word: str, valid: Iterable[str]) -> str:
    """A sentence that offers the valid word nearest to a wrong one, or else all of them."""
    words = list(valid)
    if nearest := get_close_matches(word.lower(), words, n=1):
        return f"Did you mean {nearest[0]!r}?"
    return f"Choose from: {', '.join(words)}." if words else "There are none to choose from."
