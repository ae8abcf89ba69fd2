"""Who is speaking. Nothing from an executor counts as a person's."""

import getpass
import os
from functools import cache

from schemas import sizes
from schemas.errors import BideError


def person(name: str | None) -> str:
    if ticket := os.environ.get("BIDE_TICKET"):
        raise BideError(
            "not_a_person",
            f"This is a person's command, and this process belongs to the executor of ticket {ticket} "
            "(BIDE_TICKET is set). Ask or report instead.",
        )
    return checked_text(name, "The name") if name else _login()


@cache
def _login() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return f"user {os.getuid()}"


def checked_text(text: str, what: str) -> str:
    if not isinstance(text, str) or not text.strip():
        raise BideError("invalid_input", f"{what} is empty. Write some text.")
    sizes.check_size(text, what, sizes.TEXT)
    return text
