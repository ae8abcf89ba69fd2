"""A turn that is running in this process, put together from its parts."""

import hashlib
import time
from collections.abc import Callable, Mapping

from executors.protocol import Executor
from orchestrator.lifecycle.commands import Spawn
from orchestrator.lifecycle.rules.limits import limits_of_the_tree
from orchestrator.lifecycle.state import TicketState
from orchestrator.processes.reaper import Reaper
from orchestrator.processes.warm import WarmProcesses
from orchestrator.project import Project
from orchestrator.turn.allowance import Allowance
from orchestrator.turn.gate import TurnGate
from orchestrator.turn.place.slot import Slot
from orchestrator.turn.place.workplace import Workplace
from orchestrator.turn.writer import TurnTranscript, TurnWriter
from orchestrator.workspace.git.merges import KeepBoth
from orchestrator.workspace.location import Location
from orchestrator.workspace.worktree import Worktree
from schemas.actions import Gate
from schemas.text.hosts import Destination
from schemas.usage import Limits
from schemas.values import JsonObject


class RunningTurn:
    def __init__(
        self,
        project: Project,
        ticket: TicketState,
        executor: Executor,
        limits: Mapping[str, Limits],
        slot: Slot,
        slot_freed: Callable[[], None],
        warm: WarmProcesses,
    ) -> None:
        """`ticket` is as its claim left it. `slot_freed` is called whenever the turn starts to linger."""
        self.project, self.executor, self.slot = project, executor, slot
        self.began_at = time.time()
        slot.has_waited = self._leave_out
        self.writer = TurnWriter(project.store, ticket)
        self.output = self.writer.output
        self.transcript = TurnTranscript(project, self.writer)
        self.allowance = Allowance(limits, ticket.spec.executor, self.output)
        self._worktree: Worktree | None = None
        self.workplace = Workplace(
            location=Location.of(project.folders, ticket),
            executor=executor,
            executor_name=ticket.spec.executor,
            ticket=ticket.id,
            output=self.output,
            reaper=lambda: Reaper(project.store.data, ticket.id, self.writer.number),
            worktree=self._current_worktree,
            ask_about_connection=self._ask_about_connection,
            stop=self.writer.stop,
            slot=slot,
            warm=warm,
        )
        self.gate = TurnGate(project, executor, self.writer, self.workplace, self.allowance, slot_freed)
        self.is_abandoned = False
        """Whether the scheduler is leaving, and will not wait for a database that is failing."""

    @property
    def ticket(self) -> TicketState:
        return self.writer.ticket

    @property
    def is_only_waiting(self) -> bool:
        """Whether it does nothing but wait, for a slot or for a person's decision."""
        return self.slot.held is None or self.gate.is_lingering

    def _leave_out(self, seconds: float) -> None:
        self.allowance.leave_out(seconds)
        self.output.heard_at = time.monotonic()

    def let_go(self) -> None:
        """Drop the parts that refer back to the turn once it is over, so that it is freed without a collection."""
        del self.workplace, self.gate, self.slot

    def keep_both(self) -> KeepBoth:
        return KeepBoth(self.project.config.current().settings.keep_both, self.workplace.location.subfolder)

    def _current_worktree(self) -> Worktree | None:
        state = self.ticket.run.worktree
        if state is None or self.executor.workspace != "worktree":
            return None
        self._worktree = self._worktree or Worktree.of(self.project.folders, self.ticket)
        return self._worktree.at(state)

    async def _ask_about_connection(self, destination: Destination, command: str) -> Gate:
        return await self.gate.ask_about_connection(destination, command)

    async def spawn(self, fields: JsonObject, key: str, check: str | None = None) -> int:
        """Make a child ticket, once for each key, and return its number. With `check`, it is that check's reviewer."""
        parent, config = self.ticket, self.project.config.current()
        executor = fields["executor"] or config.settings.default_executor or parent.spec.executor
        fields = fields | {"executor": executor, "labels": parent.spec.labels, "priority": parent.spec.priority}
        fields |= {"repo": parent.spec.repo, "base": parent.base()}
        elsewhere = await self.writer.from_the_store(self.project.executors_elsewhere(executor))
        spec = config.new_ticket(fields, "The child", elsewhere)
        has_a_sandbox = spec.executor in config.executors and config.executors[spec.executor].sandbox is not None
        command = Spawn(
            turn=self.writer.number,
            spec=spec,
            # A ticket that starts over makes new children, so the key includes which run this is.
            key=hashlib.sha256(ascii((parent.run.reruns, check, key)).encode()).hexdigest(),
            limits=limits_of_the_tree(parent, self.allowance.limits),
            snapshot=await self.workplace.snapshot(),
            check=check,
            leaves_sandbox=self.executor.sandbox is not None and not has_a_sandbox,
        )
        return await self.writer.from_the_store(self.project.store.spawn(parent.id, command))
