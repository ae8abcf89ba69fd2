"""Makes the tickets that the schedules in `bide.toml` have due."""

import logging
from collections.abc import Mapping
from datetime import UTC, datetime
from functools import partial

from orchestrator.config.schedules import Schedule
from orchestrator.landing.bases import Bases
from orchestrator.project import Project
from orchestrator.store.writing.listeners import Alarm
from schemas.values import JsonObject

log = logging.getLogger("bide")
_SECONDS_BETWEEN_LOOKS = 2
"""One long sleep would miss an edit of `bide.toml`, and would not count the time for which a laptop is shut."""


class Schedules:
    def __init__(self, project: Project) -> None:
        self.alarm = Alarm()
        self._project = project
        self._since: dict[str, datetime] = {}
        """How far each schedule had got when last seen. The store is asked only once that makes a run due."""
        self._seen: JsonObject | None = None
        """The times that each schedule asks for, and since when it has asked for those."""

    def _next_run(self, schedule: Schedule, name: str, since: datetime) -> datetime:
        assert self._seen is not None
        return schedule.next_after(max(since, datetime.fromtimestamp(self._seen[name][1], UTC)))

    async def _notice_changes(self, schedules: Mapping[str, Schedule]) -> None:
        """A time that passed before this host's `bide.toml` asked for it is not a missed run."""
        records, host = self._project.store.records_of("bide schedules"), self._project.store.host
        if self._seen is None:
            self._seen = (await records.get(host)).get("seen")
        times = {name: f"{schedule.cron} {schedule.timezone}" for name, schedule in schedules.items()}
        # With no record, nothing is known to have changed.
        before, now = self._seen or {}, 0 if self._seen is None else self._project.clock().timestamp()
        seen = {name: before[name] if it in before.get(name, ()) else [it, now] for name, it in times.items()}
        if seen != self._seen:
            await records.put(host, {"seen": seen})
            self._seen = seen

    async def run_once(self) -> float:
        project = self._project
        config = project.config.current()
        await self._notice_changes(config.settings.schedules)
        for name, schedule in config.settings.schedules.items():
            next_after = partial(self._next_run, schedule, name)
            if name in self._since and next_after(self._since[name]) > project.clock():
                continue
            spec = config.new_ticket(schedule.ticket_fields(), f"schedules.{name}")
            if config.has_worktrees and not spec.base:
                spec = await Bases(project, is_unattended=True).give_one_to(spec, f"schedules.{name}")
            standing = await project.store.schedules.advance(name, spec, next_after)
            self._since[name] = standing.since
            if standing.passed_over_for:
                log.warning(
                    "The schedule %s skips a run, because ticket %s is still open.", name, standing.passed_over_for
                )
        return _SECONDS_BETWEEN_LOOKS
