"""Says who is acting in this process. Nothing that an executor does counts as a person's."""

import getpass
import hashlib
import os

from schemas import sizes
from schemas.actors import Actor
from schemas.errors import BideError


def person(name: str | None = None) -> Actor:
    """Return the person of that name, or else the user who is logged in."""
    if ticket := os.environ.get("BIDE_TICKET"):
        raise BideError(
            "not_a_person",
            f"This is a person's command, and this process belongs to the executor of ticket {ticket} "
            "(BIDE_TICKET is set). Ask or report instead.",
        )
    return Actor("person", checked_text(name, "The name") if name else _login())


def bot_or_person(bot: str | None, name: str | None = None) -> Actor:
    return person(name) if bot is None else Actor("bot", checked_text(bot, "The bot's name"))


def _login() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return f"user {os.getuid()}"


def checked_text(text: str, what: str) -> str:
    """Refuse text that is empty or too large. `what` names it in the refusal."""
    if not isinstance(text, str) or not text.strip():
        raise BideError("invalid_input", f"{what} is empty. Write some text.")
    sizes.check_size(text, what, sizes.TEXT)
    return text


def stored_key(scope: str, key: str | None) -> str | None:
    """A sender's key holds only within its `scope`, which names the kind of command and what it is sent to."""
    return f"{scope}/{digest_of(key)}" if key else None


def digest_of(key: str) -> str:
    return hashlib.sha256(checked_text(key, "The key").encode()).hexdigest()
