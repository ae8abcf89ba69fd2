"""The HTTP proxy through which a confined process reaches the network. It never looks inside TLS."""

import asyncio
import base64
import resource
import socket
from collections.abc import Awaitable, Callable, Coroutine, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from urllib.parse import unquote, urlsplit

import anyio
import h11

from executors.sandbox import proxy_for
from orchestrator.sandbox.outside.network import Network, Refused
from schemas.text.hosts import Destination

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]
_MOST_CONNECTIONS = 256
"""For one process at a time, so that it cannot use up the scheduler's descriptors."""
_CHUNK = 65536
_NOT_PASSED_ON = (b"connection", b"keep-alive", b"proxy-connection", b"proxy-authorization", b"host", b"upgrade")
_all_connections: set[asyncio.Task[None]] = set()
"""Those of every sandbox of this process."""


def _most_in_all() -> int:
    """Each takes two descriptors, and half of the descriptors are kept for everything else."""
    return resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 4


class Proxy:
    """Serves the connections of one confined process."""

    def __init__(
        self, network: Network, listed: Sequence[Destination], variables: Mapping[str, str], command: str
    ) -> None:
        self._network, self._listed, self._variables, self._command = network, listed, variables, command
        self.serve_git: Callable[[h11.Connection, h11.Request, Streams], Awaitable[bool]] | None = None
        """It is offered each request first, and says whether it has answered."""
        self._listeners: list[socket.socket] = []
        self._connections: set[asyncio.Task[None]] = set()
        self._tasks: set[asyncio.Task[None]] = set()

    async def listen(self, listener: socket.socket, passed_to: Destination | None) -> None:
        """Connections to a port that is `passed_to` one of this machine's are joined to it, whatever they speak."""
        self.serve(listener, partial(self._pass_through, passed_to) if passed_to else self._serve_http)

    def serve(self, listener: socket.socket, serve: Callable[[Streams], Awaitable[None]]) -> None:
        listener.setblocking(False)
        self._listeners.append(listener)
        self._start(self._accept(listener, serve))

    async def close(self) -> None:
        while self._tasks:
            for task in self._tasks:
                task.cancel()
            await asyncio.wait(self._tasks)
        for listener in self._listeners:
            listener.close()

    def _start(self, work: Coroutine[None, None, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def _accept(self, listener: socket.socket, serve: Callable[[Streams], Awaitable[None]]) -> None:
        """While the scheduler is short of descriptors, a new connection waits in the kernel, where it takes none."""
        while True:
            await anyio.wait_readable(listener)
            if len(self._connections) < _MOST_CONNECTIONS and len(_all_connections) < _most_in_all():
                with suppress(OSError):
                    self._take(listener.accept()[0], serve)
                    continue
            await asyncio.sleep(0.05)

    def _take(self, connection: socket.socket, serve: Callable[[Streams], Awaitable[None]]) -> None:
        async def serve_and_close() -> None:
            with suppress(OSError, EOFError, asyncio.LimitOverrunError, Unreachable, h11.ProtocolError):
                reader, writer = await asyncio.open_connection(sock=connection)
                with closing(writer):
                    await serve((reader, writer))

        task = self._start(serve_and_close())
        for connections in (self._connections, _all_connections):
            connections.add(task)
            task.add_done_callback(connections.discard)

    async def _pass_through(self, destination: Destination, client: Streams) -> None:
        await _join(client, await connect(destination, [destination.host]))

    async def _serve_http(self, client: Streams) -> None:
        incoming = h11.Connection(h11.SERVER)
        request = await next_event(incoming, client[0])
        if not isinstance(request, h11.Request):
            return
        if self.serve_git and await self.serve_git(incoming, request, client):
            return
        is_a_tunnel, target = request.method == b"CONNECT", request.target.decode("latin-1")
        destination = Destination.of_url(f"https://{target}" if is_a_tunnel else target)
        if destination is None or not (is_a_tunnel or target.lower().startswith("http://")):
            return await _refuse(client[1], 400, "This is bide's proxy. Send it CONNECT, or a whole http:// address.")
        try:
            addresses = await self._network.admit(destination, self._listed, self._command)
            upstream = users_proxy(self._variables, "https" if is_a_tunnel else "http", destination)
            server = await (upstream.connect() if upstream else connect(destination, addresses))
        except (Refused, Unreachable) as error:
            return await _refuse(client[1], 403 if isinstance(error, Refused) else 502, str(error))
        headers = [(b"Host", str(destination).removesuffix("" if is_a_tunnel else ":80").encode())]
        headers += upstream.headers if upstream else []
        with closing(server[1]):
            if not is_a_tunnel:
                parts = urlsplit(target)
                path = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
                address = f"http://{headers[0][1].decode()}{path}" if upstream else path
                await _send_one_request(incoming, request, address, headers, client, server)
                return
            if upstream:
                # Its reply, a refusal too, reaches the client as it is.
                opening = h11.Request(method="CONNECT", target=str(destination), headers=headers)
                server[1].write(h11.Connection(h11.CLIENT).send(opening) or b"")
                reply = await server[0].readuntil(b"\r\n\r\n")
                client[1].write(reply)
                if reply.split()[1:2] != [b"200"]:
                    return
            else:
                client[1].write(b"HTTP/1.1 200 Connection established\r\n\r\n")
            server[1].write(incoming.trailing_data[0])
            await _join(client, server)


async def _send_one_request(
    incoming: h11.Connection,
    request: h11.Request,
    address: str,
    headers: list[tuple[bytes, bytes]],
    client: Streams,
    server: Streams,
) -> None:
    """Only one, because a second request on the same connection could name a host that nobody has judged."""
    kept = [(name, value) for name, value in request.headers.raw_items() if name.lower() not in _NOT_PASSED_ON]
    outgoing = h11.Connection(h11.CLIENT)

    async def send() -> None:
        event: object = h11.Request(
            method=request.method, target=address, headers=[*headers, *kept, (b"Connection", b"close")]
        )
        with suppress(OSError, h11.ProtocolError):
            while isinstance(event, h11.Request | h11.Data):
                server[1].write(outgoing.send(event) or b"")
                await server[1].drain()
                event = await next_event(incoming, client[0])
            server[1].write(outgoing.send(h11.EndOfMessage()) or b"")

    async with asyncio.TaskGroup() as tasks:
        sending = tasks.create_task(send())
        await _copy(server[0], client[1])
        sending.cancel()


async def next_event(connection: h11.Connection, reader: asyncio.StreamReader) -> object:
    while (event := connection.next_event()) is h11.NEED_DATA:
        connection.receive_data(await reader.read(_CHUNK))
    return event


async def _refuse(writer: asyncio.StreamWriter, status: int, reason: str) -> None:
    """The reason is in the status line too, since that is all that most programs show of a refused CONNECT."""
    body, phrase = f"{reason}\n".encode(), " ".join(reason.split()).encode("ascii", "replace")[:500]
    writer.write(b"HTTP/1.1 %d %s\r\nContent-Length: %d\r\n" % (status, phrase, len(body)))
    writer.write(b"Content-Type: text/plain; charset=utf-8\r\nConnection: close\r\n\r\n" + body)
    await writer.drain()


async def _join(client: Streams, server: Streams) -> None:
    with closing(server[1]):
        await asyncio.gather(_copy(client[0], server[1]), _copy(server[0], client[1]))


async def _copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    try:
        while data := await reader.read(_CHUNK):
            writer.write(data)
            await writer.drain()
        if writer.can_write_eof():
            writer.write_eof()
            return
    except OSError:
        pass
    writer.close()


_SECONDS_TO_CONNECT = 20


class Unreachable(Exception):
    """The connection was allowed, but could not be made."""


@dataclass(frozen=True)
class UsersProxy:
    url: str

    @property
    def headers(self) -> list[tuple[bytes, bytes]]:
        parts = urlsplit(self.url)
        if parts.username is None:
            return []
        login = f"{unquote(parts.username)}:{unquote(parts.password or '')}"
        return [(b"Proxy-Authorization", b"Basic " + base64.b64encode(login.encode()))]

    async def connect(self) -> Streams:
        scheme, place = self.url.partition("://")[0].lower(), Destination.of_url(self.url)
        if scheme not in ("http", "https") or place is None:
            raise Unreachable(
                "bide can only use a proxy whose address starts with http or https. Set HTTPS_PROXY to one."
            )
        try:
            async with asyncio.timeout(_SECONDS_TO_CONNECT):
                return await asyncio.open_connection(place.host, place.port, ssl=scheme == "https")
        except OSError as error:
            raise Unreachable(f"Your proxy at {place} cannot be reached: {error or 'it timed out'}.") from None


def users_proxy(variables: Mapping[str, str], scheme: str, destination: Destination) -> UsersProxy | None:
    url = proxy_for(variables, scheme, destination)
    return UsersProxy(url) if url else None


async def connect(destination: Destination, addresses: Sequence[str]) -> Streams:
    cause = "its name is not known"
    for address in addresses:
        try:
            async with asyncio.timeout(_SECONDS_TO_CONNECT):
                return await asyncio.open_connection(address, destination.port)
        except OSError as error:
            cause = str(error) or "it timed out"
    raise Unreachable(f"{destination} cannot be reached: {cause}.")
