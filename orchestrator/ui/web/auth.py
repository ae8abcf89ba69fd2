"""Checks every request before a route sees it: its Host, its token or session, its origin and its size."""

import ipaddress
from collections.abc import Collection
from contextlib import suppress
from urllib.parse import urlsplit

from fastapi import Request
from starlette.datastructures import MutableHeaders
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from orchestrator.service.service import Service
from orchestrator.ui.web.bodies import LARGEST_WITH_FILES, Body, read_beginning, read_body
from orchestrator.ui.web.errors import is_for_a_program, respond
from orchestrator.ui.web.sessions import cookie_name, current_holder
from schemas import sizes
from schemas.errors import BideError

_CHANGES = ("POST", "PATCH")
_LARGEST, _LARGEST_LOGIN = sizes.LINE, 8192
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; script-src 'self'; connect-src 'self'; "
    "img-src 'self' data:; form-action 'self'; frame-ancestors 'none'; base-uri 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
    "X-Accel-Buffering": "no",  # Otherwise nginx holds a stream back.
}


class AuthMiddleware:
    def __init__(self, app: ASGIApp, service: Service, names: Collection[str]) -> None:
        self._app, self._service, self._names = app, service, {"localhost", *names}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        request = Request(scope, receive)
        request.state.body = Body()
        try:
            self._check_site(request)
            await self._admit(request)
            unread = [{"type": "http.request", "body": _content_for_the_route(request)}]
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
            raise BideError(
                "forbidden",
                "That request came from another site. Open the page here, and try again. "
                "Behind a proxy, set web_url in bide.toml.",
            )

    async def _admit(self, request: Request) -> None:
        """Find out who sent the request, and read as much of its body as they may send."""
        state, path = request.state, request.scope["path"]
        if path == "/login" or path.startswith("/static/"):
            state.body = await read_body(request, _LARGEST_LOGIN, _LARGEST_LOGIN)
            return
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        # The API never takes the cookie, because its requests have no CSRF field to check.
        state.has_a_session = scheme.lower() != "bearer" and not is_for_a_program(request)
        cookie = request.cookies.get(cookie_name(self._service), "")
        state.secret = cookie if state.has_a_session else token.strip() if scheme.lower() == "bearer" else ""
        state.holder = await current_holder(request)
        if state.holder is None:
            # What was typed into a page is read all the same, so that it can be given back.
            with suppress(BideError):
                state.body = await read_beginning(request, _LARGEST) if state.has_a_session else Body()
            raise BideError("unauthorized", "Send `Authorization: Bearer TOKEN`. Make one with: bide token add NAME")
        state.body = await read_body(request, _LARGEST, LARGEST_WITH_FILES)
        if state.holder.read_only and request.method in _CHANGES and path != "/logout":
            raise BideError("forbidden", "This token is read-only. Ask for one that can make changes.")


def _content_for_the_route(request: Request) -> bytes:
    body: Body = request.state.body
    if request.method not in _CHANGES or not is_for_a_program(request):
        return body.content
    # The API takes nothing but JSON, so `curl -d` need not say so.
    MutableHeaders(scope=request.scope)["content-type"] = "application/json"
    content = body.content or body.fields.get("json", [""])[0].encode() or b"{}"
    sizes.check_size(sizes.parse_json(content, "The request"), "The request", _LARGEST)
    return content


def _is_ours(host: str, names: Collection[str]) -> bool:
    """Another site can make its own name lead here, so only known names and bare addresses are served."""
    with suppress(ValueError):
        name = urlsplit(f"//{host}").hostname or ""
        return name in names or bool(ipaddress.ip_address(name))
    return False
