"""Running a project: its schedulers, its holds, its backups and its figures."""

from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

import anyio

from orchestrator.project import Project
from orchestrator.service.stats import Stats, stats
from orchestrator.store import presence
from orchestrator.store.leases import SchedulerInfo
from schemas.actors import Actor
from schemas.errors import BideError
from schemas.usage import Hold

if TYPE_CHECKING:
    from orchestrator.scheduler.scheduler import MakeCompanion


class Admin:
    def __init__(self, project: Project) -> None:
        self._project, self._store = project, project.store
        self.host = project.store.host
        """The name of this checkout, among the hosts that share the database."""
        self.data_folder = project.store.data

    # Schedulers

    async def run(
        self,
        by: Actor,
        sources: Sequence["MakeCompanion"],
        stop: anyio.Event | None = None,
        slots: int | None = None,
        until_idle: bool = False,
    ) -> None:
        """Be a scheduler, with those sources beside it, until `stop` is set or it is shut down or cancelled."""
        from orchestrator.scheduler.scheduler import schedule  # It is slow to import, and most commands run none.

        by.require_person()
        await schedule(self._project, slots, until_idle, stop or anyio.Event(), sources)

    async def check_can_schedule(self) -> None:
        """Raise what would keep a scheduler from starting, before anything has been started for it."""
        await self._project.policy.current()

    async def schedulers(self, only_here: bool = False) -> list[SchedulerInfo]:
        alive = (await self._store.leases.alive()).values()
        return [scheduler for scheduler in alive if not only_here or scheduler.host == self.host]

    async def shutdown(self, by: Actor) -> int:
        """Ask this host's schedulers to finish, wait until they have, and return how many there were."""
        by.require_person()
        here = set(presence.running(self._store.data))
        while waiting := here & set(presence.running(self._store.data)):
            await self._store.leases.ask_to_stop(sorted(waiting))
            await anyio.sleep(0.1)
        return len(here)

    async def executors_elsewhere(self) -> set[str]:
        """Return those of other hosts' schedulers, to which a ticket can be submitted too."""
        return await self._project.executors_elsewhere()

    def executors(self) -> list[str]:
        """Return the names of this host's executors."""
        return list(self._project.config.current().executors)

    # Holds

    async def holds(self) -> list[Hold]:
        return await self._project.holds_to_show()

    async def pause_all(self, by: Actor) -> None:
        by.require_person()
        await self._store.holds.place(Hold(cause="pause", reason=f"paused by {by}"))

    async def resume_all(self, by: Actor, executor: str | None = None) -> None:
        """Lift the hold on all work, or else the one on that executor."""
        by.require_person()
        await self._store.holds.lift(executor)

    # The database

    async def back_up(self, by: Actor, file: Path) -> int:
        """Save the database in a new file, and return how many tickets it has."""
        by.require_person()
        if file.exists():
            raise BideError("invalid_input", f"{file} exists, and a backup replaces nothing. Name a new file.")
        return await self._store.back_up(file)

    async def copy_in(self, by: Actor, file: Path | None) -> int:
        """Copy a backup, or the project's SQLite file, into the empty database. Return how many tickets it had."""
        by.require_person()
        return await self._store.copy_from(file)

    async def verify_database(self) -> str:
        """Raise if the database is damaged, and otherwise return its name."""
        await self._store.verify()
        return self._store.name

    async def stats(self, since: datetime, until: datetime) -> Stats:
        return await stats(self._project, since, min(until, self._project.clock()))
