"""Clears away the workspace and the merged branch of each ticket that succeeded `keep_workspaces` ago."""

import logging
from contextlib import aclosing
from datetime import datetime, timedelta

import anyio

from orchestrator.clearing import clear_away
from orchestrator.project import Project
from orchestrator.store.writing.listeners import Alarm
from orchestrator.workspace.location import tickets_with_workspaces

log = logging.getLogger("bide")
_SECONDS_BETWEEN_LOOKS = (1, 60)
"""The least and the most. Between them, it is as long as workspaces are kept."""
_LONGEST_WAIT = timedelta(days=1)


class Tidying:
    def __init__(self, project: Project) -> None:
        self.alarm = Alarm()
        self._project = project
        self._not_before: dict[int, datetime] = {}
        """When to look again at each ticket. The longer a workspace has had to be kept, the less often that is."""
        self._one_at_a_time = anyio.Lock()

    async def run_once(self) -> float:
        least, most = _SECONDS_BETWEEN_LOOKS
        keep = self._project.config.current().settings.keep_workspaces
        if keep is None:
            return most
        async with self._one_at_a_time:
            try:
                await self._clear_away_those_due(keep)
            except OSError as error:
                log.warning("Old workspaces could not be cleared away: %s", error)
        return min(max(keep.total_seconds(), least), most)

    async def _clear_away_those_due(self, keep: timedelta) -> None:
        project, now = self._project, self._project.clock()
        here = await anyio.to_thread.run_sync(tickets_with_workspaces, project.folders)
        self._not_before = {number: self._not_before.get(number, now) for number in here}
        unseen = [number for number in here if self._not_before[number] <= now]
        due = []
        for ticket in await project.store.reads.some(await project.store.queue.succeeded(unseen) if unseen else []):
            overdue = now - (ticket.updated_at + keep)
            if overdue >= timedelta():
                due.append(ticket.id)
                self._not_before[ticket.id] = now + min(overdue, _LONGEST_WAIT)
        async with aclosing(clear_away(project, due, "unasked")) as results:
            async for pruned in results:
                if pruned.removed:
                    del self._not_before[pruned.ticket]
