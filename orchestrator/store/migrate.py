"""Brings a database to this version's format. Alembic is loaded only when that has to be done."""

import fcntl
from pathlib import Path

import anyio
from sqlalchemy import Connection, inspect, text

from orchestrator.store import presence, sqlite
from orchestrator.store.database import Database
from schemas.errors import BideError

HEAD = "0001"
SCRIPTS = Path(__file__).with_name("migrations")


async def migrate(database: Database, data: Path) -> None:
    with database.explained():
        if database.path.exists() and await _stored(database) == HEAD:
            return
        with (data / "migrate.lock").open("w") as lock:
            await anyio.to_thread.run_sync(fcntl.flock, lock, fcntl.LOCK_EX)
            sqlite.prepare(database.path)
            if (stored := await _stored(database)) == HEAD:
                return
            _check_may_migrate(stored, data)
            if stored:
                sqlite.back_up(database.path, data / f"bide.before-{HEAD}.db")
            async with database.writer.begin() as connection:
                await connection.run_sync(_upgrade)


async def _stored(database: Database) -> str | None:
    async with database.readers.connect() as connection:
        if not await connection.run_sync(lambda sync: inspect(sync).has_table("alembic_version")):
            return None
        revision: str | None = await connection.scalar(text("SELECT version_num FROM alembic_version"))
        return revision


def _check_may_migrate(stored: str | None, data: Path) -> None:
    if stored and stored > HEAD:
        raise BideError(
            "store_error",
            f"The database was written by a newer bide (format {stored}; this one knows {HEAD}). Upgrade bide.",
        )
    if running := presence.running(data):
        raise BideError(
            "store_error",
            "The database needs upgrading, but an older scheduler is using it. "
            f"Shut that down first (kill {' '.join(running.values())}), then try again.",
        )


def _upgrade(connection: Connection) -> None:
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(SCRIPTS).replace("%", "%%"))
    command.upgrade(config, HEAD)
