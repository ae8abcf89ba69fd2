"""The process of one preview. Its arguments are the project's folder, the ticket, and the socket to listen on."""

import asyncio
import os
import re
import shlex
import signal
import socket
import sys
import tempfile
import time
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

import anyio

from executors.interpreter import BARE_PYTHON
from executors.protocol import LaunchError, Process
from executors.sandbox import Needs, SandboxSettings
from orchestrator.lifecycle.masking import for_people
from orchestrator.lifecycle.state import TicketState
from orchestrator.machine import ports_of, processes_under
from orchestrator.previews.proxy import Proxy
from orchestrator.previews.records import Record
from orchestrator.processes.reaper import Reaper
from orchestrator.project import Project
from orchestrator.sandbox.confinement import SandboxError
from orchestrator.sandbox.limits import broken_limit
from orchestrator.turn.gate import judge_unasked
from orchestrator.turn.place.output import OutputBuffer
from orchestrator.turn.place.preparing import prepare_once
from orchestrator.turn.place.slot import Slot
from orchestrator.turn.place.workplace import Workplace, fail
from orchestrator.workspace.location import Location
from orchestrator.workspace.worktree import Worktree
from schemas.errors import BideError
from schemas.text.durations import roughly
from schemas.work import Preview

_DOOR = Path(__file__).with_name("door.py")
_LONGEST_START = timedelta(minutes=5)
_SECONDS_BETWEEN_LOOKS = 0.5
_SECONDS_TO_NAME_A_PORT = 2


