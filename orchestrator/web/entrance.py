"""What every request passes before a route sees it: its Host, its token, its origin and its size."""

import ipaddress
from collections.abc import Collection
from contextlib import suppress
from urllib.parse import urlsplit

from fastapi import Request
from starlette.datastructures import MutableHeaders
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from orchestrator.api.backend import Backend
from orchestrator.web.errors import is_for_a_program, respond
from orchestrator.web.render import CONTENT_POLICY
from orchestrator.web.sessions import cookie_name
from schemas import sizes
from schemas.errors import BideError

_LARGEST, _LARGEST_LOGIN = sizes.LINE, 4096
_HEADERS = {
    "Content-Security-Policy": CONTENT_POLICY,
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class Entrance:
    def __init__(self, app: ASGIApp, backend: Backend, names: Collection[str]) -> None:
        self._app, self._backend, self._names = app, backend, {"localhost", *names}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        request = Request(scope, receive)
        try:
            self._check_site(request)
            await self._identify(request)
            unread = [{"type": "http.request", "body": await self._body(request)}]
        except BideError as error:
            return await (await respond(request, error))(scope, receive, send_with_headers)
        except ClientDisconnect:
            return

        async def receive_again() -> Message:
            return unread.pop() if unread else await receive()

        await self._app(scope, receive_again, send_with_headers)

    def _check_site(self, request: Request) -> None:
        site = (self._backend.project.config.current().settings.web_url or "").rstrip("/").lower()
        host = request.headers.get("host", "").lower()
        if not _is_ours(host, {*self._names, urlsplit(site).hostname or "localhost"}):
            raise BideError("forbidden", f"This server is not {host:.200}. If it should be, set web_url in bide.toml.")
        if request.method == "POST" and request.headers.get("origin") not in (
            None,
            site,
            f"http://{host}",
            f"https://{host}",
        ):
            raise BideError("forbidden", "That request came from another site. Open the page here, and try again.")

    async def _identify(self, request: Request) -> None:
        if request.scope["path"] == "/login":
            return
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            # Never the cookie for the API, which has no CSRF field to check.
            token = "" if is_for_a_program(request) else request.cookies.get(cookie_name(self._backend), "")
        if not (bearer := await self._backend.project.store.tokens.bearer(token.strip())):
            raise BideError("unauthorized", "Send `Authorization: Bearer TOKEN`. Make one with: bide token add NAME")
        request.state.bearer, request.state.token = bearer, token.strip()

    async def _body(self, request: Request) -> bytes:
        most = _LARGEST_LOGIN if request.scope["path"] == "/login" else _LARGEST
        too_large = BideError("too_large", f"The request is over the limit of {most:,} bytes. Send less.")
        if int(request.headers.get("content-length", 0)) > most:
            raise too_large
        body = bytearray()
        async for chunk in request.stream():
            body += chunk
            if len(body) > most:
                raise too_large
        if request.method != "POST" or not is_for_a_program(request):
            return bytes(body)
        # The API takes nothing but JSON, so `curl -d` need not say so.
        MutableHeaders(scope=request.scope)["content-type"] = "application/json"
        sizes.check_size(sizes.parse_json(content := bytes(body or b"{}"), "The request"), "The request", most)
        return content


def _is_ours(host: str, names: Collection[str]) -> bool:
    """Another site's name can be made to lead here. A bare address is no other site's."""
    with suppress(ValueError):
        name = urlsplit(f"//{host}").hostname or ""
        return name in names or bool(ipaddress.ip_address(name))
    return False
