"""Passes a sandboxed agent's requests on to its model with the real key, and counts what each reply has used.

It listens on a loopback port that the sandbox can reach, and serves only calls of a model. So a command inside can
spend no more than the ticket's limits allow, and can do nothing else with the account.
"""

import asyncio
import json
import re
import ssl
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from functools import cache
from urllib.parse import urlsplit

import anyio
import h11
import httpx2
import truststore
from genai_prices import Usage

from executors.acp.inside.plan import PLACEHOLDER, Route
from executors.acp.inside.replies import Reply, format_at
from executors.protocol import LaunchError
from executors.sandbox import proxy_for
from schemas.text.hosts import Destination

_ALSO_SERVED = {"POST": re.compile(r".*(/count_tokens|:countTokens)"), "GET": re.compile(r".*/models(/[^/]+)?")}
_PLAIN_PATH = re.compile(r"(/[\w:@+-][\w:@.+-]*)+")
_CARRY_A_KEY = ("authorization", "x-api-key", "x-goog-api-key", "api-key")
_OF_ONE_CONNECTION = ("host", "connection", "keep-alive", "content-length", "transfer-encoding", "upgrade", "expect")
_CERTIFICATES = ("SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "CODEX_CA_CERTIFICATE", "REQUESTS_CA_BUNDLE")
_LARGEST_REQUEST, _MOST_AT_ONCE = 100_000_000, 16
_SECONDS_TO_FINISH = 2
"""A reply is read for this long after the agent has stopped listening, since its usage comes at its end."""
_LONGEST_WAIT = timedelta(seconds=60)
"""A turn waits this long for a provider. If it is told to wait longer, the turn ends and its executor is held."""


class _Refused(Exception):
    def __init__(self, status: int, reason: str) -> None:
        super().__init__(reason)
        self.status = status


class Gateway:
    def __init__(self, env: Mapping[str, str]) -> None:
        self.url = ""
        self.routes: Mapping[str, Route] = {}
        self.is_over_a_limit: Callable[[], bool] = lambda: False
        self.on_usage: Callable[[str, Usage], None] = lambda model, usage: None
        self.on_a_long_wait: Callable[[str, datetime], None] = lambda error, until: None
        self.was_cut_off: bool | None = None
        """Whether the model's last reply ran into the limit on output. It is None until one has come through here."""
        self.retry_at: datetime | None = None
        self._env, self._clients, self._stack = env, dict[str, httpx2.AsyncClient](), AsyncExitStack()
        self._tasks: set[asyncio.Task[None]] = set()
        self._few = asyncio.Semaphore(_MOST_AT_ONCE)

    @asynccontextmanager
    async def listening(self) -> AsyncIterator[None]:
        def connected(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            self._tasks.add(task := asyncio.create_task(self._serve(reader, writer)))
            task.add_done_callback(self._tasks.discard)

        server = await asyncio.start_server(connected, "127.0.0.1", 0)
        self.url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        try:
            yield
        finally:
            server.close()
            with anyio.CancelScope(shield=True):
                if self._tasks:
                    await asyncio.wait(self._tasks, timeout=_SECONDS_TO_FINISH)
                for task in self._tasks:
                    task.cancel()
                await asyncio.gather(*self._tasks, return_exceptions=True)
                await self._stack.aclose()

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """Serve one request, and close the connection."""
        connection = h11.Connection(h11.SERVER)

        def send(event: h11.Event) -> None:
            if not writer.is_closing():
                writer.write(connection.send(event) or b"")

        with closing(writer), suppress(OSError, h11.ProtocolError):
            async with self._few:
                try:
                    request, body = await _read_request(connection, reader)
                    with anyio.CancelScope() as scope:
                        hanging_up = asyncio.create_task(_end_after_a_hang_up(reader, scope))
                        try:
                            await self._pass_on(request, body, send, hanging_up)
                        finally:
                            hanging_up.cancel()
                except _Refused as refusal:
                    error = json.dumps({"type": "error", "error": {"type": "bide_gateway", "message": str(refusal)}})
                    headers = [("content-type", "application/json"), ("connection", "close")]
                    send(h11.Response(status_code=refusal.status, headers=headers))
                    send(h11.Data(error.encode()))
                    send(h11.EndOfMessage())
            await writer.drain()

    async def _pass_on(
        self, request: h11.Request, body: bytes, send: Callable[[h11.Event], None], hanging_up: asyncio.Task[None]
    ) -> None:
        method, target = request.method.decode(), urlsplit(request.target.decode("latin-1"))
        name, _, rest = target.path.removeprefix("/").partition("/")
        path, route = f"/{rest}", self.routes.get(name)
        format = format_at(path) if method == "POST" else None
        is_served = format or (method in _ALSO_SERVED and _ALSO_SERVED[method].fullmatch(path))
        if route is None or not is_served or not _PLAIN_PATH.fullmatch(path):
            raise _Refused(404, "bide's gateway passes on only calls of a model.")
        # The scheduler ends a turn that is over a limit, so such a request is simply never made.
        while self.is_over_a_limit() or (self.retry_at and self.retry_at > datetime.now(UTC)):
            await anyio.sleep(0.05)
            if hanging_up.done():
                return
        url = route.url.rstrip("/") + path + (f"?{target.query}" if target.query else "")
        response, key = await self._request(route, method, url, request, body)
        reply = (
            Reply(format, "event-stream" in response.headers.get("content-type", "event-stream")) if format else None
        )
        try:
            dropped = (*_OF_ONE_CONNECTION, "content-encoding", "set-cookie")
            headers = [(key, value) for key, value in response.headers.raw if key.decode().lower() not in dropped]
            send(h11.Response(status_code=response.status_code, headers=[*headers, (b"connection", b"close")]))
            if response.is_success:
                async for data in response.aiter_bytes():
                    if reply:
                        reply.feed(data)
                        # Agents also call their model for titles and the like, and then offer it no tools.
                        self.was_cut_off = reply.is_cut_off if b'"tools"' in body else self.was_cut_off
                    send(h11.Data(data))
            else:
                # An error may quote the key that it refuses.
                error = await response.aread()
                error = error.replace(key.encode(), PLACEHOLDER.encode()) if key else error
                self._note_when_to_retry(response, error)
                send(h11.Data(error))
            send(h11.EndOfMessage())
        except httpx2.HTTPError:
            pass  # The agent sees its connection break, as it would have.
        finally:
            if reply and response.is_success and (used := reply.usage()):
                self.on_usage(*used)
            with anyio.CancelScope(shield=True):
                await response.aclose()

    async def _request(
        self, route: Route, method: str, url: str, request: h11.Request, body: bytes
    ) -> tuple[httpx2.Response, str]:
        """Return the provider's response, and the key that it was sent. A key that is refused is renewed once."""
        given = {name.decode(): value.decode("latin-1") for name, value in request.headers}
        own = {name.lower(): value for name, value in route.headers.items()}
        kept = {name: value for name, value in given.items() if name not in (*_OF_ONE_CONNECTION, "accept-encoding")}
        try:
            client, refused = await self._client_for(url), None
            while True:
                key = await route.key() if route.key else ""
                headers = {
                    name: value.replace(PLACEHOLDER, key) if name in _CARRY_A_KEY else value
                    for name, value in (kept | own).items()
                    if key or PLACEHOLDER not in value
                }
                response = await client.send(
                    client.build_request(method, url, headers=headers, content=body), stream=True
                )
                if response.status_code != 401 or route.renew is None or refused is not None:
                    return response, key
                await response.aclose()
                await route.renew(refused := key)
        except LaunchError as error:
            raise _Refused(401, str(error)) from None
        except (httpx2.HTTPError, httpx2.InvalidURL, OSError, ValueError, ImportError) as error:
            cause = type(error).__name__ if isinstance(error, httpx2.LocalProtocolError) else error
            raise _Refused(502, f"bide's gateway has no connection to {urlsplit(url).hostname}: {cause}") from None

    async def _client_for(self, url: str) -> httpx2.AsyncClient:
        parts = urlsplit(url)
        if parts.netloc not in self._clients:
            destination = Destination.of_url(url)
            files = tuple(filter(None, map(self._env.get, _CERTIFICATES)))
            client = httpx2.AsyncClient(
                proxy=proxy_for(self._env, parts.scheme, destination) if destination else None,
                verify=_trusting(files),
                timeout=httpx2.Timeout(None, connect=20),
                trust_env=False,
            )
            self._clients[parts.netloc] = await self._stack.enter_async_context(client)
        return self._clients[parts.netloc]

    def _note_when_to_retry(self, response: httpx2.Response, error: bytes) -> None:
        written, now = response.headers.get("retry-after", ""), datetime.now(UTC)
        with suppress(ValueError, TypeError, OverflowError):
            is_a_delay = written.replace(".", "", 1).isdigit()
            self.retry_at = (
                now + timedelta(seconds=float(written))
                if is_a_delay
                else parsedate_to_datetime(written).astimezone(UTC)
            )
            if self.retry_at - now > _LONGEST_WAIT:
                self.on_a_long_wait(f"{response.status_code} {error.decode(errors='replace')}", self.retry_at)


@cache
def _trusting(files: tuple[str, ...]) -> ssl.SSLContext:
    """Trust what the system does, and the certificates that the user's variables name for the agents."""
    context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    for file in files:
        with suppress(OSError):
            context.load_verify_locations(file)
    return context


async def _read_request(connection: h11.Connection, reader: asyncio.StreamReader) -> tuple[h11.Request, bytes]:
    request, body = None, bytearray()
    while not isinstance(event := connection.next_event(), h11.EndOfMessage):
        if event is h11.NEED_DATA:
            connection.receive_data(await reader.read(1 << 16))
        elif isinstance(event, h11.Request):
            request = event
        elif isinstance(event, h11.Data):
            body += event.data
        else:
            raise ConnectionResetError
        if len(body) > _LARGEST_REQUEST:
            raise _Refused(413, "The request is over 100 MB (request_too_large).")
    assert request is not None
    return request, bytes(body)


async def _end_after_a_hang_up(reader: asyncio.StreamReader, scope: anyio.CancelScope) -> None:
    with suppress(OSError):
        await reader.read(1)
    scope.deadline = anyio.current_time() + _SECONDS_TO_FINISH
