"""Holds keep schedulers from starting turns. A spent quota, the day's budget and `pause --all` each make one."""

from datetime import datetime, time, timedelta

from sqlalchemy import bindparam, delete, func, select

from orchestrator.store import tables as t
from orchestrator.store.backends.database import Database
from orchestrator.store.writing.rows import SET_HOLD, hold_row, minute_of
from orchestrator.store.writing.transaction import SUSPENDED_RULES
from orchestrator.store.writing.writer import Writer
from schemas.usage import Budget, Hold

_ALL = select(t.holds.c.body)
_SPENT = select(func.sum(t.spending.c.tokens), func.sum(t.spending.c.cost)).where(
    t.spending.c.minute >= bindparam("since")
)


class Holds:
    def __init__(self, database: Database, writer: Writer) -> None:
        self._database, self._writer = database, writer

    async def in_force(self, budget: Budget, now: datetime) -> list[Hold]:
        """Return the stored holds that have not expired, and one more if today's budget is spent."""
        stored = [Hold.model_validate_json(body) for (body,) in await self._database.read(_ALL)]
        holds = [hold for hold in stored if hold.until is None or hold.until > now]
        # The budget's hold is worked out each time and never stored, so that raising the budget lifts it.
        if budget.cost or budget.tokens:
            today = datetime.combine(now.astimezone().date(), time())
            ((tokens, cost),) = await self._database.read(_SPENT, {"since": minute_of(today)})
            if reason := budget.spent(int(tokens or 0), cost or 0):
                holds.append(Hold(cause="budget", reason=reason, until=(today + timedelta(days=1)).astimezone()))
        return holds

    async def suspended_rules(self) -> dict[str, str]:
        """Return the rules that are to accept no work, each with the reason."""
        return dict(map(tuple, await self._database.read(SUSPENDED_RULES)))

    async def trust(self, rule: str) -> None:
        await self._writer.execute(delete(t.suspended_rules).where(t.suspended_rules.c.name == rule))

    async def place(self, hold: Hold) -> None:
        await self._writer.execute(SET_HOLD, hold_row(hold))

    async def lift(self, executor: str | None) -> None:
        """Remove the hold on that executor. With None, remove the hold on all work."""
        await self._writer.execute(delete(t.holds).where(t.holds.c.executor == (executor or "")))
