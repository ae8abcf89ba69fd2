"""Holds: a spent quota, the day's budget and `pause --all` all stop claims in the same way."""

from datetime import datetime, time, timedelta

from sqlalchemy import delete, select

from orchestrator.store import tables as t
from orchestrator.store.database import Database
from orchestrator.store.rows import SET_HOLD, day_of, hold_row
from orchestrator.store.writer import Writer
from schemas.usage import Budget, Hold

_ALL = select(t.holds.c.body)


class Holds:
    def __init__(self, database: Database, writer: Writer) -> None:
        self._database, self._writer = database, writer

    async def in_force(self, budget: Budget, now: datetime) -> list[Hold]:
        stored = [Hold.model_validate_json(row.body) for row in await self._database.read(_ALL)]
        holds = [hold for hold in stored if hold.until is None or hold.until > now]
        # Worked out each time, not stored, so that raising the budget lifts it.
        if budget.cost or budget.tokens:
            today = await self._database.read(select(t.spending).where(t.spending.c.day == day_of(now)))
            if today and (reason := budget.spent(today[0].tokens, today[0].cost)):
                midnight = datetime.combine(now.astimezone().date() + timedelta(days=1), time()).astimezone()
                holds.append(Hold(cause="budget", reason=reason, until=midnight))
        return holds

    async def place(self, hold: Hold) -> None:
        await self._writer.execute(SET_HOLD.values(hold_row(hold)))

    async def lift(self, executor: str | None) -> None:
        await self._writer.execute(delete(t.holds).where(t.holds.c.executor == (executor or "")))
