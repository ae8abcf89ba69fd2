"""Finds tickets by their phase, label, executor, repository and words, without reading their bodies."""

import re
from typing import Any

from sqlalchemy import ColumnElement, Select, and_, false, func, or_, select, true

from orchestrator.store import tables as t
from orchestrator.store.backends.database import Database
from schemas.errors import BideError
from schemas.tickets import Facet, Scope, TicketFilter

_ticket = t.tickets.c
_LONGEST_SEARCH, _FIRST_FEW = 500, 3000
_MOST_COUNTED = 1000
_ALL = range(1, 2**31 - 1)


def labelled(label: str) -> Select[Any]:
    """Build a subquery for the numbers of the tickets that have that label."""
    return select(t.labels.c.ticket).where(t.labels.c.label == _as_a_parameter(label).casefold())


def in_scope(ticket: ColumnElement[Any], scope: Scope | None) -> ColumnElement[bool]:
    """Build the condition that the ticket of that number is one that the scope covers."""
    conditions = []
    if scope and scope.labels:
        labels = [label.casefold() for label in scope.labels]
        conditions.append(ticket.in_(select(t.labels.c.ticket).where(t.labels.c.label.in_(labels))))
    if scope and scope.repos:
        other = t.tickets.alias().c
        conditions.append(ticket.in_(select(other.id).where(other.repo.in_(scope.repos))))
    return and_(true(), *conditions)


def _as_a_parameter(typed: str) -> str:
    return typed.strip().replace("\0", " ")


class Finder:
    def __init__(self, database: Database) -> None:
        self._database = database

    def _conditions(self, wanted: TicketFilter) -> list[ColumnElement[bool]]:
        conditions: list[ColumnElement[bool]] = [_ticket.phase.in_(wanted.phases()), in_scope(_ticket.id, wanted.scope)]
        if wanted.label:
            conditions.append(_ticket.id.in_(labelled(wanted.label)))
        for column, name in ((_ticket.executor, wanted.executor), (_ticket.repo, wanted.repo)):
            if name:
                conditions.append(func.lower(column) == func.lower(_as_a_parameter(name)))
        return conditions

    def _has_words(self, typed: str | None, within: range) -> ColumnElement[bool]:
        if not (typed and typed.strip()):
            return true()
        from schemas.text.words import words_to_find  # Its patterns are slow to compile, and most commands need none.

        if len(typed) > _LONGEST_SEARCH:
            raise BideError("too_large", f"A search can have {_LONGEST_SEARCH} characters. Use fewer words.")
        words = words_to_find(typed)
        if number := re.fullmatch(r"\s*#(\d{1,9})\s*", typed):
            return or_(_ticket.id == int(number[1]), self._database.has_words(_ticket.id, words, within))
        is_a_label = _ticket.id.in_(labelled(typed))
        return or_(is_a_label, self._database.has_words(_ticket.id, words, within) if words else false())

    async def numbers(
        self, wanted: TicketFilter, limit: int | None = None, after: int = 0, newest_first: bool = False
    ) -> list[int]:
        """`after` is the last ticket of the page before."""

        async def read(within: range, search: str | None, most: int | None, skip: int = 0) -> list[int]:
            query = select(_ticket.id).where(*self._conditions(wanted), self._has_words(search, within))
            query = query.where(_ticket.id.between(within.start, within.stop - 1)).limit(most).offset(skip)
            rows = await self._database.read(query.order_by(_ticket.id.desc() if newest_first else _ticket.id))
            return [number for (number,) in rows]

        within = range(1, after or _ALL.stop) if newest_first else range(after + 1, _ALL.stop)
        # Listing every ticket that has a common word is slow, and such a word fills a page from the first few.
        edge = await read(within, None, 1, skip=_FIRST_FEW) if wanted.search and limit else []
        if not (edge and limit):
            return await read(within, wanted.search, limit)
        lower, upper = range(within.start, edge[0]), range(edge[0], within.stop)
        found = await read(upper if newest_first else lower, wanted.search, limit)
        if len(found) < limit:
            found += await read(lower if newest_first else upper, wanted.search, limit - len(found))
        return found

    async def longest_waiting(self, wanted: TicketFilter, limit: int) -> list[int]:
        """A wait began with the ticket's oldest open Attention, or if it has none, with its last event."""
        attention, event = t.attentions.c, t.events.c
        opened = select(func.min(attention.opened_at)).where(
            attention.ticket == _ticket.id, attention.closed_at.is_(None)
        )
        last = select(event.at).where(event.ticket == _ticket.id).order_by(event.number.desc()).limit(1)
        query = select(_ticket.id).where(*self._conditions(wanted), self._has_words(wanted.search, _ALL))
        query = query.order_by(func.coalesce(opened.scalar_subquery(), last.scalar_subquery()), _ticket.id)
        return [number for (number,) in await self._database.read(query.limit(limit))]

    async def counts(self, wanted: TicketFilter, by: Facet) -> dict[str, int]:
        """Count the wanted tickets that have each phase, executor, repository or label, with the most usual first."""
        column = t.labels.c.label if by == "label" else _ticket[by]
        query = select(column, func.count()).where(*self._conditions(wanted), self._has_words(wanted.search, _ALL))
        if by == "label":
            query = query.where(t.labels.c.ticket == _ticket.id)
        query = query.where(column.is_not(None)).group_by(column).order_by(func.count().desc(), column)
        return {row[0]: row[1] for row in await self._database.read(query.limit(_MOST_COUNTED))}

    async def named_by(self, word: str) -> list[int]:
        """Return the tickets that have that text in the name of their executor, their repository or a label."""
        text = _as_a_parameter(word)
        in_a_label = select(t.labels.c.ticket).where(t.labels.c.label.contains(text, autoescape=True))
        named = [column.icontains(text, autoescape=True) for column in (_ticket.executor, _ticket.repo)]
        query = select(_ticket.id).where(_ticket.id.in_(in_a_label) | named[0] | named[1])
        return [number for (number,) in await self._database.read(query)]
