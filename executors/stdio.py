"""The `stdio` kind starts a program for each turn, and exchanges one JSON object a line with it."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import anyio

from executors.protocol import Argv, Executor, LaunchError, Locate, Process, ProtocolError, Turn
from executors.sandbox import NO_NEEDS, Needs
from schemas import sizes, wire
from schemas.actions import Action, Gate
from schemas.errors import BideError, suggest
from schemas.reports import Report
from schemas.text.cutting import beginning
from schemas.values import Value, parse

_EXIT_GRACE_SECONDS = 2


class Stdio(Executor):
    command: Argv

    def check_setup(self, project: Path, locate: Locate) -> str:
        return locate(self.command)[0]

    async def run(self, turn: Turn) -> Report | None:
        return await converse(turn, turn.locate(self.command))


async def converse(
    turn: Turn, argv: Sequence[str], needs: Needs = NO_NEEDS, env: Mapping[str, str] | None = None
) -> Report | None:
    """Start the program, send it the turn, and serve its requests until it reports or closes its output."""
    process = await turn.start_process(argv, env=env, piped=True, needs=needs)
    opening = wire.TurnLine(
        ticket=turn.ticket, state=turn.state, journal=turn.journal, inputs=turn.inputs, now=turn.now()
    )
    _send(process, opening)
    try:
        return await _serve_until_it_reports(turn, process)
    except anyio.get_cancelled_exc_class():
        with anyio.CancelScope(shield=True):
            await _end_and_drain(turn, process)
        raise


async def _end_and_drain(turn: Turn, process: Process) -> None:
    """End a program whose turn was cancelled, and keep the progress and the usage that it wrote until it was gone."""
    await process.end()
    with anyio.move_on_after(_EXIT_GRACE_SECONDS), suppress(BideError):
        while line := await _receive(process):
            if isinstance(line, wire.ProgressLine | wire.UsageLine):
                await _serve(turn, line)


async def _serve_until_it_reports(turn: Turn, process: Process) -> Report | None:
    # Until its first line, the program has shown no sign of having started.
    error_class: type[Exception] = LaunchError
    suspended = False
    while True:
        try:
            line = await _receive(process)
        except BideError as error:
            raise error_class(f"{error} The program must write only protocol lines to standard output.") from None
        if line is None or isinstance(line, Report):
            break
        error_class = ProtocolError
        if reply := await _serve(turn, line):
            if isinstance(reply, Gate) and reply.outcome == "suspend":
                suspended = True
            _send(process, reply)
    process.stdin.close()
    status = None
    with anyio.move_on_after(_EXIT_GRACE_SECONDS):
        status = await process.wait()
    if line is None and not suspended:
        ended = "closed its output" if status is None else f"exited with status {status}"
        raise error_class(f"The program {ended} and gave no report.\n{process.tail()}".strip())
    return line


def _send(process: Process, line: Value) -> None:
    # The write is not awaited. Otherwise a program that writes before it reads could deadlock with bide.
    if not process.stdin.is_closing():
        process.stdin.write(line.model_dump_json().encode() + b"\n")


async def _receive(process: Process) -> wire.Request | Report | None:
    """Return the program's next line that is not blank, parsed, or None once its output is closed."""
    while True:
        await anyio.lowlevel.checkpoint()
        try:
            line = await process.stdout.readline()
        except ValueError:
            limit = sizes.LINE // sizes.MEGABYTE
            raise BideError("too_large", f"The program wrote a line over the limit of {limit} MB.") from None
        if not line:
            return None
        if line.strip():
            return read_line(line)


def read_line(line: bytes) -> wire.Request | Report:
    """Parse one line of the protocol. Raise BideError if it is not valid."""
    shown = f"The program's line {beginning(line[:1000].decode(errors='replace').strip(), 120)!r}"
    message = sizes.parse_json(line, shown)
    if not isinstance(message, dict) or not isinstance(message.get("type"), str):
        raise BideError("invalid_input", f'{shown} is not a JSON object with a "type".')
    if message["type"] not in wire.LINES:
        raise BideError("invalid_input", f"{shown} has an unknown type. {suggest(message['type'], wire.LINES)}")
    return parse(wire.LINES[message["type"]], message, shown)


async def _serve(turn: Turn, line: wire.Request) -> Value | None:
    """Carry out one request, and return the reply to send if it takes one."""
    match line:
        case wire.ProgressLine():
            await turn.progress(line.text)
        case wire.UsageLine():
            await turn.usage(line.tokens or 0, line.cost or 0)
        case wire.CheckpointLine():
            await turn.checkpoint(line.state, line.append, line.actions)
            return wire.SavedReply()
        case wire.InputsLine():
            return wire.InputsReply(inputs=await turn.new_inputs())
        case wire.SpawnLine():
            return wire.SpawnedReply(ticket=await turn.spawn(**line.model_dump(exclude={"type"})))
        case wire.ActionLine():
            return await turn.gate(Action(tool=line.tool, args=line.args, diff=line.diff, description=line.description))
    return None
