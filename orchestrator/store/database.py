"""Connections, and what a failure of the database says to a person."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import anyio
from sqlalchemy import Executable
from sqlalchemy.exc import DBAPIError

from orchestrator.store import sqlite
from schemas.errors import BideError

_NEXT_STEPS = {
    "locked": "Another program holds a write lock on it. Close that program, then try again.",
    "full": "Free some disk space, then try again.",
    "malformed": "It is damaged. Keep a copy of it, and restore a backup.",
    "not a database": "It is damaged. Keep a copy of it, and restore a backup.",
}


class Database:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.writer, self.readers = sqlite.open_engines(path)

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except (DBAPIError, sqlite3.Error) as error:
            cause = str(error.orig if isinstance(error, DBAPIError) else error)
            steps = (step for word, step in _NEXT_STEPS.items() if word in cause)
            step = next(steps, "Check its permissions and the free disk space, then try again.")
            raise BideError("store_error", f"The database {self.path} cannot be used: {cause}. {step}") from error

    async def read(self, query: Executable, parameters: dict[str, Any] | None = None) -> Sequence[Any]:
        # Shielded, because a cancelled statement costs its connection.
        with self.explained(), anyio.CancelScope(shield=True):
            async with self.readers.connect() as connection:
                rows = (await connection.execute(query, parameters)).all()
        return rows

    async def verify(self) -> None:
        """Read all of it, and raise if any is damaged."""
        with self.explained():
            await anyio.to_thread.run_sync(sqlite.verify, self.path)

    async def close(self) -> None:
        await self.writer.dispose()
        await self.readers.dispose()
