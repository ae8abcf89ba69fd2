"""An open project: its folder, configuration, store and policy. The service and the scheduler both work on one."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

from executors.protocol import Executor
from orchestrator.config.config import Config
from orchestrator.config.loading import follow_config
from orchestrator.files import data_folder
from orchestrator.reloader import Reloader
from orchestrator.store.store import Store, choose_database
from schemas.usage import Hold
from schemas.values import Clock

if TYPE_CHECKING:
    from orchestrator.policy.reloader import PolicyReloader


@dataclass(frozen=True)
class Project:
    folder: Path
    config: Reloader[Config]
    store: Store
    clock: Clock

    @classmethod
    def at(cls, folder: Path, executors: Mapping[str, Executor], clock: Clock) -> Self:
        """Read the project's configuration. Its store has yet to be opened."""
        config = follow_config(folder, executors)
        data, settings = data_folder(folder), config.current().settings
        url = os.environ.get("BIDE_DATABASE") or settings.database
        return cls(
            folder, config, Store(data, choose_database(data, url, settings.lease.total_seconds()), clock), clock
        )

    @cached_property
    def policy(self) -> "PolicyReloader":
        """The policy is loaded on first use, because it is slow to import and most commands judge nothing."""
        from orchestrator.policy.reloader import PolicyReloader

        return PolicyReloader(self.folder)

    async def close(self) -> None:
        if "policy" in vars(self):
            await self.policy.close()
        await self.store.close()

    async def holds(self) -> list[Hold]:
        return await self.store.holds.in_force(self.config.current().settings.budget, self.clock())

    async def executors_elsewhere(self, wanted: object = None) -> set[str]:
        """Return the executors that the running schedulers of all hosts have.

        If `wanted` is one of this host's own, the others do not matter, and are not looked up.
        """
        is_here = isinstance(wanted, str) and wanted in self.config.current().executors
        if is_here or not self.store.is_shared:
            return set()
        return {name for scheduler in (await self.store.leases.alive()).values() for name in scheduler.executors}
