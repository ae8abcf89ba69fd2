"""The `Turn` that an executor is handed. `executors/protocol.py` says what each of its members promises."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from itertools import takewhile
from pathlib import Path
from typing import Any, Self

import anyio

from executors.protocol import Process
from executors.sandbox import NO_NEEDS, Needs
from orchestrator.lifecycle.commands import Checkpoint
from orchestrator.lifecycle.state import TicketState
from orchestrator.store.store import Store
from orchestrator.turn.running import RunningTurn
from schemas import sizes
from schemas.actions import Action, Actions, Gate
from schemas.events import EntryType
from schemas.inputs import Input, Message
from schemas.tickets import Brief
from schemas.usage import Usage, reported_usage
from schemas.values import JsonObject, copied


class TurnHandle:
    def __init__(self, turn: RunningTurn, inputs: list[Input], journal: list[Any], inputs_given: int) -> None:
        spec, self.attachments_folder = turn.ticket.spec, turn.workplace.location.attachments_folder
        # These are copies, so that an executor in this process cannot alter the stored ticket.
        self.ticket = Brief(
            id=turn.ticket.id,
            title=spec.title,
            body=spec.body,
            data=copied(spec.data),
            attachments=[str(self.attachments_folder / it.name) for it in turn.ticket.attachments],
            mode=spec.mode,
            plan=turn.ticket.run.plan,
        )
        self.state = copied(turn.ticket.state)
        self.inputs, self.journal = with_paths(inputs, self.attachments_folder), journal
        self.number = turn.writer.number
        self.project, self.workspace = turn.project.folder, turn.workplace.location.folder
        self.source = turn.workplace.source
        self.sandboxed = turn.executor.sandbox is not None
        self.model, self.cost_so_far = spec.model, turn.ticket.usage.cost
        self.executors: Sequence[str] = list(turn.project.config.recent().executors)
        self._usage_set = Usage()
        self.inputs_given = inputs_given
        """How many of the ticket's inputs the executor has been given, counting those of earlier turns."""
        self._turn, self._writer = turn, turn.writer

    @classmethod
    async def load(cls, turn: RunningTurn) -> Self:
        """Read the inputs that the executor has yet to see, and its journal."""
        ticket, reads = turn.ticket, turn.project.store.reads
        inputs, journal = await reads.inputs_and_journal(ticket, ticket.counts.inputs_read, ticket.counts.journal_start)
        await write_out(turn.project.store, ticket, turn.workplace.location.attachments_folder)
        return cls(turn, inputs, journal, ticket.counts.inputs)

    def now(self) -> datetime:
        return self._turn.project.clock()

    async def new_inputs(self) -> list[Input]:
        self._writer.has_launched = True
        reads, from_the_store = self._turn.project.store.reads, self._writer.from_the_store
        ticket = await from_the_store(reads.ticket(self.ticket.id))
        inputs, _ = await from_the_store(reads.inputs_and_journal(ticket, self.inputs_given, ticket.counts.journal))
        if ticket.relatives.incoming and ticket.run.worktree:
            # A child's outcome waits for the next turn, which starts by merging its work.
            inputs = list(takewhile(lambda item: item.type != "child", inputs))
        if inputs:
            await from_the_store(write_out(self._turn.project.store, ticket, self.attachments_folder))
        self.inputs_given += len(inputs)
        return with_paths(inputs, self.attachments_folder)

    async def progress(self, text: str) -> None:
        self._writer.heard_from_the_executor()
        self._writer.output.progress(text)

    async def usage(self, tokens: int = 0, cost: float = 0) -> None:
        self._writer.heard_from_the_executor()
        self._writer.output.use(reported_usage(tokens, cost))

    def transcribe(self, type: EntryType, text: str, *, call: str | None = None, failed: bool = False) -> None:
        self._writer.heard_from_the_executor()
        self._turn.transcript.add(type, text, call, failed)

    def set_usage(self, tokens: int, cost: float, estimated: float = 0) -> None:
        before, now = self._usage_set, reported_usage(tokens, cost)
        now = self._usage_set = now.model_copy(update={"estimated": min(reported_usage(0, estimated).cost, now.cost)})
        if now != before:
            names = ("tokens", "cost", "estimated")
            self._writer.output.use(Usage(**{name: getattr(now, name) - getattr(before, name) for name in names}))

    async def checkpoint(
        self, state: JsonObject | None = None, append: Sequence[Any] = (), actions: Actions = "finished"
    ) -> None:
        check_checkpoint(state, append)
        writer = self._writer
        writer.heard_from_the_executor()
        output = writer.output.take()
        await writer.write(Checkpoint(self.number, output, self.inputs_given, state, tuple(append), actions))
        if actions != "running":
            self._turn.gate.actions_finished()
        await writer.stop_if(self._turn.allowance.spent(writer.ticket))

    async def gate(self, action: Action) -> Gate:
        return (await self._turn.gate.ask(action.model_copy(deep=True))).model_copy(deep=True)

    async def spawn(
        self,
        title: str,
        *,
        key: str,
        body: str = "",
        executor: str | None = None,
        data: JsonObject | None = None,
        after: Sequence[str | int] = (),
    ) -> int:
        self._writer.heard_from_the_executor()
        fields = {"title": title, "body": body, "executor": executor, "data": copied(data or {}), "after": after}
        return await self._turn.spawn(fields, key)

    def locate(self, command: Sequence[str]) -> list[str]:
        return self._turn.workplace.processes.locate(command)

    async def start_process(
        self,
        command: Sequence[str],
        *,
        env: Mapping[str, str] | None = None,
        piped: bool = False,
        quiet: bool = False,
        needs: Needs = NO_NEEDS,
    ) -> Process:
        return await self._turn.workplace.start_process(command, env, piped, quiet, needs)

    async def can_nest_sandboxes(self) -> bool:
        return await self._turn.workplace.can_nest_sandboxes()

    def is_over_a_limit(self) -> bool:
        return self._turn.allowance.spent(self._writer.ticket) is not None

    def explain_sandbox(self, output: str = "") -> str:
        sandbox = self._turn.workplace.sandbox
        if sandbox is None:
            return ""
        sandbox.explain(output)
        return sandbox.notes.take()


def check_checkpoint(state: JsonObject | None, append: Sequence[Any]) -> None:
    if state is not None:
        sizes.check_size(state, "The state", sizes.STATE)
    if append:
        sizes.check_size(append, "What is appended to the journal", sizes.LINE)


async def write_out(store: Store, ticket: TicketState, folder: Path) -> None:
    """Write those that this host does not have yet."""
    for attachment in ticket.attachments:
        if not (folder / attachment.name).exists():
            content = await store.reads.attached_file(attachment.digest)
            await anyio.to_thread.run_sync(_write, folder / attachment.name, content)


def _write(file: Path, content: bytes) -> None:
    # No attachment's name starts with a dot.
    draft = file.with_name(".draft")
    draft.parent.mkdir(parents=True, exist_ok=True)
    draft.unlink(missing_ok=True)
    draft.write_bytes(content)
    draft.chmod(0o444)
    draft.replace(file)


def with_paths(inputs: list[Input], folder: Path) -> list[Input]:
    """Return the inputs with the path of each attachment in place of its name."""
    return [
        item.model_copy(update={"attachments": [str(folder / name) for name in item.attachments]})
        if isinstance(item, Message) and item.attachments
        else item
        for item in inputs
    ]
