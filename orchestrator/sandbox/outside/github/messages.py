"""A request from a sandbox, and the answer to it."""

import asyncio
import json
from dataclasses import dataclass, field
from typing import Self

import h11

from orchestrator.sandbox.outside.proxy import next_event
from schemas import sizes


@dataclass(frozen=True)
class Request:
    method: str
    target: str
    headers: dict[str, str]
    body: bytes

    @classmethod
    async def read(cls, connection: h11.Connection, start: h11.Request, reader: asyncio.StreamReader) -> Self:
        body = bytearray()
        while isinstance(event := await next_event(connection, reader), h11.Data):
            body += event.data
            if len(body) > sizes.STATE:
                raise h11.RemoteProtocolError("The request is too large.")
        headers = {name.decode(): value.decode("latin-1") for name, value in start.headers}
        return cls(start.method.decode(), start.target.decode("latin-1"), headers, bytes(body))


@dataclass
class Answer:
    """It ends when the connection is closed, so it can be passed on as it comes."""

    writer: asyncio.StreamWriter
    has_begun: bool = field(default=False, init=False)

    def begin(self, status: int, headers: dict[str, str]) -> None:
        lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        self.writer.write(f"HTTP/1.1 {status} \r\n{lines}Connection: close\r\n\r\n".encode("latin-1", "replace"))
        self.has_begun = True

    async def send(self, data: bytes) -> None:
        self.writer.write(data)
        await self.writer.drain()

    async def tell_gh(self, status: int, message: str) -> None:
        if not self.has_begun:
            self.begin(status, {"Content-Type": "application/json"})
            await self.send(json.dumps({"message": message}).encode())

    async def tell_git(self, status: int, message: str) -> None:
        self.begin(status, {"Content-Type": "text/plain; charset=utf-8"})
        await self.send(f"{message}\n".encode())
