"""Brings a database to this version's format, after a backup."""

import fcntl
import tempfile
from contextlib import aclosing
from pathlib import Path

import anyio

from orchestrator.store import presence
from orchestrator.store.backends.database import Database
from orchestrator.store.backends.sqlite import Sqlite
from orchestrator.store.leases import leases_in
from orchestrator.store.tables import FORMAT
from schemas.errors import BideError

HEAD = FORMAT


async def migrate(database: Database, data: Path) -> None:
    """Create the tables, or back the database up and upgrade it if its format is older than `HEAD`."""
    if await database.revision() == HEAD:
        return
    # Alembic is slow to import, and seldom needed.
    from orchestrator.store.copying import back_up, upgrade

    with (data / "migrate.lock").open("w") as lock:
        await anyio.to_thread.run_sync(fcntl.flock, lock, fcntl.LOCK_EX)
        # The file lock keeps out this host's other processes. Other hosts are kept out by a lock in the database.
        lock_connection = await database.with_retry(database.connect) if database.is_shared else None
        try:
            if lock_connection:
                await lock_connection.begin()
                await lock_connection.allow(24 * 3600)
                await lock_connection.lock("format")
            stored = await database.revision()
            if stored == HEAD:
                return
            if stored:
                await _check_may_migrate(database, stored, data)
                await back_up(database, data / f"bide.before-{HEAD}.db")
            await upgrade(database, HEAD)
        finally:
            if lock_connection:
                await lock_connection.close()


async def restore(source: Database, target: Database, data: Path) -> int:
    """Copy every ticket into an empty database, and return how many there were. The source is not changed."""
    from orchestrator.store.copying import back_up, copy, upgrade

    stored = await source.revision() or ""
    if stored == HEAD:
        return await copy(source, target)
    _refuse_a_newer_format(stored)
    with tempfile.TemporaryDirectory(dir=data) as scratch:
        await back_up(source, Path(scratch, "upgraded.db"))
        async with aclosing(Sqlite(Path(scratch, "upgraded.db"))) as upgraded:
            await upgrade(upgraded, HEAD)
            return await copy(upgraded, target)


def _refuse_a_newer_format(stored: str) -> None:
    if stored > HEAD:
        raise BideError(
            "store_error",
            f"The database was written by a newer bide (format {stored}; this one knows {HEAD}). Upgrade bide.",
        )


async def _check_may_migrate(database: Database, stored: str, data: Path) -> None:
    """Raise an error if the stored format is newer than ours, or a scheduler is still using the database."""
    _refuse_a_newer_format(stored)
    running = [f"kill {pid}" for pid in presence.running(data).values()]
    if not running and database.is_shared:
        leases = await leases_in(database, data)
        running = [f"kill {lease.info.pid} on {lease.info.host}" for lease in leases if lease.alive]
    if running:
        raise BideError(
            "store_error",
            "The database needs upgrading, but an older scheduler is using it. "
            f"Shut that down first ({'; '.join(running)}), then try again.",
        )
