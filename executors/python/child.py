"""The process that runs one turn of a flow, speaking the stdio protocol to the scheduler."""

import asyncio
import ctypes
import os
import socket
import sys
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, get_args

import anyio

from executors import forking
from executors.interpreter import PLACEHOLDER
from executors.loading import claim_stdio, describe, enter_project, load_function
from executors.python.flow import run_flow
from schemas import wire
from schemas.actions import Action, Actions, Gate
from schemas.inputs import Input
from schemas.usage import reported_usage
from schemas.values import JsonObject, Value

_ALSO_USED = (wire.TurnLine, wire.InputsReply, wire.SpawnedReply, Action, Gate)


class Pipe:
    """A `Channel` to the scheduler over standard input and output. It blocks, so that each reply follows its
    request, and no cancellation can come between them.
    """

    def __init__(self) -> None:
        self._reader, self._writer = claim_stdio()
        turn = wire.TurnLine.model_validate_json(self._read())
        self.ticket = turn.ticket
        self.state = turn.state
        self.journal = turn.journal
        self.inputs = turn.inputs
        self._clock_offset = turn.now - datetime.now(UTC)

    def now(self) -> datetime:
        return datetime.now(UTC) + self._clock_offset

    def send(self, line: Value) -> None:
        self._writer.write(line.model_dump_json().encode() + b"\n")
        self._writer.flush()

    def _read(self) -> bytes:
        line = self._reader.readline()
        if not line:
            sys.exit("The scheduler has gone.")
        return line

    def _ask(self, line: Value) -> bytes:
        self.send(line)
        return self._read()

    async def new_inputs(self) -> list[Input]:
        return wire.InputsReply.model_validate_json(self._ask(wire.InputsLine())).inputs

    async def gate(self, action: Action) -> Gate:
        line = wire.ActionLine(tool=action.tool, args=action.args, diff=action.diff, description=action.description)
        return Gate.model_validate_json(self._ask(line))

    async def checkpoint(
        self, state: JsonObject | None = None, append: Sequence[Any] = (), actions: Actions = "finished"
    ) -> None:
        self._ask(wire.CheckpointLine(state=state, append=tuple(append), actions=actions))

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
        line = wire.SpawnLine(title=title, key=key, body=body, executor=executor, data=data, after=tuple(after))
        return wire.SpawnedReply.model_validate_json(self._ask(line)).ticket

    async def progress(self, text: str) -> None:
        self.send(wire.ProgressLine(text=text))

    async def usage(self, tokens: int = 0, cost: float = 0) -> None:
        used = reported_usage(tokens, cost)
        self.send(wire.UsageLine(tokens=used.tokens, cost=used.cost))


def _warm_up() -> None:
    """Do once what each child would otherwise do at its start."""
    for model in (*get_args(get_args(Input)[0]), *wire.LINES.values(), *_ALSO_USED):
        model.model_rebuild()
    anyio.run(anyio.sleep, 0)


def _show_the_mark(request: dict[str, Any]) -> None:
    """Other processes see only the variables that a process started with, and the reaper looks there for the mark."""
    getenv = ctypes.CDLL(None).getenv
    getenv.restype = ctypes.c_void_p
    placeholder = getenv(PLACEHOLDER.encode()) - len(PLACEHOLDER) - 1
    del os.environ[PLACEHOLDER]
    written = f"{request['mark']}={os.environ[request['mark']]}\0".encode()
    ctypes.memmove(placeholder, written, len(written))


def main() -> None:
    if sys.argv[1:]:
        _run_one_turn()
        return
    _warm_up()
    forking.fork_on_request(socket.socket(fileno=os.dup(0)), forking.receive, _show_the_mark)
    _run_one_turn()
    forking.exit_quickly()


def _run_one_turn() -> None:
    project, target = Path(sys.argv[1]), sys.argv[2]
    pipe = Pipe()
    enter_project(project)
    try:
        function = load_function(project, target)
    except Exception as error:
        sys.exit(f"Could not load {target}. {describe(error)}")
    # The first line tells the scheduler that the flow has launched.
    pipe.send(wire.ProgressLine(text=""))
    if report := asyncio.run(run_flow(function, pipe, [os.getcwd()] if Path.cwd() != project else [])):
        pipe.send(report)
