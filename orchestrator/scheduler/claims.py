"""Fills the free slots with turns."""

from collections import Counter
from collections.abc import Awaitable, Sequence

import anyio
from anyio.abc import TaskGroup

from orchestrator.config.config import Config
from orchestrator.lifecycle.commands import Claim, CutShort
from orchestrator.lifecycle.draft import Change, Stale
from orchestrator.lifecycle.state import Setup
from orchestrator.project import Project
from orchestrator.runner.forking import WarmProcesses
from orchestrator.runner.running import RunningTurn
from orchestrator.runner.turn import STOPPED, run_turn
from orchestrator.scheduler.queue_cache import QueueCache
from orchestrator.store.listeners import Alarm
from orchestrator.workspace.location import Location
from schemas.errors import BideError
from schemas.usage import Hold


class Claims:
    """Claims queued tickets for this scheduler, and runs a turn of each."""

    def __init__(
        self, project: Project, scheduler: str, slots: int | None, tasks: TaskGroup, warm: WarmProcesses
    ) -> None:
        self.alarm = Alarm()
        self.turn_began, self.turn_ended = Alarm(), Alarm()
        self.turns: dict[int, RunningTurn] = {}
        self.claimed: dict[int, str] = {}
        """The executor of each ticket that is being claimed or has a turn here."""
        self.draining = False
        """Whether the scheduler is shutting down, and so claims nothing more."""
        self._project, self._scheduler, self._slots, self._tasks = project, scheduler, slots, tasks
        self._warm = warm
        self._queue = QueueCache(project.store.queue)
        self._holds: list[Hold] | None = None
        self._holds_version = self._claims_made = 0
        self._suspended_for: CutShort | None = None

    def see(self, change: Change | None) -> None:
        """Update the caches and the running turns after a commit, and wake this job if there may be work."""
        if _may_change_holds(change):
            self._holds = None
            self._holds_version += 1
        if change is None:
            self._queue.forget()
        elif turn := self.turns.get(change.ticket.id):
            turn.writer.see(change.ticket)
        is_queued = change is not None and not change.is_superseded and self._queue.see(change.ticket)
        if change is None or change.lifts_hold or is_queued:
            self.alarm.ring()

    def follow_up(self, changes: Sequence[Change | None]) -> None:
        """Claim tickets in the commit that queues them, if it is known that nothing holds them or is ahead of them."""
        if self._holds != [] or self.draining or self._suspended_for or any(map(_may_change_holds, changes)):
            return
        latest = [change.ticket for change in changes if change and not change.is_superseded]
        queued = [
            entry for ticket in latest if (entry := self._queue.entry_of(ticket)) and ticket.id not in self.claimed
        ]
        if not queued:
            return
        config, taken = self._project.config.current(), self._slots_taken()
        if not self._queue.has_only(self.claimed, config.executors):
            return
        for _, ticket, name in sorted(queued):
            if taken.total() < (self._slots or config.settings.slots) and _has_room(config, name, taken):
                taken[name] += 1
                self._claim(config, ticket, name)

    def suspend(self, reason: CutShort | None) -> None:
        """Cut every turn short for that reason, and claim no more until this is called with None."""
        self._suspended_for = reason
        if reason:
            for turn in self.turns.values():
                turn.writer.cut(reason)
        self.alarm.ring()

    async def run_once(self) -> None:
        """Start turns in the order of the queue, until the slots or the tickets run out."""
        config = self._project.config.current()
        # Count the slots before reading the holds. A turn that spends its quota stores the hold before it frees
        # its slot, so a slot that is seen to be free cannot hide a hold.
        taken = self._slots_taken()
        free, claims_made = (self._slots or config.settings.slots) - taken.total(), self._claims_made
        executors = await self.executors_not_held()
        while free > 0 and not self.draining and not self._suspended_for:
            executors = [name for name in executors if _has_room(config, name, taken)]
            found = await self._queue.first(executors, free + len(self.claimed)) if executors else []
            if self._claims_made != claims_made:
                # A commit has taken some of the slots in the meantime.
                self.alarm.ring()
                return
            executor_is_full = False
            for _, ticket, name in found:
                if ticket in self.claimed or free == 0 or self.draining:
                    continue
                if not _has_room(config, name, taken):
                    executor_is_full = True
                    break
                free -= 1
                taken[name] += 1
                claims_made += 1
                self._claim(config, ticket, name)
            if not executor_is_full:
                return

    async def executors_not_held(self) -> list[str]:
        """Return the executors that may start turns. If all work is paused, also cut the running turns short."""
        holds = self._holds
        if holds is None:
            version = self._holds_version
            holds = await self._project.holds()
            # If the holds changed during the read, the result is out of date and must not be cached.
            self._holds = holds if version == self._holds_version else None
        for hold in holds:
            if hold.cause == "pause":
                for turn in self.turns.values():
                    turn.writer.cut(CutShort("interrupted", f"all work was {hold.reason}"))
        held = {hold.executor for hold in holds}
        if None in held:
            return []
        return [name for name in self._project.config.current().executors if name not in held]

    def _slots_taken(self) -> Counter[str]:
        """Count the slots that each executor is using. A turn that only waits for a person uses none."""
        lingering = {ticket for ticket, turn in self.turns.items() if turn.gate.is_lingering}
        return Counter(name for ticket, name in self.claimed.items() if ticket not in lingering)

    def _setup(self, config: Config, ticket: int, name: str, repo: str | None) -> Setup:
        executor, path = config.executor_in(name, repo), config.path_of(repo)
        return Setup(
            kind=executor.kind,
            workspace=str(Location(self._project.folder, executor.workspace, str(ticket), path).folder),
            workspace_kind=executor.workspace,
            retries=executor.retries,
            has_checks=bool(executor.checks),
            on_accept=executor.on_accept if isinstance(executor.on_accept, str) else "command",
            sandboxed=executor.sandbox is not None,
            abilities=executor.abilities,
            repo_path=path,
            uses_its_folder=executor.uses_its_folder(),
        )

    def _claim(self, config: Config, ticket: int, name: str) -> None:
        store = self._project.store
        setups = {repo: self._setup(config, ticket, name, repo) for repo in config.settings.repositories}
        own = self._setup(config, ticket, name, None)
        claim = Claim(self._scheduler, store.host, own, config.limits, store.is_shared, setups, name)
        self.claimed[ticket] = name
        self._claims_made += 1
        self._tasks.start_soon(self._run, config, ticket, name, store.apply(ticket, claim))

    async def _run(self, config: Config, ticket: int, name: str, claim: Awaitable[Change]) -> None:
        project, limits = self._project, config.limits
        try:
            # This is shielded, because a claim that commits must be followed by the end of its turn.
            with anyio.CancelScope(shield=True):
                state = (await claim).ticket
            if state.run.turn:
                executor = config.executor_in(name, state.spec.repo)
                turn = self.turns[ticket] = RunningTurn(project, state, executor, limits, self.alarm.ring, self._warm)
                self.turn_began.ring()
                if self.draining or self._suspended_for:
                    turn.writer.cut(self._suspended_for or STOPPED)
                await run_turn(turn)
        except Stale:
            self._queue.forget()
        except BideError:
            # The store is failing, which the other jobs report. If the claim did commit, recovery ends its turn.
            await anyio.sleep(1)
        finally:
            if ticket in self.turns:
                self.turns.pop(ticket).let_go()
            del self.claimed[ticket]
            self.alarm.ring()
            self.turn_ended.ring()


def _may_change_holds(change: Change | None) -> bool:
    return change is None or bool(change.hold or change.lifts_hold or change.spent.tokens or change.spent.cost)


def _has_room(config: Config, name: str, taken: Counter[str]) -> bool:
    return name in config.executors and taken[name] < (config.executors[name].slots or float("inf"))
