"""Stores the output of running turns, and cuts those that are past a limit."""

import time
from contextlib import suppress

import anyio

from orchestrator.lifecycle.commands import CutShort
from orchestrator.lifecycle.draft import Stale
from orchestrator.machine import processes_under
from orchestrator.sandbox.limits import broken_limit
from orchestrator.scheduler.claims import Claims
from orchestrator.turn.running import RunningTurn
from schemas.errors import BideError

INTERVAL = 0.2
_SECONDS_BETWEEN_MEASUREMENTS = 0.5


class Monitor:
    def __init__(self, claims: Claims) -> None:
        self.alarm = claims.turn_began
        self._claims, self._measured_at = claims, 0.0

    async def run_once(self) -> float | None:
        """Check each turn once. Ask to run again while there are turns, and otherwise wait for one to begin."""
        await anyio.sleep(INTERVAL)
        await self._claims.disk.look()
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._measure_sandboxes)
            for turn in self._claims.turns.values():
                tasks.start_soon(_flush, turn)
                # A check has a time limit of its own.
                is_limited = turn.ticket.run.stage == "work" and not turn.is_only_waiting
                if is_limited and (limit := turn.allowance.overdue(turn.ticket)):
                    turn.writer.cut(limit)
        return 0 if self._claims.turns else None

    async def _measure_sandboxes(self) -> None:
        turns = {number: turn for number, turn in self._claims.turns.items() if turn.executor.sandbox}
        if not turns or time.monotonic() - self._measured_at < _SECONDS_BETWEEN_MEASUREMENTS:
            return
        started = {number: turn.workplace.process_ids() for number, turn in turns.items()}

        def measure() -> dict[int, str | None]:
            return {
                number: broken_limit(processes, settings, turns[number].ticket.spec.executor)
                for number, processes in processes_under(started).items()
                if (settings := turns[number].executor.sandbox)
            }

        for number, reason in (await anyio.to_thread.run_sync(measure)).items():
            if reason:
                turns[number].writer.cut(CutShort("over_sandbox_limit", reason))
        self._measured_at = time.monotonic()


async def _flush(turn: RunningTurn) -> None:
    with suppress(Stale, BideError):
        await turn.transcript.flush()
        await turn.writer.flush()
