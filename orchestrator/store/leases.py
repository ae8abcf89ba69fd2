"""The schedulers that share the database. Every turn runs under its scheduler's lease."""

import socket
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import delete, select, text, update

from orchestrator.store import presence
from orchestrator.store import tables as t
from orchestrator.store.database import Database
from orchestrator.store.writer import Writer
from schemas.values import Value

_ALL = select(t.schedulers.c.id, t.schedulers.c.lease_ends, t.schedulers.c.stopping, t.schedulers.c.body)
_RENEW = text(
    "INSERT INTO schedulers (id, lease_ends, stopping, body) VALUES (:id, :ends, false, :body) "
    "ON CONFLICT (id) DO UPDATE SET lease_ends = excluded.lease_ends, body = excluded.body"
)


class SchedulerInfo(Value):
    host: str
    machine: str
    """A host's folder may be copied to another machine, whose processes cannot be seen from here."""
    pid: int
    executors: tuple[str, ...]


@dataclass(frozen=True)
class Lease:
    scheduler: str
    holder: SchedulerInfo
    alive: bool
    stopping: bool


class Leases:
    """In the database's time, not the clock's: a test that moves its clock has not frozen a scheduler."""

    def __init__(self, database: Database, writer: Writer, data: Path) -> None:
        self._database, self._writer, self._data = database, writer, data

    async def renew(self, scheduler: str, holder: SchedulerInfo, seconds: float) -> None:
        terms = {"id": scheduler, "ends": await self._database.now() + seconds, "body": holder.model_dump_json()}
        await self._writer.execute(_RENEW, terms, announce=False)

    async def release(self, scheduler: str) -> None:
        await self._writer.execute(delete(t.schedulers).where(t.schedulers.c.id == scheduler))
        if scheduler not in presence.running(self._data):
            presence.forget(self._data, scheduler)

    async def ask_to_stop(self, schedulers: list[str]) -> None:
        await self._writer.execute(update(t.schedulers).where(t.schedulers.c.id.in_(schedulers)).values(stopping=True))

    async def all(self) -> list[Lease]:
        return await leases_in(self._database, self._data)

    async def alive(self) -> dict[str, SchedulerInfo]:
        return {lease.scheduler: lease.holder for lease in await self.all() if lease.alive}


async def leases_in(database: Database, data: Path) -> list[Lease]:
    # Rows before locks: a scheduler takes its lock first, so one that has a row and no lock is dead.
    now, rows = await database.now(), await database.read(_ALL)
    here, leases = presence.running(data), []
    for scheduler, ends, stopping, body in rows:
        holder = SchedulerInfo.model_validate_json(body)
        is_here = not database.is_shared or (holder.host, holder.machine) == (presence.host(data), socket.gethostname())
        leases.append(Lease(scheduler, holder, ends > now and (scheduler in here or not is_here), bool(stopping)))
    return leases
