"""Fills the free slots with turns."""

from collections import Counter

import anyio
from anyio.abc import TaskGroup

from orchestrator.config.config import Config
from orchestrator.lifecycle.commands import Claim, CutShort
from orchestrator.lifecycle.draft import Change, Stale
from orchestrator.lifecycle.state import Setup
from orchestrator.project import Project
from orchestrator.runner.running import RunningTurn
from orchestrator.runner.turn import STOPPED, run_turn
from orchestrator.scheduler.queue_cache import QueueCache
from orchestrator.store.listeners import Alarm
from orchestrator.workspace.folders import workspace_path
from schemas.errors import BideError
from schemas.usage import Hold


class Claims:
    def __init__(self, project: Project, scheduler: str, slots: int | None, tasks: TaskGroup) -> None:
        self.alarm = Alarm()
        self.turn_began, self.turn_ended = Alarm(), Alarm()
        self.turns: dict[int, RunningTurn] = {}
        self.slots_of: dict[int, str] = {}
        """The executor of each ticket that is being claimed or has a turn here."""
        self.draining = False
        self._project, self._scheduler, self._slots, self._tasks = project, scheduler, slots, tasks
        self._queue = QueueCache(project.store.queue)
        self._holds: list[Hold] | None = None
        self._holds_moved = 0
        self._fence: CutShort | None = None

    def see(self, change: Change | None) -> None:
        if change is None or change.hold or change.spent.tokens or change.spent.cost:
            self._holds, self._holds_moved = None, self._holds_moved + 1
        if change is None:
            self._queue.forget()
        elif turn := self.turns.get(change.ticket.id):
            turn.writer.see(change.ticket)
        if change is None or self._queue.see(change.ticket):
            self.alarm.ring()

    def fence(self, reason: CutShort | None) -> None:
        """Cut every turn, and claim no more until this is called with None."""
        self._fence = reason
        if reason:
            for turn in self.turns.values():
                turn.writer.cut(reason)
        self.alarm.ring()

    async def run_once(self) -> None:
        config = self._project.config.current()
        # Slots before holds: a turn that spends its quota stores the hold before it frees its slot.
        taken = self._taken()
        free = (self._slots or config.settings.slots) - taken.total()
        open_to = await self.executors_not_held()
        while free > 0 and not self.draining and not self._fence:
            open_to = [name for name in open_to if _has_room(config, name, taken)]
            found = await self._queue.first(open_to, free + len(self.slots_of)) if open_to else []
            passed_over = False
            for _, ticket, name in found:
                if ticket in self.slots_of or free == 0 or self.draining:
                    continue
                if passed_over := not _has_room(config, name, taken):
                    break
                free -= 1
                taken[name] += 1
                self.slots_of[ticket] = name
                self._tasks.start_soon(self._take_turn, config, ticket, name)
            if not passed_over:
                return

    async def executors_not_held(self) -> list[str]:
        if (holds := self._holds) is None:
            before, holds = self._holds_moved, await self._project.holds()
            self._holds = holds if before == self._holds_moved else None
        for hold in holds:
            if hold.cause == "pause":
                for turn in self.turns.values():
                    turn.writer.cut(CutShort("interrupted", f"all work was {hold.reason}"))
        held = {hold.executor for hold in holds}
        return [] if None in held else [name for name in self._project.config.current().executors if name not in held]

    def _taken(self) -> Counter[str]:
        lingering = {ticket for ticket, turn in self.turns.items() if turn.gate.is_lingering}
        return Counter(name for ticket, name in self.slots_of.items() if ticket not in lingering)

    async def _take_turn(self, config: Config, ticket: int, name: str) -> None:
        project, executor = self._project, config.executors[name]
        limits = config.limits
        setup = Setup(
            kind=executor.kind,
            workspace=str(workspace_path(project.folder, executor.workspace, ticket)),
            workspace_kind=executor.workspace,
            retries=executor.retries,
            has_checks=bool(executor.checks),
            on_accept=executor.on_accept if isinstance(executor.on_accept, str) else "command",
            sandboxed=executor.sandbox is not None,
            abilities=executor.abilities,
        )
        claim = Claim(self._scheduler, project.store.host, setup, limits, project.store.is_shared)
        try:
            # Shielded: a claim that commits must be followed by the end of its turn.
            with anyio.CancelScope(shield=True):
                claimed = (await project.store.apply(ticket, claim)).ticket
            if claimed.run.turn:
                turn = self.turns[ticket] = RunningTurn(project, claimed, executor, limits, self.alarm.ring)
                self.turn_began.ring()
                if self.draining or self._fence:
                    turn.writer.cut(self._fence or STOPPED)
                await run_turn(turn)
        except Stale:
            self._queue.forget()
        except BideError:
            # The store is failing, which the other jobs report. If the claim did commit, recovery ends its turn.
            await anyio.sleep(1)
        finally:
            self.turns.pop(ticket, None)
            del self.slots_of[ticket]
            self.alarm.ring()
            self.turn_ended.ring()


def _has_room(config: Config, name: str, taken: Counter[str]) -> bool:
    return name in config.executors and taken[name] < (config.executors[name].slots or float("inf"))
