"""Everything that is particular to SQLite."""

import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, event
from sqlalchemy.dialects.sqlite import insert as upsert
from sqlalchemy.ext.asyncio import AsyncEngine, create_async_engine

__all__ = ["back_up", "open_engines", "prepare", "upsert", "verify"]

_BUSY_SECONDS = 30


def open_engines(path: Path) -> tuple[AsyncEngine, AsyncEngine]:
    """One engine for the writer, and one for readers, which never wait for it."""
    writer, readers = _engine(path, 1), _engine(path, 3)

    @event.listens_for(writer.sync_engine, "begin")
    def lock_before_reading(connection: Connection) -> None:
        # The driver would begin only at the first write, leaving the SELECT outside the transaction.
        connection.exec_driver_sql("BEGIN IMMEDIATE")

    return writer, readers


def _engine(path: Path, size: int) -> AsyncEngine:
    engine = create_async_engine(
        URL.create("sqlite+aiosqlite", database=str(path)),
        pool_size=size,
        max_overflow=0,
        pool_timeout=None,
        pool_reset_on_return=None,
        connect_args={"timeout": _BUSY_SECONDS, "isolation_level": None},
    )

    @event.listens_for(engine.sync_engine, "connect")
    def configure(connection: Any, _: Any) -> None:
        for pragma in ("synchronous=FULL", "fullfsync=ON", "foreign_keys=ON"):
            connection.execute(f"PRAGMA {pragma}")

    return engine


def prepare(path: Path) -> None:
    """What cannot be done inside a transaction, and lasts once done."""
    with closing(sqlite3.connect(path, timeout=_BUSY_SECONDS)) as connection:
        connection.execute("PRAGMA journal_mode=WAL")


def back_up(path: Path, target: Path) -> None:
    with (
        closing(sqlite3.connect(path, timeout=_BUSY_SECONDS)) as source,
        closing(sqlite3.connect(target)) as copy,
    ):
        source.backup(copy)


def verify(path: Path) -> None:
    with closing(sqlite3.connect(path, timeout=_BUSY_SECONDS)) as connection:
        if (found := connection.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
            raise sqlite3.DatabaseError(f"it is malformed ({found})")
