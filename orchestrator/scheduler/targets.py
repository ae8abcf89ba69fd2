"""Wakes the tickets that wait to be merged into a branch, once the user has finished rebasing or merging it.

It also puts back the files of a checkout that a merge was cut off in.
"""

import logging
import time
from contextlib import suppress
from pathlib import Path

from orchestrator.lifecycle.commands import TargetFree
from orchestrator.lifecycle.draft import Change, Stale
from orchestrator.lifecycle.state import TicketState
from orchestrator.project import Project
from orchestrator.store.listeners import Alarm
from orchestrator.workspace.half_merged import HalfMerged, put_all_back
from orchestrator.workspace.location import Location
from orchestrator.workspace.target import operation_on
from schemas.tickets import TicketFilter

log = logging.getLogger("bide")
_SECONDS_BETWEEN_LOOKS = 1
_SECONDS_BETWEEN_SEARCHES = 300
"""A search finds the tickets that another scheduler of this host was watching when it ended."""


class Targets:
    def __init__(self, project: Project) -> None:
        self.alarm = Alarm()
        self._project, self._store = project, project.store
        self._waiting: dict[int, tuple[Path, str]] = {}
        """The checkout and the branch that each ticket waits for."""
        self._next_search = 0.0

    def see(self, change: Change) -> None:
        ticket = change.ticket
        if self._take_note(ticket) or (ticket.run.stage == "accept" and ticket.pending.waits):
            self.alarm.ring()

    def _take_note(self, ticket: TicketState) -> bool:
        into = ticket.run.worktree.into if ticket.run.worktree else None
        if into and ticket.waits_for_its_target() and self._store.queue.is_here(ticket.run.host):
            self._waiting[ticket.id] = Location.of(self._project.folders, ticket).checkout, into
            return True
        self._waiting.pop(ticket.id, None)
        return False

    async def run_once(self) -> float:
        is_half_merged = await self._put_back_files()
        executors = self._project.config.current().executors.values()
        if time.monotonic() >= self._next_search and any(executor.workspace == "worktree" for executor in executors):
            for ticket in await self._store.reads.tickets(TicketFilter(phase="idle")):
                self._take_note(ticket)
            self._next_search = time.monotonic() + _SECONDS_BETWEEN_SEARCHES
        for number, (checkout, branch) in list(self._waiting.items()):
            if not operation_on(checkout, branch):
                self._waiting.pop(number, None)
                with suppress(Stale):
                    await self._store.apply(number, TargetFree())
        return _SECONDS_BETWEEN_LOOKS if self._waiting or is_half_merged else _SECONDS_BETWEEN_SEARCHES

    async def _put_back_files(self) -> bool:
        """Return whether some could not be put back yet."""
        try:
            await put_all_back(self._project.folders.data)
        except HalfMerged as error:
            log.warning("%s", error)
            return True
        return False
