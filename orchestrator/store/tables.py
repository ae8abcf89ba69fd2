"""The tables. A `body` is a value as JSON; the columns beside it exist to be searched.

Times are seconds since the epoch, which every database compares alike.
"""

from typing import Any

from sqlalchemy import BigInteger, Double, Index, Integer, LargeBinary, MetaData, Table, Text, text
from sqlalchemy.orm import registry
from sqlmodel import Field, SQLModel

FORMAT = "0004"
"""The number of the migration that leads to these tables."""
metadata = MetaData()
_SEQUENCE = BigInteger().with_variant(Integer(), "sqlite")


class _Row(SQLModel, registry=registry(metadata=metadata)):
    """The base of every table. It has its own registry, apart from the tables of any program that embeds bide."""


def _partial_index(name: str, condition: str, *columns: str) -> Index:
    # A migration must give `postgresql_where` too. Here it would load that dialect for every command.
    return Index(name, *columns, sqlite_where=text(condition))


class Tickets(_Row, table=True):
    # Waiting tickets are in none of the partial indexes, so they cost the scheduler nothing.
    __table_args__ = (
        Index("tickets_by_phase", "phase", "id", "executor", "repo"),
        _partial_index("tickets_to_claim", "place IS NOT NULL", "place", "id"),
        _partial_index("tickets_due", "due_at IS NOT NULL", "due_at"),
        _partial_index("tickets_to_land", "accepted_at IS NOT NULL", "accepted_at"),
        _partial_index("tickets_running", "owner IS NOT NULL", "owner"),
        _partial_index("tickets_of_parent", "parent IS NOT NULL", "parent"),
        _partial_index("tickets_of_root", "root IS NOT NULL", "root"),
    )
    id: int = Field(primary_key=True, sa_column_kwargs={"autoincrement": False})
    title: str = Field(sa_type=Text)
    executor: str = Field(sa_type=Text)
    phase: str = Field(sa_type=Text)
    revision: int
    place: int | None = None
    """Its place in the queue, lowest first, if it can be claimed."""
    step: str = Field(sa_type=Text, sa_column_kwargs={"server_default": "work"})
    accepted_at: float | None = Field(default=None, sa_type=Double)
    """When its work joined the merge queue, until it has landed or left."""
    due_at: float | None = Field(default=None, sa_type=Double)
    owner: str | None = Field(default=None, sa_type=Text)
    """The scheduler that is running its turn, if it has one."""
    host: str | None = Field(default=None, sa_type=Text)
    parent: int | None = None
    root: int | None = None
    repo: str | None = Field(default=None, sa_type=Text)
    body: str = Field(sa_type=Text)


class TicketContents(_Row, table=True):
    """The body and the data of each ticket that has any. They are apart from its row, which every command rewrites."""

    __tablename__ = "ticket_contents"
    ticket: int = Field(primary_key=True, foreign_key="tickets.id")
    body: str = Field(sa_type=Text)


class Labels(_Row, table=True):
    label: str = Field(primary_key=True, sa_type=Text)
    ticket: int = Field(primary_key=True, foreign_key="tickets.id")


class TicketWords(_Row, table=True):
    """The words by which each ticket is found. Each kind of database keeps its own full-text index of them."""

    __tablename__ = "ticket_words"
    ticket: int = Field(primary_key=True, foreign_key="tickets.id")
    words: str = Field(sa_type=Text)


class AttachedFiles(_Row, table=True):
    """The content of every attachment. Tickets name one by its digest, so a fork shares its original's."""

    __tablename__ = "attached_files"
    digest: str = Field(primary_key=True, sa_type=Text)
    content: bytes = Field(sa_type=LargeBinary)


class Watchers(_Row, table=True):
    """Each row names a ticket, and another that must be told how it ends. A parent is told without such a row."""

    ticket: int = Field(primary_key=True, foreign_key="tickets.id")
    watcher: int = Field(primary_key=True, foreign_key="tickets.id")


class Keys(_Row, table=True):
    """Idempotency keys of every kind, each with the ticket that it led to."""

    key: str = Field(primary_key=True, sa_type=Text)
    ticket: int = Field(foreign_key="tickets.id")


class _Numbered(_Row):
    """The base of the tables in which each ticket's rows are numbered from 1."""

    ticket: int = Field(primary_key=True, foreign_key="tickets.id")
    number: int = Field(primary_key=True)
    body: str = Field(sa_type=Text)


class Inputs(_Numbered, table=True):
    """What is handed to a ticket's executor, such as messages and answers."""


class Journal(_Numbered, table=True):
    """The entries that an executor has stored, and is given again in its later turns."""


