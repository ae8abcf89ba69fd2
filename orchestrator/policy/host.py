"""Runs Python policies in one long-lived child process, so that a policy which hangs can be ended."""

import json
import sys
from collections.abc import Sequence
from pathlib import Path

import anyio
from anyio.abc import Process
from anyio.streams.buffered import BufferedByteReceiveStream

from evaluator.guards import guard
from orchestrator.policy.child import TIME_LIMIT
from orchestrator.processes.reaper import end_helper
from schemas import sizes
from schemas.signals import Signal, Verdict

_TIME_TO_START = 30


class PythonHost:
    def __init__(self, project: Path, targets: Sequence[str]) -> None:
        self._command = [sys.executable, "-P", "-m", "bide._policy", str(project), *targets]
        self._project, self._names = project, ", ".join(targets)
        self._lock = anyio.Lock()
        self._child: tuple[Process, BufferedByteReceiveStream] | None = None
        self._closed = False
        self.load_errors: list[str] = []
        """Why each policy that could not be loaded failed, as of the last time that the process started."""

    async def ask(self, signal: Signal) -> list[Verdict]:
        """Return the policies' opinions. If anything goes wrong, the result is a `hard` verdict that says what."""
        async with self._lock:
            if self._closed:
                return [guard("policy-error", f"The Python policy ({self._names}) is no longer in force.")]
            try:
                return await self._exchange(signal)
            except (
                TimeoutError,
                anyio.IncompleteRead,
                anyio.BrokenResourceError,
                anyio.DelimiterNotFound,
            ) as error:
                await self._end()
                cause = f"took over {TIME_LIMIT} seconds" if isinstance(error, TimeoutError) else "exited"
                return [guard("policy-error", f"The Python policy ({self._names}) {cause}.")]
            except BaseException:
                # Its reply is still to come, and must not be taken for the next signal's.
                await self._end()
                raise

    async def _exchange(self, signal: Signal) -> list[Verdict]:
        if self._child is None or self._child[0].returncode is not None:
            await self._end()
            started = await anyio.open_process(self._command, cwd=self._project, stderr=None, start_new_session=True)
            assert started.stdout is not None
            self._child = started, BufferedByteReceiveStream(started.stdout)
            with anyio.fail_after(_TIME_TO_START):
                self.load_errors = [verdict.reason for verdict in await _receive(self._child[1])]
        process, replies = self._child
        assert process.stdin is not None
        with anyio.fail_after(TIME_LIMIT):
            await process.stdin.send(signal.model_dump_json().encode() + b"\n")
            return await _receive(replies)

    async def _end(self) -> None:
        if self._child:
            (process, _), self._child = self._child, None
            await end_helper(process)

    async def close(self) -> None:
        # This comes before the lock, so that the signals queued behind a hanging policy do not each wait for it.
        self._closed = True
        with anyio.CancelScope(shield=True):
            async with self._lock:
                await self._end()


async def _receive(replies: BufferedByteReceiveStream) -> list[Verdict]:
    return [Verdict.model_validate(verdict) for verdict in json.loads(await replies.receive_until(b"\n", sizes.LINE))]
