"""The tables. A `body` is a value as JSON; the columns beside it exist to be searched.

Times are seconds since the epoch, which every database compares alike.
"""

from typing import Any

from sqlalchemy import BigInteger, Double, Index, Integer, MetaData, Table, Text, text
from sqlalchemy.orm import registry
from sqlmodel import Field, SQLModel

metadata = MetaData()
_SEQUENCE = BigInteger().with_variant(Integer(), "sqlite")


class _Row(SQLModel, registry=registry(metadata=metadata)):
    """Apart from the tables of any program that embeds bide."""


def _where(name: str, condition: str, *columns: str) -> Index:
    # A migration must give `postgresql_where` too. Here it would load that dialect for every command.
    return Index(name, *columns, sqlite_where=text(condition))


class Tickets(_Row, table=True):
    # Waiting tickets are in none of the partial indexes, so they cost the scheduler nothing.
    __table_args__ = (
        Index("tickets_by_phase", "phase", "id"),
        _where("tickets_to_claim", "place IS NOT NULL", "place", "id"),
        _where("tickets_due", "due_at IS NOT NULL", "due_at"),
        _where("tickets_running", "owner IS NOT NULL", "owner"),
        _where("tickets_of_parent", "parent IS NOT NULL", "parent"),
        _where("tickets_of_root", "root IS NOT NULL", "root"),
    )
    id: int = Field(primary_key=True, sa_column_kwargs={"autoincrement": False})
    title: str = Field(sa_type=Text)
    executor: str = Field(sa_type=Text)
    phase: str = Field(sa_type=Text)
    revision: int
    place: int | None = None
    """Its place in the queue, lowest first, if it can be claimed."""
    due_at: float | None = Field(default=None, sa_type=Double)
    owner: str | None = Field(default=None, sa_type=Text)
    host: str | None = Field(default=None, sa_type=Text)
    parent: int | None = None
    root: int | None = None
    body: str = Field(sa_type=Text)


class Labels(_Row, table=True):
    label: str = Field(primary_key=True, sa_type=Text)
    ticket: int = Field(primary_key=True, foreign_key="tickets.id")


class Watchers(_Row, table=True):
    """Who hears how a ticket ends, beside its parent."""

    ticket: int = Field(primary_key=True, foreign_key="tickets.id")
    watcher: int = Field(primary_key=True, foreign_key="tickets.id")


class Keys(_Row, table=True):
    """Idempotency keys of every kind, each with the ticket that it led to."""

    key: str = Field(primary_key=True, sa_type=Text)
    ticket: int = Field(foreign_key="tickets.id")


class _Numbered(_Row):
    ticket: int = Field(primary_key=True, foreign_key="tickets.id")
    number: int = Field(primary_key=True)
    body: str = Field(sa_type=Text)


class Inputs(_Numbered, table=True):
    pass


class Journal(_Numbered, table=True):
    pass


class Attentions(_Numbered, table=True):
    __table_args__ = (_where("attentions_open", "closed_at IS NULL", "opened_at", "ticket", "number"),)
    opened_at: float = Field(sa_type=Double)
    closed_at: float | None = Field(default=None, sa_type=Double)


class PastStates(_Numbered, table=True):
    """The ticket as it stood when the Attention of that number opened. A fork starts from one of these."""

    __tablename__ = "past_states"


class Diffs(_Row, table=True):
    """Of the work that the ticket last called ready."""

    ticket: int = Field(primary_key=True, foreign_key="tickets.id")
    body: str = Field(sa_type=Text)


class Events(_Row, table=True):
    __table_args__ = (Index("events_of_ticket", "ticket", "number", unique=True),)
    position: int | None = Field(default=None, primary_key=True, sa_type=_SEQUENCE)
    ticket: int = Field(foreign_key="tickets.id")
    number: int
    at: float = Field(sa_type=Double)
    type: str = Field(sa_type=Text)
    attention: int | None = None
    body: str = Field(sa_type=Text)


class Holds(_Row, table=True):
    executor: str = Field(primary_key=True, sa_type=Text)
    """Empty for all of them."""
    body: str = Field(sa_type=Text)


class Spending(_Row, table=True):
    minute: int = Field(primary_key=True)
    executor: str = Field(primary_key=True, sa_type=Text)
    seconds: float = Field(sa_type=Double)
    tokens: int = Field(sa_type=BigInteger)
    cost: float = Field(sa_type=Double)


class Cursors(_Row, table=True):
    """How far through the events each notification target has been told."""

    target: str = Field(primary_key=True, sa_type=Text)
    position: int = Field(sa_type=BigInteger)
    sender: str | None = Field(default=None, sa_type=Text)
    """The scheduler that is sending."""


class Schedulers(_Row, table=True):
    id: str = Field(primary_key=True, sa_type=Text)
    lease_ends: float = Field(sa_type=Double)
    stopping: bool
    body: str = Field(sa_type=Text)


class Tokens(_Row, table=True):
    """For `bide serve`."""

    digest: str = Field(primary_key=True, sa_type=Text)
    body: str = Field(sa_type=Text)


def _table(row: Any) -> Table:
    return metadata.tables[str(row.__tablename__)]


tickets, labels, keys, inputs, journal = map(_table, (Tickets, Labels, Keys, Inputs, Journal))
attentions, past_states, diffs, events = map(_table, (Attentions, PastStates, Diffs, Events))
holds, spending, schedulers, watchers, cursors = map(_table, (Holds, Spending, Schedulers, Watchers, Cursors))
tokens = _table(Tokens)