class Attentions(_Numbered, table=True):
    __table_args__ = (_partial_index("attentions_open", "closed_at IS NULL", "opened_at", "ticket", "number"),)
    opened_at: float = Field(sa_type=Double)
    closed_at: float | None = Field(default=None, sa_type=Double)


class PastStates(_Numbered, table=True):
    """The ticket as it stood when the Attention of that number opened. A fork starts from one of these."""

    __tablename__ = "past_states"


class Diffs(_Row, table=True):
    """The diff of the work that each ticket last reported as ready."""

    ticket: int = Field(primary_key=True, foreign_key="tickets.id")
    body: str = Field(sa_type=Text)


class Events(_Row, table=True):
    """The history of all tickets. `number` orders one ticket's events, and `position` orders all of them."""

    __table_args__ = (Index("events_of_ticket", "ticket", "number", unique=True),)
    position: int | None = Field(default=None, primary_key=True, sa_type=_SEQUENCE)
    ticket: int = Field(foreign_key="tickets.id")
    number: int
    at: float = Field(sa_type=Double)
    type: str = Field(sa_type=Text)
    attention: int | None = None
    body: str = Field(sa_type=Text)


class Transcripts(_Row, table=True):
    """What each ticket's agent has said and done."""

    ticket: int = Field(primary_key=True, foreign_key="tickets.id")
    position: int = Field(primary_key=True, sa_type=BigInteger)
    body: str = Field(sa_type=Text)


class Schedules(_Row, table=True):
    name: str = Field(primary_key=True, sa_type=Text)
    since: float = Field(sa_type=Double)
    """Every run that was due by this time has been made or passed over."""
    ticket: int | None = None
    """The last ticket that it made."""


class Holds(_Row, table=True):
    executor: str = Field(primary_key=True, sa_type=Text)
    """The executor's name, or an empty string for a hold on all work."""
    body: str = Field(sa_type=Text)


class SuspendedRules(_Row, table=True):
    """The rules that accept no work until a person trusts them again."""

    __tablename__ = "suspended_rules"
    name: str = Field(primary_key=True, sa_type=Text)
    reason: str = Field(sa_type=Text)


class Spending(_Row, table=True):
    """What each executor used in each minute."""

    minute: int = Field(primary_key=True)
    executor: str = Field(primary_key=True, sa_type=Text)
    seconds: float = Field(sa_type=Double)
    tokens: int = Field(sa_type=BigInteger)
    cost: float = Field(sa_type=Double)


class Cursors(_Row, table=True):
    """How far each notification target has got through the events."""

    target: str = Field(primary_key=True, sa_type=Text)
    position: int = Field(sa_type=BigInteger)
    sender: str | None = Field(default=None, sa_type=Text)
    """The scheduler that is sending."""


class Schedulers(_Row, table=True):
    """The lease of each scheduler."""

    id: str = Field(primary_key=True, sa_type=Text)
    lease_ends: float = Field(sa_type=Double)
    stopping: bool
    body: str = Field(sa_type=Text)


class Tokens(_Row, table=True):
    """The tokens that `bide serve` accepts, each stored as its digest."""

    digest: str = Field(primary_key=True, sa_type=Text)
    body: str = Field(sa_type=Text)


class SourceRecords(_Row, table=True):
    """What each source remembers, such as which issue a ticket came from and what it has posted."""

    __tablename__ = "source_records"
    source: str = Field(primary_key=True, sa_type=Text)
    key: str = Field(primary_key=True, sa_type=Text)
    body: str = Field(sa_type=Text)


class WebSessions(_Row, table=True):
    """The browsers that are signed in. Each has a secret of its own, which is stored as its digest."""

    __tablename__ = "bide_sessions"
    digest: str = Field(primary_key=True, sa_type=Text)
    token: str = Field(sa_type=Text)
    """The digest of the token that it signed in with."""
    ends_at: float = Field(sa_type=Double)


def _table(row: Any) -> Table:
    return metadata.tables[str(row.__tablename__)]


tickets, labels, keys, inputs, journal = map(_table, (Tickets, Labels, Keys, Inputs, Journal))
attentions, past_states, diffs, events = map(_table, (Attentions, PastStates, Diffs, Events))
holds, spending, schedulers, watchers, cursors = map(_table, (Holds, Spending, Schedulers, Watchers, Cursors))
tokens, transcripts, schedules = map(_table, (Tokens, Transcripts, Schedules))
ticket_words, attached_files, sessions = map(_table, (TicketWords, AttachedFiles, WebSessions))
source_records, ticket_contents, suspended_rules = map(_table, (SourceRecords, TicketContents, SuspendedRules))
