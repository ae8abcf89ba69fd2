"""Makes the tickets that the schedules in `bide.toml` have due."""

import logging
from datetime import datetime

from orchestrator.landing.bases import Bases
from orchestrator.project import Project
from orchestrator.store.listeners import Alarm

log = logging.getLogger("bide")
_SECONDS_BETWEEN_LOOKS = 2
"""One long sleep would miss an edit of `bide.toml`, and would not count the time for which a laptop is shut."""


class Schedules:
    def __init__(self, project: Project) -> None:
        self.alarm = Alarm()
        self._project = project
        self._since: dict[str, datetime] = {}
        """How far each schedule had got when last seen. The store is asked only once that makes a run due."""

    async def run_once(self) -> float:
        project = self._project
        config = project.config.current()
        for name, schedule in config.settings.schedules.items():
            if name in self._since and schedule.next_after(self._since[name]) > project.clock():
                continue
            spec = config.new_ticket(schedule.ticket_fields(), f"schedules.{name}")
            if config.has_worktrees and not spec.base:
                spec = await Bases(project, is_unattended=True).give_one_to(spec, f"schedules.{name}")
            standing = await project.store.schedules.advance(name, spec, schedule.next_after)
            self._since[name] = standing.since
            if standing.passed_over_for:
                log.warning(
                    "The schedule %s skips a run, because ticket %s is still open.", name, standing.passed_over_for
                )
        return _SECONDS_BETWEEN_LOOKS
