"""Turns rows back into values. A row that cannot be read is reported, and keeps no other ticket from working."""

import logging
from collections.abc import Iterable
from functools import cache
from typing import TypeVar

from pydantic import BaseModel, TypeAdapter, ValidationError

from orchestrator.lifecycle.state import TicketState
from schemas.errors import BideError
from schemas.values import explain

log = logging.getLogger("bide")
M = TypeVar("M", bound=BaseModel)


@cache
def state_adapter() -> TypeAdapter[TicketState]:
    return TypeAdapter(TicketState)


class TicketDecoder:
    """Decodes tickets' rows, and remembers which of them could not be read."""

    def __init__(self) -> None:
        self.unreadable: dict[int, str] = {}
        """Why each ticket's row could not be read. The scheduler leaves these tickets out of its queues."""

    def decode_all(self, rows: Iterable[tuple[int, str]]) -> list[TicketState]:
        """Decode pairs of a ticket's number and its body, leaving out those that cannot be read."""
        tickets = []
        for number, body in rows:
            try:
                tickets.append(state_adapter().validate_json(body))
            except ValidationError as error:
                is_first_failure = number not in self.unreadable
                self.unreadable[number] = explain(error)
                if is_first_failure:
                    log.warning("%s", self.why_missing(number))
            else:
                self.unreadable.pop(number, None)
        return tickets

    def why_missing(self, number: int) -> BideError:
        """Return the error for a ticket that a read did not find: it is unreadable, or it does not exist."""
        if number not in self.unreadable:
            return no_ticket(number)
        return BideError(
            "store_error",
            f"The stored row of ticket {number} cannot be read, so that ticket is left out: {self.unreadable[number]} "
            "Restore a backup, or submit the work again.",
        )


def no_ticket(number: int) -> BideError:
    return BideError("not_found", f"There is no ticket {number}.", remedy="list_tickets")


def could_exist(number: int) -> bool:
    """Say whether the number fits the id column. Sending one that does not would fail the whole statement."""
    return 0 < number < 2**31


def decode_each(model: type[M], bodies: Iterable[str]) -> list[M]:
    """Decode events or Attentions, leaving out those that cannot be read."""
    values = []
    for body in bodies:
        try:
            values.append(model.model_validate_json(body))
        except ValidationError as error:
            log.warning("A stored %s cannot be read, and is left out: %s", model.__name__, explain(error))
    return values
