"""Checks every request before a route sees it: its Host, its token, its origin and its size."""

import ipaddress
from collections.abc import Collection
from contextlib import suppress
from urllib.parse import urlsplit

from fastapi import Request
from starlette.datastructures import MutableHeaders
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from orchestrator.service.service import Service
from orchestrator.ui.web.bodies import Multipart, is_multipart, read_multipart, read_plain
from orchestrator.ui.web.errors import is_for_a_program, respond
from orchestrator.ui.web.render import CONTENT_POLICY
from orchestrator.ui.web.sessions import cookie_name
from schemas import sizes
from schemas.errors import BideError

_CHANGES = ("POST", "PATCH")
_LARGEST, _LARGEST_LOGIN = sizes.LINE, 4096
_HEADERS = {
    "Content-Security-Policy": CONTENT_POLICY,
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class AuthMiddleware:
    def __init__(self, app: ASGIApp, service: Service, names: Collection[str]) -> None:
        self._app, self._service, self._names = app, service, {"localhost", *names}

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
        site = (self._service.settings.web_url or "").rstrip("/").lower()
        host = request.headers.get("host", "").lower()
        if not _is_ours(host, {*self._names, urlsplit(site).hostname or "localhost"}):
            raise BideError("forbidden", f"This server is not {host:.200}. If it should be, set web_url in bide.toml.")
        own_origins = (None, site, f"http://{host}", f"https://{host}")
        if request.method in _CHANGES and request.headers.get("origin") not in own_origins:
            raise BideError("forbidden", "That request came from another site. Open the page here, and try again.")

    async def _identify(self, request: Request) -> None:
        if request.scope["path"] == "/login":
            return
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            # The API never takes the cookie, because its requests have no CSRF field to check.
            token = "" if is_for_a_program(request) else request.cookies.get(cookie_name(self._service), "")
        holder = await self._service.tokens.holder_of(token.strip())
        if holder is None:
            raise BideError("unauthorized", "Send `Authorization: Bearer TOKEN`. Make one with: bide token add NAME")
        request.state.holder, request.state.token = holder, token.strip()

    async def _body(self, request: Request) -> bytes:
        is_login, request.state.multipart = request.scope["path"] == "/login", Multipart()
        most = _LARGEST_LOGIN if is_login else _LARGEST
        if is_multipart(request) and not is_login:
            request.state.multipart = await read_multipart(request)
            body = request.state.multipart.fields.get("json", [""])[0].encode()
        else:
            body = await read_plain(request, most)
        if request.method not in _CHANGES or not is_for_a_program(request):
            return bytes(body)
        # The API takes nothing but JSON, so `curl -d` need not say so.
        MutableHeaders(scope=request.scope)["content-type"] = "application/json"
        sizes.check_size(sizes.parse_json(content := bytes(body or b"{}"), "The request"), "The request", most)
        return content


def _is_ours(host: str, names: Collection[str]) -> bool:
    """Another site can make its own name lead here, so only known names and bare addresses are served."""
    with suppress(ValueError):
        name = urlsplit(f"//{host}").hostname or ""
        return name in names or bool(ipaddress.ip_address(name))
    return False
