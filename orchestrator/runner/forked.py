"""Makes a process that was forked by another look to asyncio like a child of this one."""

import asyncio
from collections.abc import Sequence
from io import FileIO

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
