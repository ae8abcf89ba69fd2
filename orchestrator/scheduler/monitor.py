"""Stores the output of running turns, and cuts those that are past a limit."""

from contextlib import suppress

import anyio

from orchestrator.lifecycle.draft import Stale
from orchestrator.runner.running import RunningTurn
from orchestrator.scheduler.claims import Claims
from schemas.errors import BideError

INTERVAL = 0.2


class Monitor:
    def __init__(self, claims: Claims) -> None:
        self.alarm = claims.turn_began
        self._claims = claims

    async def run_once(self) -> float | None:
        """Check each turn once. Ask to run again while there are turns, and otherwise wait for one to begin."""
        await anyio.sleep(INTERVAL)
        async with anyio.create_task_group() as tasks:
            for turn in self._claims.turns.values():
                tasks.start_soon(_flush, turn)
                # A check has a time limit of its own.
                is_limited = turn.ticket.run.stage == "work" and not turn.gate.is_lingering
                if is_limited and (limit := turn.allowance.overdue(turn.ticket)):
                    turn.writer.cut(limit)
        return 0 if self._claims.turns else None


async def _flush(turn: RunningTurn) -> None:
    with suppress(Stale, BideError):
        await turn.transcript.flush()
        await turn.writer.flush()
