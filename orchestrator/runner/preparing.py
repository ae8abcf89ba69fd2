"""Does `copy` and `prepare` in a new workspace."""

import shlex
import time
from contextlib import nullcontext
from datetime import timedelta

import anyio

from executors.protocol import Process
from orchestrator.runner.workplace import Workplace
from orchestrator.workspace.copying import copy_in
from orchestrator.workspace.preparation import Preparation
from schemas.durations import roughly
from schemas.errors import BideError

SECONDS_BEFORE_A_SIGN_OF_LIFE = 10.0
_MOST_SECONDS_BETWEEN_SIGNS = 120.0


async def prepare_once(place: Workplace) -> None:
    executor, preparation = place.executor, Preparation(place.location)
    if not (executor.prepare or executor.copies) or preparation.is_done:
        return
    worktree = place.worktree()
    async with preparation.attempt():
        for pattern in await copy_in(place.location, executor.copies, worktree.git if worktree else None):
            place.output.progress(f"copy: nothing in the project matches {pattern}")
        if executor.prepare:
            try:
                await _prepare(place, executor.prepare)
            finally:
                await place.end_processes()


async def _prepare(place: Workplace, command: tuple[str, ...]) -> None:
    """Its output goes to history as it comes. Many installers print nothing for minutes, so the time does too."""
    place.output.progress(f"Preparing its workspace: {shlex.join(command)}")
    with place.sandbox.preparing() if place.sandbox else nullcontext():
        process = await place.start_command(command)
        started, interval = time.monotonic(), SECONDS_BEFORE_A_SIGN_OF_LIFE
        while not await _ends_within(process, interval):
            # The program has said nothing, so this must not put off the limit on silence.
            place.output.remark(f"Still preparing, after {roughly(timedelta(seconds=time.monotonic() - started))}")
            interval = min(interval * 2, _MOST_SECONDS_BETWEEN_SIGNS)
        await finish_step("prepare", command, process)


async def _ends_within(process: Process, seconds: float) -> bool:
    with anyio.move_on_after(seconds):
        await process.wait()
        return True
    return False


async def finish_step(name: str, command: tuple[str, ...], process: Process) -> str:
    """Wait for one of the commands in bide.toml, and return the last of its output. Raise BideError if it fails."""
    if status := await process.wait():
        raise BideError(
            "workspace_error",
            f"{name} (`{shlex.join(command)}`) exited with status {status}. Correct that, then resume the ticket.\n"
            + process.tail(),
        )
    return process.tail()
