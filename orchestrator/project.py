"""An open project: what the scheduler and the API both work on."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from orchestrator.config import ConfigFile
from orchestrator.store.store import Store
from schemas.tickets import NewTicket
from schemas.usage import Hold
from schemas.values import Clock, JsonObject

if TYPE_CHECKING:
    from orchestrator.policy.keeper import PolicyKeeper


@dataclass(frozen=True)
class Project:
    folder: Path
    config: ConfigFile
    store: Store
    clock: Clock

    @cached_property
    def policy(self) -> "PolicyKeeper":
        """Slow to import, and most commands judge nothing."""
        from orchestrator.policy.keeper import PolicyKeeper

        return PolicyKeeper(self.folder)

    async def close(self) -> None:
        if "policy" in vars(self):
            await self.policy.close()
        await self.store.close()

    async def holds(self) -> list[Hold]:
        return await self.store.holds.in_force(self.config.current().settings.budget, self.clock())

    async def executors_elsewhere(self) -> set[str]:
        """Those that the running schedulers of all hosts have."""
        alive = await self.store.leases.alive() if self.store.is_shared else {}
        return {name for holder in alive.values() for name in holder.executors}

    async def new_ticket(self, fields: JsonObject, where: str) -> NewTicket:
        config = self.config.current()
        is_here = fields.get("executor") in config.executors
        return config.new_ticket(fields, where, () if is_here else await self.executors_elsewhere())
