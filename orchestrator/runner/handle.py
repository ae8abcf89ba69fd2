"""The `Turn` that an executor is handed. Every write carries the turn's number."""

import hashlib
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from copy import deepcopy
from datetime import datetime
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from typing import Any, NoReturn, TypeVar

import anyio

from executors.protocol import Executor, Process
from executors.sandbox import NO_NEEDS, Needs
from orchestrator.lifecycle.commands import Checkpoint, CutShort, Place, Progress, Request, Spawn
from orchestrator.lifecycle.draft import Change, Stale
from orchestrator.lifecycle.gate import action_signal
from orchestrator.lifecycle.limits import of_the_tree
from orchestrator.lifecycle.record import Record
from orchestrator.project import Project
from orchestrator.runner.allowance import Allowance
from orchestrator.runner.output import NO_OUTPUT, OutputBuffer
from orchestrator.runner.processes import Processes
from orchestrator.runner.reaper import Reaper
from orchestrator.runner.sandbox.confinement import SandboxError
from orchestrator.runner.sandbox.sandbox import Sandbox
from orchestrator.store.changes import Alarm
from orchestrator.workspace.worktree import Worktree
from schemas import sizes
from schemas.actions import Action, Actions, Gate
from schemas.errors import BideError
from schemas.hosts import Destination
from schemas.inputs import Input
from schemas.tickets import Brief
from schemas.usage import Limits, Usage
from schemas.values import JsonObject

T = TypeVar("T")


