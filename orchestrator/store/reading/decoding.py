"""Turns rows back into values. A row that cannot be read is reported, and keeps no other ticket from working."""

import logging
from collections.abc import Iterable
from functools import cache
from typing import TypeVar

from pydantic import BaseModel, TypeAdapter, ValidationError
from sqlalchemy import select

from orchestrator.lifecycle.state import TicketState
from orchestrator.store import tables as t
from schemas.errors import BideError
from schemas.values import JsonObject, Value, explain

log = logging.getLogger("bide")
M = TypeVar("M", bound=BaseModel)
_CONTENTS = select(t.ticket_contents.c.body).where(t.ticket_contents.c.ticket == t.tickets.c.id).scalar_subquery()
WHOLE_TICKETS = select(t.tickets.c.id, t.tickets.c.body, _CONTENTS)
"""The query whose rows `decode_all` takes."""


class Contents(Value):
    """The fields of a `NewTicket` that are stored apart."""

    body: str
    data: JsonObject


_STORED_APART = {"spec": set(Contents.model_fields)}
_MOST_KEPT, _LARGEST_KEPT = 256, 16_000


@cache
def state_adapter() -> TypeAdapter[TicketState]:
    return TypeAdapter(TicketState)


class TicketDecoder:
    """Encodes and decodes tickets' rows, and remembers which of them could not be read."""

    def __init__(self) -> None:
        self.unreadable: dict[int, str] = {}
        """Why each ticket's row could not be read. The scheduler leaves these tickets out of its queues."""
        self._recent: dict[int, tuple[str, TicketState]] = {}
        """The rows that this process wrote last. One that is read back unchanged need not be decoded."""

    def encode(self, ticket: TicketState) -> str:
        body = state_adapter().dump_json(ticket, exclude=_STORED_APART).decode()
        self._recent.pop(ticket.id, None)
        is_small = len(body) + len(ticket.spec.body) <= _LARGEST_KEPT and not ticket.spec.data
        if is_small:
            self._recent[ticket.id] = body, ticket
            if len(self._recent) > _MOST_KEPT:
                del self._recent[next(iter(self._recent))]
        return body

    def decode_all(self, rows: Iterable[tuple[int, str, str | None]]) -> list[TicketState]:
        """Decode the rows of `WHOLE_TICKETS`, leaving out those that cannot be read."""
        tickets = []
        for number, body, contents in rows:
            recent = self._recent.get(number)
            if recent and recent[0] == body:
                tickets.append(recent[1])
                continue
            try:
                ticket = state_adapter().validate_json(body)
                if contents:
                    ticket.spec = ticket.spec.model_copy(update=dict(Contents.model_validate_json(contents)))
                tickets.append(ticket)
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
