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
from orchestrator.folders import Folders
from orchestrator.moving import OpenFolders
from orchestrator.reloader import Reloader
from orchestrator.store.store import Store, choose_database
from schemas.signals import Signal, Verdict
from schemas.usage import Hold
from schemas.values import Clock

if TYPE_CHECKING:
    from orchestrator.policy.reloader import PolicyReloader


@dataclass(frozen=True)
class Project:
    folder: Path
    folders: Folders
    config: Reloader[Config]
    store: Store
    clock: Clock
    _open_folders: OpenFolders

    @classmethod
    def at(cls, folder: Path, executors: Mapping[str, Executor], clock: Clock) -> Self:
        """Read the project's configuration. It has yet to be opened."""
        config = follow_config(folder, executors)
        settings = config.current().settings
        url = os.environ.get("BIDE_DATABASE") or settings.database
        opened = OpenFolders(folder, settings.workspaces)
        data = opened.folders.data
        try:
            store = Store(data, choose_database(data, url, settings.lease.total_seconds()), clock)
        except BaseException:
            opened.close()
            raise
        return cls(folder, opened.folders, config, store, clock, opened)

    async def open(self) -> None:
        await self.store.open()
        if renamed := self._open_folders.renamed_paths():
            await self.store.rename_paths(renamed)
            self._open_folders.finish_the_move()

    @cached_property
    def policy(self) -> "PolicyReloader":
        """The policy is loaded on first use, because it is slow to import and most commands judge nothing."""
        from orchestrator.policy.reloader import PolicyReloader

        return PolicyReloader(self.folders)

    async def close(self) -> None:
        if "policy" in vars(self):
            await self.policy.close()
        await self.store.close()
        self._open_folders.close()

    async def judge(self, signal: Signal) -> Verdict:
        """Judge a signal that may be finished work, which a suspended rule must not accept."""
        return await self.policy.judge(signal, await self.store.holds.suspended_rules() if signal.on == "ready" else {})

    async def holds(self) -> list[Hold]:
        return await self.store.holds.in_force(self.config.current().settings.budget, self.clock())

    async def holds_to_show(self) -> list[Hold]:
        """Add this machine's want of memory or disk, which a scheduler looks at by itself as it starts each turn."""
        from orchestrator.machine import shortage  # It is slow to import.

        reason = shortage(self.folders)
        return [*await self.holds(), *([Hold(cause="machine", reason=reason)] if reason else [])]

    async def executors_elsewhere(self, wanted: object = None) -> set[str]:
        """Return the executors that the running schedulers of all hosts have.

        If `wanted` is one of this host's own, the others do not matter, and are not looked up.
        """
        is_here = isinstance(wanted, str) and wanted in self.config.current().executors
        if is_here or not self.store.is_shared:
            return set()
        return {name for scheduler in (await self.store.leases.alive()).values() for name in scheduler.executors}