class TurnHandle:
    def __init__(
        self,
        project: Project,
        record: Record,
        executor: Executor,
        limits: Mapping[str, Limits],
        slot_freed: Callable[[], None],
    ) -> None:
        assert record.turn is not None and record.setup is not None
        self.record, self.executor, self.number = record, executor, record.turn.number
        self.project, self.workspace = project.folder, Path(record.setup.workspace)
        spec = record.spec
        self.ticket = Brief(id=record.id, title=spec.title, body=spec.body, data=deepcopy(spec.data))
        self.state = deepcopy(record.state)
        self.inputs: list[Input] = []
        self.journal: list[Any] = []

        self.scope = anyio.CancelScope()
        self.cut_short: CutShort | None = None
        self.output = OutputBuffer()
        self.allowance = Allowance(limits, spec.executor, self.output)
        self.given = record.inputs_read
        self.suspended = False
        self.abandoned = False
        """The scheduler is leaving, and will not wait for a database that is failing."""
        self.sandboxed = executor.sandbox is not None
        self._project, self._store, self._slot_freed = project, project.store, slot_freed
        self._launched = False
        self._lingerers: list[Alarm] = []
        self._worktree: Worktree | None = None
        self._running: list[Action] = []
        """The actions that got `proceed` and have not finished."""

    # What the scheduler does with it.

    @property
    def is_lingering(self) -> bool:
        return bool(self._lingerers)

    async def load(self) -> None:
        record = self.record
        self.inputs, self.journal = await self._store.reads.inputs_and_journal(record, self.given, record.journal_start)
        self.given = record.inputs

    def see(self, record: Record) -> None:
        if record.revision > self.record.revision:
            self.record = record
            for alarm in self._lingerers:
                alarm.ring()
        if not self.record.is_live(self.number):
            self.cut(CutShort("interrupted", "the turn was taken from this scheduler"))

    def cut(self, ending: CutShort) -> None:
        self.cut_short = self.cut_short or ending
        self.scope.cancel()

    def worktree(self) -> Worktree | None:
        if self.record.tree is None or self.executor.workspace != "worktree":
            return None
        self._worktree = self._worktree or Worktree(self.project, self.record)
        return self._worktree.at(self.record.tree)

    async def snapshot(self) -> str | None:
        """A worktree that git cannot read must not cost the turn its question or its end."""
        if (worktree := self.worktree()) and (self.workspace / ".git").exists():
            try:
                return await worktree.snapshot()
            except BideError as error:
                self.output.progress(f"No snapshot was taken. {error}")
        return None

    async def end_processes(self) -> None:
        """End all that it has started, and take back the worktree from its sandbox."""
        with anyio.CancelScope(shield=True):
            if "processes" in vars(self):
                await self.processes.end()
                for text in await self.sandbox.close(self.worktree()) if self.sandbox else ():
                    self.output.progress(text)

    async def flush(self) -> None:
        output = self.output.take()
        if output is not NO_OUTPUT or (self._launched and self.record.delivery()):
            await self._store.apply(self.record.id, Progress(self.number, output, self._launched))

    # What the executor does with it.

    def now(self) -> datetime:
        return self._project.clock()

    async def new_inputs(self) -> list[Input]:
        self._launched = True
        record = await self._stored(self._store.reads.ticket(self.record.id))
        inputs, _ = await self._stored(self._store.reads.inputs_and_journal(record, self.given, record.journal))
        if record.incoming and record.tree:
            # A child's outcome waits for the next turn, which starts by merging its work.
            inputs = list(takewhile(lambda item: item.type != "child", inputs))
        self.given += len(inputs)
        return inputs

    async def progress(self, text: str) -> None:
        self._launched = True
        self.output.progress(text)

    async def usage(self, tokens: int = 0, cost: float = 0) -> None:
        self._launched = True
        self.output.use(Usage(tokens=max(tokens, 0), cost=cost if cost > 0 else 0))

    async def checkpoint(
        self, state: JsonObject | None = None, append: Sequence[Any] = (), actions: Actions = "finished"
    ) -> None:
        check_checkpoint(state, append)
        await self.write(
            Checkpoint(self.number, self.output.take(), self.given, deepcopy(state), tuple(append), actions)
        )
        if actions != "running":
            self._running = []
        await self._stop_if(self.allowance.spent(self.record))

    async def gate(self, action: Action) -> Gate:
        sizes.check_size([action.args, action.diff], "The action", sizes.STATE)
        await self._stop_if(self.allowance.before_an_action(self.record))
        gate = await self._request(action)
        if gate.outcome == "suspend" and self.executor.linger and await self._linger(action):
            gate = await self._request(action)
        self.suspended |= gate.outcome == "suspend"
        await self._stop_if(self.allowance.after_an_action(self.record, action))
        if gate.outcome == "proceed" and self.sandbox and not action.during:
            self._running.append(action.model_copy(update={"args": gate.args}))
            # Or the person would be asked again, about the connection that the fetch makes.
            if action.tool == "fetch" and (destination := Destination.of_url(str(gate.args.get("url")))):
                self.sandbox.network.open(destination)
        return gate

    async def _gate_connection(self, destination: Destination, command: str) -> Gate:
        """A process cannot be told to come back later, so if the connection has to wait, the turn is stopped."""
        during = "\n".join(action.headline().removeprefix("shell: ") for action in self._running) or command
        args = {"host": destination.host, "port": destination.port}
        gate = await self.gate(Action(tool="fetch", args=args, during=during))
        if gate.outcome == "suspend":
            await self._stop(CutShort("interrupted", f"its connection to {destination} had to wait for a person"))
        return gate

    async def spawn(
        self,
        title: str,
        *,
        key: str,
        body: str = "",
        executor: str | None = None,
        data: JsonObject | None = None,
        check: str | None = None,
    ) -> int:
        self._launched, self.output.heard_at = True, time.monotonic()
        record, config = self.record, self._project.config.current()
        fields: JsonObject = {"title": title, "body": body, "data": deepcopy(data or {}), "labels": record.spec.labels}
        executor = executor or config.settings.default_executor or record.spec.executor
        fields |= {"executor": executor, "priority": record.spec.priority}
        spec = await self._stored(self._project.new_ticket(fields, "The child"))
        once = hashlib.sha256(ascii((record.reruns, check, key)).encode()).hexdigest()
        limits = of_the_tree(record, self.allowance.limits)
        is_confined = spec.executor in config.executors and config.executors[spec.executor].sandbox is not None
        leaves_sandbox = self.sandboxed and not is_confined
        command = Spawn(self.number, spec, once, limits, await self.snapshot(), check, leaves_sandbox)
        return await self._stored(self._store.spawn(record.id, command))

    def locate(self, command: Sequence[str]) -> list[str]:
        return self.processes.locate(command)

    async def start_process(
        self,
        command: Sequence[str],
        *,
        env: Mapping[str, str] | None = None,
        piped: bool = False,
        quiet: bool = False,
        needs: Needs = NO_NEEDS,
    ) -> Process:
        try:
            return await self.processes.start(command, env or {}, piped, quiet, needs, self.worktree())
        except SandboxError as error:
            # It is no fault of the executor's or of a check's, so neither gets the chance to handle it.
            await self._stop(without_a_sandbox(error))

    def explain_sandbox(self, output: str = "") -> str:
        if self.sandbox is None:
            return ""
        self.sandbox.explain(output)
        return self.sandbox.notes.take()

    @cached_property
    def processes(self) -> Processes:
        env = {**self.executor.env, "BIDE_TICKET": str(self.record.id)}
        reaper = Reaper(self._store.data, self.record.id, self.number)
        return Processes(self.project, self.workspace, env, self.output, reaper, self.sandbox)

    @cached_property
    def sandbox(self) -> Sandbox | None:
        if not self.sandboxed:
            return None
        return Sandbox(self.project, self.record, self.executor, self._gate_connection, self.output.progress)

    async def _request(self, action: Action) -> Gate:
        while True:
            signal = action_signal(self.record, action)
            verdict = await self._project.policy.judge(signal)
            snapshot = await self.snapshot() if verdict.waits else None
            change = await self.write(Request(self.number, self.output.take(), action, signal, verdict, snapshot))
            if change.gate:
                return change.gate

    async def _linger(self, action: Action) -> bool:
        """Hold the request open, with the slot free. True if it was decided in that time."""
        self._lingerers.append(alarm := Alarm())
        self._slot_freed()
        since = time.monotonic()
        try:
            with anyio.move_on_after(self.executor.linger.total_seconds()):
                while self.record.waits_on(action):
                    await alarm.sleep()
        finally:
            self._lingerers.remove(alarm)
            self.output.heard_at = time.monotonic()
            self.allowance.leave_out(self.output.heard_at - since)
        digest = action.digest()
        return digest in self.record.rejected or any(grant.asked == digest for grant in self.record.grants)

    async def write(self, command: Place | Checkpoint | Request) -> Change:
        self._launched |= not isinstance(command, Place)
        self.output.heard_at = time.monotonic()
        change = await self._stored(self._store.apply(self.record.id, command))
        self.see(change.ticket)
        await anyio.lowlevel.checkpoint_if_cancelled()
        return change

    async def _stored(self, request: Awaitable[T]) -> T:
        try:
            return await request
        except Stale:
            await self._stop(CutShort("interrupted", "the turn was taken from this scheduler"))
        except BideError as error:
            if error.code != "store_error":
                raise
            await self._stop(CutShort("interrupted", error.message))

    async def _stop_if(self, limit: CutShort | None) -> None:
        if limit:
            await self._stop(limit)

    async def _stop(self, ending: CutShort) -> NoReturn:
        self.cut(ending)
        while True:
            await anyio.sleep_forever()


def without_a_sandbox(error: SandboxError) -> CutShort:
    return CutShort("broke", f"The sandbox cannot start, so nothing was run. {error}\nThen resume the ticket.")


def check_checkpoint(state: JsonObject | None, append: Sequence[Any]) -> None:
    if state is not None:
        sizes.check_size(state, "The state", sizes.STATE)
    if append:
        sizes.check_size(append, "What is appended to the journal", sizes.LINE)
