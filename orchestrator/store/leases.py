"""The schedulers that share the database. Every turn runs under its scheduler's lease."""

import socket
import time
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import delete, select, update

from orchestrator.store import presence
from orchestrator.store import tables as t
from orchestrator.store.database import Database
from orchestrator.store.sqlite import upsert
from orchestrator.store.writer import Writer
from schemas.values import Value


class Holder(Value):
    host: str
    pid: int
    executors: tuple[str, ...]


@dataclass(frozen=True)
class Lease:
    scheduler: str
    holder: Holder
    alive: bool
    stopping: bool


class Leases:
    """In real time, not the clock's: a test that moves its clock has not frozen a scheduler."""

    def __init__(self, database: Database, writer: Writer, data: Path) -> None:
        self._database, self._writer, self._data = database, writer, data

    async def renew(self, scheduler: str, holder: Holder, seconds: float) -> None:
        terms = {"lease_ends": time.time() + seconds, "body": holder.model_dump_json()}
        row = upsert(t.schedulers).values(id=scheduler, stopping=False, **terms)
        await self._writer.execute(row.on_conflict_do_update(index_elements=["id"], set_=terms), announce=False)

    async def release(self, scheduler: str) -> None:
        await self._writer.execute(delete(t.schedulers).where(t.schedulers.c.id == scheduler))
        if scheduler not in presence.running(self._data):
            presence.forget(self._data, scheduler)

    async def ask_to_stop(self, schedulers: list[str]) -> None:
        await self._writer.execute(update(t.schedulers).where(t.schedulers.c.id.in_(schedulers)).values(stopping=True))

    async def all(self) -> list[Lease]:
        # Rows before locks: a scheduler takes its lock first, so one that has a row and no lock is dead.
        rows = await self._database.read(select(t.schedulers))
        here = presence.running(self._data)
        leases = []
        for row in rows:
            holder = Holder.model_validate_json(row.body)
            died_here = holder.host == socket.gethostname() and row.id not in here
            leases.append(Lease(row.id, holder, row.lease_ends > time.time() and not died_here, row.stopping))
        return leases
