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
    "out_of_date",
    "timeout",
    "unauthorized",
    "forbidden",
    "store_error",
    "workspace_error",
]
Remedy = Literal[
    "reply",
    "retry",
    "resume",
    "show",
    "read_history",
    "list_tickets",
    "list_attentions",
    "name_an_executor",
    "start_a_project",
    "start_a_scheduler",
]
"""What would help after a refusal. Each front end has its own way to do each of these, and adds that itself."""


class BideError(Exception):
    """A refusal. `code` is stable, and `message` says what is wrong in words that fit any front end."""

    def __init__(
        self,
        code: Code,
        message: str,
        *,
        remedy: Remedy | None = None,
        ticket: int | None = None,
        attention: str | None = None,
        seen: int | None = None,
        field: str | None = None,
    ) -> None:
        """Make a refusal. `ticket` and `attention` are what the remedy applies to.

        For `out_of_date`, `seen` is the last event that the message mentions. Pass it on to go ahead anyway.
        `field` is the one of a form's or a ticket's that is wrong.
        """
        super().__init__(code, message)
        self.code, self.message = code, message
        self.remedy, self.ticket, self.attention, self.seen = remedy, ticket, attention, seen
        self.field = field

    def reworded(self, message: str) -> "BideError":
        """Return the same refusal with another message."""
        return BideError(
            self.code,
            message,
            remedy=self.remedy,
            ticket=self.ticket,
            attention=self.attention,
            seen=self.seen,
            field=self.field,
        )

    def __str__(self) -> str:
        return self.message


def how_to_install(extra: str) -> str:
    """Return a sentence that says how to get one of bide's extras."""
    return f"Install bide again from its clone, as '.[{extra}]', with any other extras that you use."


def suggest(word: str, valid: Iterable[str]) -> str:
    """Return a sentence that offers the valid word nearest to a wrong one, or else lists all the valid words."""
    words = list(valid)
    if nearest := get_close_matches(word.lower(), words, n=1):
        return f"Did you mean {nearest[0]!r}?"
    return f"Choose from: {', '.join(words)}." if words else "There are none to choose from."
