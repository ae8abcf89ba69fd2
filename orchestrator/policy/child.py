"""The process that runs Python policies. It reads a signal on each line, and writes a list of verdicts for it."""

import asyncio
import inspect
import json
import signal as signals
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO

from evaluator.guards import guard
from evaluator.rules import Outcome
from executors.loading import claim_stdio, describe, enter_project, load_function
from schemas.signals import Signal, Verdict
from schemas.values import parse

TIME_LIMIT = 5


def opinion(target: str, function: Callable[..., Any], signal: Signal) -> Verdict | None:
    try:
        said = function(signal)
        if inspect.iscoroutine(said):
            said = asyncio.run(said)
        if said is None:
            return None
        if isinstance(said, str):
            said = {"refuse": True} if said == "refuse" else {"strength": said}
        outcome = parse(Outcome, said, "its outcome")
        outcome.check_for(signal.on)
        return outcome.verdict(target)
    except Exception as error:
        return guard("policy-error", f"The Python policy {target} failed. {describe(error)}")


def main() -> None:
    project, targets = Path(sys.argv[1]), sys.argv[2:]
    reader, writer = claim_stdio()
    enter_project(project)
    functions, unloaded = {}, []
    for target in targets:
        try:
            functions[target] = load_function(project, target)
        except Exception as error:
            unloaded.append(guard("policy-error", f"The Python policy {target} cannot be loaded. {describe(error)}"))
    # The first line says that it has started, and lists the policies that could not be loaded.
    _send(writer, unloaded)
    for line in reader:
        # If the scheduler dies while a policy hangs, nobody else is left to end this process.
        signals.alarm(2 * TIME_LIMIT)
        signal = Signal.model_validate_json(line)
        opinions = [*unloaded, *(opinion(target, function, signal) for target, function in functions.items())]
        _send(writer, [said for said in opinions if said])
        signals.alarm(0)


def _send(writer: BinaryIO, verdicts: list[Verdict]) -> None:
    writer.write(json.dumps([verdict.model_dump(mode="json") for verdict in verdicts]).encode() + b"\n")
    writer.flush()
