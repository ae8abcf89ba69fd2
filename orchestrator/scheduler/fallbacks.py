"""Hands the queued tickets of an executor that is held to the first of its `fallback` executors that can take them."""

from contextlib import suppress

from orchestrator.lifecycle.commands import FallBack
from orchestrator.lifecycle.draft import Change, Stale
from orchestrator.lifecycle.machine import apply
from orchestrator.lifecycle.phases import is_runnable
from orchestrator.lifecycle.state import TicketState
from orchestrator.project import Project
from orchestrator.restarts import plan_restart
from orchestrator.store.writing.listeners import Alarm
from schemas.errors import BideError


class Fallbacks:
    def __init__(self, project: Project) -> None:
        self.alarm = Alarm()
        self._project = project
        self._held = set[str]()
        self._cannot_move = set[tuple[int, int, str]]()
        """A ticket, its revision, and an executor that cannot take it as it then was."""

    def see(self, change: Change | None) -> None:
        if change is None or change.hold or change.lifts_hold or change.ticket.spec.executor in self._held:
            self.alarm.ring()

    async def run_once(self) -> None:
        project, executors = self._project, self._project.config.recent().executors
        if not any(executor.fallback for executor in executors.values()):
            return
        holds = {hold.executor: hold for hold in await project.holds()}
        self._held = {name for name, it in executors.items() if it.fallback and name in holds and None not in holds}
        if not self._held:
            self._cannot_move.clear()
        for name in self._held:
            free = [other for other in executors[name].fallback if other in executors and other not in holds]
            for ticket in await project.store.reads.some(await project.store.queue.queued_for(name) if free else []):
                # An attempt is there to try that very executor.
                if (
                    project.store.queue.is_here(ticket.run.host)
                    and is_runnable(ticket)
                    and not ticket.relatives.attempts
                ):
                    with suppress(Stale):
                        await self._move(ticket, free, f"{name} is held: {holds[name].reason}")

    async def _move(self, ticket: TicketState, executors: list[str], reason: str) -> None:
        for name in executors:
            if (ticket.id, ticket.revision, name) in self._cannot_move:
                continue
            if command := await self._handover(ticket, name, reason):
                await self._project.store.apply(ticket.id, command)
                return
            self._cannot_move.add((ticket.id, ticket.revision, name))

    async def _handover(self, ticket: TicketState, name: str, reason: str) -> FallBack | None:
        """Return None if the policy would refuse it, since that would cancel a ticket which only has to wait."""
        try:
            command = FallBack(ticket.revision, await plan_restart(self._project, ticket.id, executor=name), reason)
        except BideError:
            return None
        signal = apply(ticket, command, self._project.clock()).ticket.pending.signal
        if signal is None:
            raise Stale  # It has been moved there since it was read.
        return None if (await self._project.judge(signal)).word in ("refuse", "stop") else command
