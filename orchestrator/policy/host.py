"""Runs Python policies in one kept-alive child, so that one that hangs can be ended."""

import json
import os
import signal as signals
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import anyio
from anyio.abc import Process
from anyio.streams.buffered import BufferedByteReceiveStream

from evaluator.guards import guard
from orchestrator.policy.child import TIME_LIMIT
from schemas import sizes
from schemas.signals import Signal, Verdict

_TIME_TO_START = 30


class PythonHost:
    def __init__(self, project: Path, targets: Sequence[str]) -> None:
        self._command = [sys.executable, "-P", "-m", "orchestrator.policy.child", str(project), *targets]
        self._project, self._names = project, ", ".join(targets)
        self._lock = anyio.Lock()
        self._child: tuple[Process, BufferedByteReceiveStream] | None = None
        self._closed = False

    async def ask(self, signal: Signal) -> list[Verdict]:
        """Fails closed: whatever goes wrong is a `hard` verdict that says what."""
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
                await self._child[1].receive_until(b"\n", sizes.LINE)
        process, replies = self._child
        assert process.stdin is not None
        with anyio.fail_after(TIME_LIMIT):
            await process.stdin.send(signal.model_dump_json().encode() + b"\n")
            reply = await replies.receive_until(b"\n", sizes.LINE)
        return [Verdict.model_validate(verdict) for verdict in json.loads(reply)]

    async def _end(self) -> None:
        if self._child:
            (process, _), self._child = self._child, None
            if process.returncode is None:
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, signals.SIGKILL)
            with anyio.CancelScope(shield=True):
                await process.aclose()

    async def close(self) -> None:
        # Set before the lock is had, so that the signals queued behind a hanging policy do not each wait for it.
        self._closed = True
        with anyio.CancelScope(shield=True):
            async with self._lock:
                await self._end()