class _Host:
    def __init__(self, project: Project, ticket: TicketState, record: Record, preview: Preview) -> None:
        self._project, self._ticket, self._record, self._preview = project, ticket, record, preview
        self.proxy = Proxy(preview.url)
        config, changes, setup = project.config.current(), ticket.changes(), ticket.run.setup
        assert changes is not None and setup is not None
        executor = config.executor_in(ticket.spec.executor, ticket.spec.repo)
        # What was written in a sandbox runs only in one, whatever bide.toml says by now.
        sandbox = executor.sandbox or (SandboxSettings() if setup.sandboxed else None)
        location = Location.of(project.folders, ticket).for_a_preview()
        worktree = Worktree.for_a_trial(location, changes.snapshot, sandbox is not None, ticket.base())
        self._place = Workplace(
            location=location,
            executor=executor.model_copy(update={"sandbox": sandbox}),
            executor_name=ticket.spec.executor,
            ticket=ticket.id,
            output=OutputBuffer(),
            reaper=lambda: Reaper(project.store.data, 0, os.getpid()),
            worktree=lambda: worktree,
            ask_about_connection=partial(judge_unasked, project, [ticket]),
            stop=fail,
            slot=Slot("ordinary"),
        )

    async def run(self) -> None:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._serve)
            tasks.start_soon(_stop_on_a_signal, tasks.cancel_scope)
            while await self._is_wanted():
                await anyio.sleep(_SECONDS_BETWEEN_LOOKS)
            tasks.cancel_scope.cancel()
        self._write_the_log()

    async def _is_wanted(self) -> bool:
        self._write_the_log()
        preview, sandbox = self._record.read(), self._place.executor.sandbox
        if preview is None or preview.status == "failed":
            # A browser that is waiting for it gets one more reload, to show why.
            await anyio.sleep(2 if preview else 0)
            return False
        if sandbox:
            processes = processes_under({0: self._place.process_ids()})[0]
            if reason := broken_limit(processes, sandbox, self._ticket.spec.executor):
                self._fail(reason)
                return False
        idle = self._project.config.current().settings.keep_previews.total_seconds()
        if preview.status == "running" and time.monotonic() - self.proxy.used_at > idle:
            return False
        ticket = await self._project.store.reads.ticket(self._ticket.id)
        return any(wait.attention.id == preview.attention for wait in ticket.pending.waits)

    def _write_the_log(self) -> None:
        for _, text in self._place.output.take().lines:
            print(for_people(text, self._ticket.secrets), flush=True)

    def _fail(self, reason: str) -> None:
        self.proxy.notice = reason = for_people(reason, self._ticket.secrets)
        self._record.update(status="failed", error=reason)

    async def _serve(self) -> None:
        try:
            async with self._place.thrown_away_afterwards(is_users_own=False):
                await prepare_once(self._place)
                with tempfile.TemporaryDirectory(prefix="bide-", dir="/tmp") as folder:
                    await self._run_the_server(Path(folder, "door"))
        except (BideError, LaunchError, SandboxError, OSError) as error:
            self._fail(str(error).replace("then resume the ticket", "then preview it again"))

    async def _run_the_server(self, path: Path) -> None:
        place = self._place
        assert place.executor.preview is not None
        with socket.create_server(("127.0.0.1", 0)) as spare:
            offered = spare.getsockname()[1]
        command = [word.replace("$PORT", str(offered)) for word in place.executor.preview]
        place.output.progress(f"Starting {shlex.join(command)}")
        with socket.create_server(str(path), family=socket.AF_UNIX) as listener:
            process = await place.start_process(
                [str(BARE_PYTHON), "-I", "-S", str(_DOOR), str(path), *place.locate(command)],
                {"PORT": str(offered), "BROWSER": "none"},
                needs=Needs(programs=(BARE_PYTHON,), read=(_DOOR,), sockets=(path,), shown_as=shlex.join(command)),
            )
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(self._lead_to_its_port, process, offered, listener)
                status = await process.wait()
                tasks.cancel_scope.cancel()
        self._fail(f"`{shlex.join(command)}` exited with status {status}.\n{process.tail()}".strip())

    async def _lead_to_its_port(self, process: Process, offered: int, listener: socket.socket) -> None:
        await anyio.wait_readable(listener)
        with listener.accept()[0] as door:
            with anyio.move_on_after(_LONGEST_START.total_seconds()) as starting:
                self.proxy.lead_to(door, await self._find_its_port(process, offered))
            if starting.cancelled_caught:
                self._fail(f"Nothing listened on a port within {roughly(_LONGEST_START)}.\n{process.tail()}".strip())
            else:
                self._record.update(status="running", workspace=str(self._place.workspace))
            await anyio.sleep_forever()

    async def _find_its_port(self, process: Process, offered: int) -> int:
        """Many servers ignore $PORT. Only a port that one of its own processes listens on is ever chosen."""
        found_at = None
        while True:
            ports = ports_of(processes_under({0: self._place.process_ids()})[0])
            printed = map(int, re.findall(r":(?:\x1b\[\d+m)*(\d{2,5})", process.tail()))
            if port := next((port for port in (offered, *printed) if port in ports), None):
                return port
            found_at = (found_at or time.monotonic()) if ports else None
            if found_at and time.monotonic() - found_at > _SECONDS_TO_NAME_A_PORT:
                return min(ports)
            await anyio.sleep(0.1)


async def _stop_on_a_signal(scope: anyio.CancelScope) -> None:
    with anyio.open_signal_receiver(signal.SIGTERM, signal.SIGHUP) as received:
        await anext(received)
    scope.cancel()


async def main(folder: str, number: str, descriptor: str) -> None:
    project = Project.at(Path(folder), {}, lambda: datetime.now(UTC))
    try:
        await project.open()
        record, ticket = Record(project.folders, int(number)), await project.store.reads.ticket(int(number))
        if (preview := record.read()) and ticket.changes():
            host = _Host(project, ticket, record, preview)
            server = await asyncio.start_server(host.proxy.serve, sock=socket.socket(fileno=int(descriptor)))
            await host.run()
            server.close()
    finally:
        await project.close()


if __name__ == "__main__":
    anyio.run(main, sys.argv[1], sys.argv[2], sys.argv[3])
