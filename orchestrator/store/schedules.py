"""How far each schedule has got. A run and the record of it are one commit, so it is made once."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime

from sqlalchemy import bindparam, select, text

from orchestrator.store import tables as t
from orchestrator.store.writing.transaction import Transaction
from orchestrator.store.writing.writer import Writer
from schemas.actors import Actor
from schemas.tickets import NewTicket

_schedule = t.schedules.c
_READ = select(_schedule.since, _schedule.ticket).where(_schedule.name == bindparam("name"))
_PHASE = select(t.tickets.c.phase).where(t.tickets.c.id == bindparam("ticket"))
_WRITE = text(
    "INSERT INTO schedules (name, since, ticket) VALUES (:name, :since, :ticket) "
    "ON CONFLICT (name) DO UPDATE SET since = excluded.since, ticket = excluded.ticket"
)


@dataclass(frozen=True)
class Standing:
    since: datetime
    """Every run that was due by this time has been made or passed over."""
    passed_over_for: int | None = None
    """The open ticket that has just kept a run from being made."""


class Schedules:
    def __init__(self, writer: Writer) -> None:
        self._writer = writer

    async def advance(self, name: str, spec: NewTicket, next_after: Callable[[datetime], datetime]) -> Standing:
        """Make one run if any is due. A schedule that is new counts from now."""

        async def advance(transaction: Transaction) -> Standing:
            connection, now = transaction.connection, transaction.now
            await connection.lock("numbers")
            rows = await connection.fetch(_READ, {"name": name})
            last, passed_over_for = rows[0][1] if rows else None, None
            if rows:
                since = datetime.fromtimestamp(rows[0][0], UTC)
                if next_after(since) > now:
                    return Standing(since)
                phases = await connection.fetch(_PHASE, {"ticket": last}) if last else ()
                if phases and not phases[0][0].startswith("ended"):
                    passed_over_for = last
                else:
                    (change,) = await transaction.submit([spec], Actor("schedule", name))
                    last = change.ticket.id
            await connection.write(_WRITE, [{"name": name, "since": now.timestamp(), "ticket": last}])
            return Standing(now, passed_over_for)

        standing: Standing = await self._writer.request(advance)
        return standing
