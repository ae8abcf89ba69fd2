"""An open project: what the scheduler and the API both work on."""

from dataclasses import dataclass
from pathlib import Path

from orchestrator.config import ConfigFile
from orchestrator.policy.keeper import PolicyKeeper
from orchestrator.store.store import Store
from schemas.tickets import NewTicket
from schemas.usage import Hold
from schemas.values import Clock, JsonObject


@dataclass(frozen=True)
class Project:
    folder: Path
    config: ConfigFile
    policy: PolicyKeeper
    store: Store
    clock: Clock

    async def holds(self) -> list[Hold]:
        return await self.store.holds.in_force(self.config.current().settings.budget, self.clock())

    async def executors_elsewhere(self) -> set[str]:
        """Those that the running schedulers of all hosts have."""
        leases = await self.store.leases.all() if self.store.is_shared else ()
        return {name for lease in leases if lease.alive for name in lease.holder.executors}

    async def new_ticket(self, fields: JsonObject, where: str) -> NewTicket:
        config = self.config.current()
        is_here = fields.get("executor") in config.executors
        return config.new_ticket(fields, where, () if is_here else await self.executors_elsewhere())
