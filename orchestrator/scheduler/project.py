"""An open project: what the scheduler and the API both work on."""

from dataclasses import dataclass
from pathlib import Path

from orchestrator.config import ConfigFile
from orchestrator.policy.keeper import PolicyKeeper
from orchestrator.store.store import Store
from schemas.usage import Hold
from schemas.values import Clock


@dataclass(frozen=True)
class Project:
    folder: Path
    config: ConfigFile
    policy: PolicyKeeper
    store: Store
    clock: Clock

    async def holds(self) -> list[Hold]:
        return await self.store.holds.in_force(self.config.current().settings.budget, self.clock())
