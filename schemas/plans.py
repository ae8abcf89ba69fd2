"""A plan for a ticket, which may split its work into further tickets."""

from collections.abc import Collection, Mapping
from graphlib import CycleError, TopologicalSorter
from heapq import heappop, heappush
from typing import Annotated, Self

from pydantic import Field, StringConstraints, model_validator

from schemas.errors import suggest
from schemas.values import OneOrMany, Value

_Short = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=500, pattern=r"^[^\x00]*$")]


class PlannedTicket(Value):
    key: _Short = Field(description="Your name for it.")
    title: _Short
    body: str = Field("", description="All that its executor needs to know, besides the plan's text.")
    executor: str | None = Field(None, description="Optional: another configured executor.")
    after: Annotated[tuple[_Short, ...], OneOrMany] = Field((), description="The keys of those that it builds on.")


class Plan(Value):
    text: Annotated[str, StringConstraints(pattern=r"\S")]
    """It is Markdown."""
    tickets: Annotated[tuple[PlannedTicket, ...], Field(max_length=100)] = ()
    """With none, the ticket that was planned does the work itself."""

    @model_validator(mode="after")
    def _has_an_order(self) -> Self:
        keys = [ticket.key for ticket in self.tickets]
        for ticket in self.tickets:
            if keys.count(ticket.key) > 1:
                raise ValueError(f"tickets: two have the key {ticket.key!r}. Give each its own.")
            for key in set(ticket.after) - set(keys):
                raise ValueError(f"tickets: {ticket.key}: after: no ticket has the key {key!r}. {suggest(key, keys)}")
        self.in_order()
        return self

    def in_order(self) -> list[PlannedTicket]:
        by_key = {ticket.key: ticket for ticket in self.tickets}
        return [by_key[key] for key in dependencies_first({key: it.after for key, it in by_key.items()})]


def dependencies_first(after: Mapping[str, Collection[str]]) -> list[str]:
    """Return the keys in their own order, except that each follows those that it comes after.

    Raises ValueError if there is a cycle.
    """
    sorter, keys = TopologicalSorter(after), list(after)
    place = {key: index for index, key in enumerate(keys)}
    try:
        sorter.prepare()
    except CycleError as error:
        cycle = " after ".join(reversed(error.args[1]))
        raise ValueError(f"after: these would wait for each other for ever: {cycle:.500}. Remove one link.") from None
    ready, ordered = list[int](), []
    while sorter.is_active():
        for key in sorter.get_ready():
            heappush(ready, place[key])
        ordered.append(keys[heappop(ready)])
        sorter.done(ordered[-1])
    return ordered
