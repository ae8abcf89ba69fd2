"""Starts a flow's process by forking it from a warm one, which `executors/forking.py` describes."""

import asyncio
import json
import os
import socket
import subprocess
import sys
import sysconfig
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from io import FileIO
from pathlib import Path

import anyio
from anyio.abc import Process

from executors.forking import LONGEST_REQUEST
from executors.interpreter import FLOW_COMMAND, PLACEHOLDER
from orchestrator.files import stamp_of
from orchestrator.processes.reaper import end_helper

_SET_IN_EACH_CHILD = ("PWD", "PATH", "VIRTUAL_ENV", "BIDE_TICKET")
"""Any other variable could change how Python starts, so each set of them has its own warm process."""
_MOST_WARM_PROCESSES, _ROOM_FOR_A_MARK = 8, 64
_PACKAGES = Path(sysconfig.get_path("purelib"))


class WarmProcesses:
    """Each is started on first use, and lasts as long as the scheduler."""

    def __init__(self) -> None:
        self._warm: dict[object, tuple[Process, socket.socket]] = {}
        self._retired: list[Process] = []
        self._one_at_a_time = anyio.Lock(fast_acquire=True)

    async def fork(
        self, protocol: asyncio.SubprocessProtocol, command: Sequence[str], folder: Path, env: dict[str, str], mark: str
    ) -> bool:
        """Start the flow and connect it to the protocol. Return False if it has to be started afresh instead.

        `mark` names the variable by which the reaper knows it.
        """
        search_path = env["PYTHONPATH"].split(os.pathsep) if env.get("PYTHONPATH") else []
        # On macOS, the system's libraries can crash a process that was forked and has not called exec.
        if sys.platform != "linux" or not all(map(os.path.isabs, search_path)):
            return False
        own = {name: env[name] for name in (*_SET_IN_EACH_CHILD, mark) if name in env}
        fields = {"arguments": command[len(FLOW_COMMAND) :], "folder": str(folder), "variables": own, "mark": mark}
        request = json.dumps(fields | {"descriptors": [0, 1, 2]}).encode()
        requests = await self._socket_of({name: value for name, value in env.items() if name not in own})
        if len(request) > LONGEST_REQUEST:
            return False
        with ExitStack() as if_it_fails:
            pipes = [(FileIO(read, "r"), FileIO(write, "w")) for read, write in (os.pipe() for _ in range(4))]
            # This process writes the first, and reads the others.
            ours, theirs = zip(pipes[0][::-1], *pipes[1:], strict=True)
            for end in (*ours, *theirs):
                if_it_fails.enter_context(end)
            try:
                socket.send_fds(requests, [request], [end.fileno() for end in theirs])
            except OSError:
                return False
            for end in theirs:
                end.close()
            if_it_fails.pop_all()
        return await ForkedTransport(protocol).connect(ours)

    async def _socket_of(self, env: Mapping[str, str]) -> socket.socket:
        # A package that is installed later may add to the import path, which is read only when Python starts.
        key = stamp_of(_PACKAGES), frozenset(env.items())
        async with self._one_at_a_time:
            if key in self._warm and self._warm[key][0].returncode is not None:
                self._retire(key)
            if key not in self._warm:
                if len(self._warm) == _MOST_WARM_PROCESSES:
                    self._retire(next(iter(self._warm)))
                self._warm[key] = await _start(env)
            return self._warm[key][1]

    def _retire(self, key: object) -> None:
        process, requests = self._warm.pop(key)
        requests.close()
        self._retired = [it for it in (*self._retired, process) if it.returncode is None]

    async def aclose(self) -> None:
        for key in list(self._warm):
            self._retire(key)
        for process in self._retired:
            with anyio.move_on_after(1, shield=True):
                await process.wait()
            await end_helper(process)


async def _start(env: Mapping[str, str]) -> tuple[Process, socket.socket]:
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    ours.setblocking(False)
    with theirs:
        process = await anyio.open_process(
            FLOW_COMMAND,
            stdin=theirs.fileno(),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd="/",
            env={**env, PLACEHOLDER: "-" * _ROOM_FOR_A_MARK},
            start_new_session=True,
        )
    return process, ours


_UNKNOWN_STATUS = 255
_REPORT = 3


class _Pipe(asyncio.Protocol):
    def __init__(self, number: int, process: "ForkedTransport") -> None:
        self._number, self._process = number, process

    def data_received(self, data: bytes) -> None:
        self._process.received(self._number, data)

    def connection_lost(self, exc: Exception | None) -> None:
        self._process.lost(self._number, exc)


class ForkedTransport(asyncio.SubprocessTransport):
    def __init__(self, protocol: asyncio.SubprocessProtocol) -> None:
        super().__init__()
        self._protocol = protocol
        self._pipes: list[asyncio.BaseTransport] = []
        self._report: dict[str, int] = {}
        """The process's `id`, and later its exit `status`."""
        self._status: int | None = None
        self._has_news = asyncio.Event()
        self._held_back: list[tuple[int, bytes | None]] | None = []
        """What has come through the pipes before the protocol could be told of it. None stands for a pipe's end."""

    async def connect(self, files: Sequence[FileIO]) -> bool:
        """Take over the pipes of its three streams and of its report, and say whether the process has started."""
        loop = asyncio.get_running_loop()
        for number, file in enumerate(files):
            connect = loop.connect_read_pipe if number else loop.connect_write_pipe
            pipe, _ = await connect(lambda number=number: _Pipe(number, self), file)  # type: ignore[misc]
            self._pipes.append(pipe)
        await self._has_news.wait()
        if "id" not in self._report:
            self.close()
            return False
        held_back, self._held_back = self._held_back or [], None
        self._protocol.connection_made(self)
        for number, data in held_back:
            if data is None:
                self.lost(number, None)
            else:
                self.received(number, data)
        return True

    def received(self, number: int, data: bytes) -> None:
        if number == _REPORT:
            self._report |= {name: int(it) for name, it in map(str.split, data.decode().splitlines())}
            self._has_news.set()
        elif self._held_back is not None:
            self._held_back.append((number, data))
        else:
            self._protocol.pipe_data_received(number, data)

    def lost(self, number: int, error: Exception | None) -> None:
        if number == _REPORT:
            self._has_news.set()
        if self._held_back is not None:
            self._held_back.append((number, None))
        elif number == _REPORT:
            # There is no status if the warm process has died. The child then counts as gone, and so it is ended.
            self._status = self._report.get("status", _UNKNOWN_STATUS)
            self._protocol.process_exited()
        else:
            self._protocol.pipe_connection_lost(number, error)

    def get_pid(self) -> int:
        return self._report["id"]

    def get_returncode(self) -> int | None:
        return self._status

    def get_pipe_transport(self, fd: int) -> asyncio.BaseTransport:
        return self._pipes[fd]

    def close(self) -> None:
        for pipe in self._pipes:
            pipe.close()
