"""Passes a browser's connections on to the dev server, byte for byte, so that WebSockets work too."""

import asyncio
import re
import secrets
import socket
import time
from contextlib import suppress
from urllib.parse import urlsplit

import anyio

_SECONDS_FOR_A_REQUEST = 30


class Proxy:
    def __init__(self, url: str) -> None:
        self._host = urlsplit(url).netloc.encode()
        self.used_at = time.monotonic()
        """When the browser last asked for something. A WebSocket does not count, since an open tab keeps one busy."""
        self.notice = "The preview is starting. This page reloads by itself."
        """What a browser is told while there is no server to reach."""
        self._server: tuple[socket.socket, int] | None = None
        self._one_at_a_time = asyncio.Lock()

    def lead_to(self, door: socket.socket, port: int) -> None:
        self._server, self.used_at = (door, port), time.monotonic()
        self.notice = "The dev server does not answer. This page reloads by itself."

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            with suppress(OSError, EOFError, asyncio.LimitOverrunError):
                await self._serve(reader, writer)
        finally:
            writer.close()

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        head = await asyncio.wait_for(reader.readuntil(b"\r\n\r\n"), _SECONDS_FOR_A_REQUEST)
        host = re.search(rb"\r\nhost:[ \t]*(\S+)", head.lower())
        if not (host and secrets.compare_digest(host[1], self._host)):
            return writer.write(_page("404 Not Found", "There is no preview at this address.", ""))
        self.used_at = time.monotonic()
        connection = await self._connect()
        if connection is None:
            return writer.write(_page("503 Service Unavailable", self.notice, "Refresh: 1\r\n"))
        from_server, to_server = await asyncio.open_connection(sock=connection)
        to_server.write(head)
        try:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(self._copy, reader, to_server, b"\r\nupgrade:" not in head.lower())
                await self._copy(from_server, writer, False)
                tasks.cancel_scope.cancel()
        finally:
            to_server.close()

    async def _connect(self) -> socket.socket | None:
        if self._server is None:
            return None
        door, port = self._server
        async with self._one_at_a_time:
            door.send(port.to_bytes(2, "big"))
            await anyio.wait_readable(door)
            _, descriptors, _, _ = socket.recv_fds(door, 1, 1)
        return socket.socket(fileno=descriptors[0]) if descriptors else None

    async def _copy(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, is_use: bool) -> None:
        with suppress(OSError):
            while data := await reader.read(1 << 16):
                self.used_at = time.monotonic() if is_use else self.used_at
                writer.write(data)
                await writer.drain()
            writer.write_eof()


def _page(status: str, text: str, headers: str) -> bytes:
    headers += "Content-Type: text/plain; charset=utf-8\r\nX-Content-Type-Options: nosniff\r\nConnection: close\r\n"
    return f"HTTP/1.1 {status}\r\n{headers}Cache-Control: no-store\r\n\r\n{text}\n".encode()
