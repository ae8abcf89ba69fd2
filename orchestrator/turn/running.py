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
from schemas.actions import Action, Gate
from schemas.errors import BideError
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
        self.worktree_to_read: Worktree | None = None
        """That of a ticket which only reads. It is on no branch, and the ticket keeps no record of it."""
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
            keeps_its_work=not ticket.only_reads(),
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
            return self.worktree_to_read
        self._worktree = self._worktree or Worktree.of(self.project.folders, self.ticket)
        return self._worktree.at(state)

    async def _ask_about_connection(self, action: Action) -> Gate:
        return await self.gate.ask_about_connection(action)

    def _stored_key(self, key: str, check: str | None) -> str:
        """A ticket that starts over makes new children, so the key includes which run this is."""
        return hashlib.sha256(ascii((self.ticket.run.reruns, check, key)).encode()).hexdigest()

    async def _child_called(self, name: str | int) -> int:
        reads, from_the_store = self.project.store.reads, self.writer.from_the_store
        if isinstance(name, str):
            number = await from_the_store(
                reads.ticket_with_key(f"spawn/{self.ticket.id}/{self._stored_key(name, None)}")
            )
        else:
            found = await from_the_store(reads.some([name]))
            number = name if found and found[0].relatives.parent == self.ticket.id else None
        if number is None:
            raise BideError(
                "invalid_input", f"after: {name!r:.200} is not one of this ticket's children. Make it first."
            )
        return number

    async def spawn(self, fields: JsonObject, key: str, check: str | None = None) -> int:
        """Make a child ticket, once for each key, and return its number. With `check`, it is that check's reviewer."""
        parent, config = self.ticket, self.project.config.current()
        if parent.only_reads():
            advice = "List it among the plan's tickets." if parent.spec.mode == "plan" else "Answer by yourself."
            raise BideError("invalid_input", f"A ticket that only reads cannot make a child. {advice}")
        fields = fields | {"after": [await self._child_called(name) for name in fields.get("after", ())]}
        executor = fields["executor"] or config.settings.default_executor or parent.spec.executor
        fields = fields | {"executor": executor, "labels": parent.spec.labels, "priority": parent.spec.priority}
        fields |= {"repo": parent.spec.repo, "base": parent.base()}
        elsewhere = await self.writer.from_the_store(self.project.executors_elsewhere(executor))
        spec = config.new_ticket(fields, "The child", elsewhere)
        has_a_sandbox = spec.executor in config.executors and config.executors[spec.executor].sandbox is not None
        command = Spawn(
            turn=self.writer.number,
            spec=spec,
            key=self._stored_key(key, check),
            limits=limits_of_the_tree(parent, self.allowance.limits),
            snapshot=await self.workplace.snapshot(),
            check=check,
            leaves_sandbox=self.executor.sandbox is not None and not has_a_sandbox,
        )
        return await self.writer.from_the_store(self.project.store.spawn(parent.id, command))
