"""The schedulers that share the database. Every turn runs under its scheduler's lease."""

import socket
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import delete, select, text, update

from orchestrator.store import presence
from orchestrator.store import tables as t
from orchestrator.store.backends.database import Database
from orchestrator.store.writing.writer import Writer
from schemas.values import Value

_ALL = select(t.schedulers.c.id, t.schedulers.c.lease_ends, t.schedulers.c.stopping, t.schedulers.c.body)
_RENEW = text(
    "INSERT INTO schedulers (id, lease_ends, stopping, body) VALUES (:id, :ends, false, :body) "
    "ON CONFLICT (id) DO UPDATE SET lease_ends = excluded.lease_ends, body = excluded.body"
)


class SchedulerInfo(Value):
    """Where a scheduler runs, and which executors it offers."""

    host: str
    machine: str
    """The machine's name. A host's folder may be copied to another machine, whose processes cannot be seen here."""
    pid: int
    executors: tuple[str, ...]


@dataclass(frozen=True)
class Lease:
    scheduler: str
    info: SchedulerInfo
    alive: bool
    stopping: bool
    """Whether it has been asked to shut down."""


class Leases:
    """Renews, lists and releases the schedulers' leases.

    Leases go by the database's time and not the project's clock, so that a test which moves that clock does not make
    a scheduler look frozen.
    """

    def __init__(self, database: Database, writer: Writer, data: Path) -> None:
        self._database, self._writer, self._data = database, writer, data

    async def renew(self, scheduler: str, info: SchedulerInfo, seconds: float) -> None:
        values = {"id": scheduler, "ends": await self._database.now() + seconds, "body": info.model_dump_json()}
        await self._writer.execute(_RENEW, values, announce=False)

    async def release(self, scheduler: str) -> None:
        await self._writer.execute(delete(t.schedulers).where(t.schedulers.c.id == scheduler))
        if scheduler not in presence.running(self._data):
            presence.forget(self._data, scheduler)

    async def ask_to_stop(self, schedulers: list[str]) -> None:
        await self._writer.execute(update(t.schedulers).where(t.schedulers.c.id.in_(schedulers)).values(stopping=True))

    async def all(self) -> list[Lease]:
        return await leases_in(self._database, self._data)

    async def alive(self) -> dict[str, SchedulerInfo]:
        """Return what is known of each living scheduler, by its id."""
        return {lease.scheduler: lease.info for lease in await self.all() if lease.alive}


async def leases_in(database: Database, data: Path) -> list[Lease]:
    """Return every lease. A scheduler is alive until its lease ends or, on this host, until it loses its file lock."""
    now = await database.now()
    # Read the rows before the locks. A scheduler takes its lock first, so one with a row and no lock is dead.
    rows = await database.read(_ALL)
    running_here = presence.running(data)
    leases = []
    for scheduler, ends, stopping, body in rows:
        info = SchedulerInfo.model_validate_json(body)
        is_here = not database.is_shared or (info.host, info.machine) == (presence.host(data), socket.gethostname())
        is_alive = ends > now and (scheduler in running_here or not is_here)
        leases.append(Lease(scheduler, info, is_alive, bool(stopping)))
    return leases
