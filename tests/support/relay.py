"""Stands between bide and a service, to record its requests and to add what the service's stand-in lacks."""

import hashlib
import json
import re
from collections.abc import Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from urllib.parse import parse_qsl

import aiohttp
from aiohttp import web
from aiohttp.test_utils import TestServer
from yarl import URL


@dataclass
class Sent:
    method: str
    url: URL
    body: bytes
    status: int = 0
    headers: Mapping[str, str] = field(default_factory=dict)

    @property
    def form(self):
        return dict(parse_qsl(self.body.decode()))


class Relay:
    def __init__(self, upstream):
        self.upstream, self.sent = upstream, []
        self.instead = lambda sent: None
        """May return a response, which is then given in place of the service's."""
        self.loses = lambda sent: False
        """Says whether the connection drops once the service has done what was asked."""
        self.aliases = {}
        """What the service is to be sent in place of a part of a path."""
        self.app = web.Application()

    @asynccontextmanager
    async def running(self):
        self.app.router.add_route("*", "/{path:.*}", self._handle)
        async with (
            aiohttp.ClientSession(connector=aiohttp.TCPConnector(force_close=True)) as self.session,
            TestServer(self.app) as server,
        ):
            self.url = str(server.make_url("")).rstrip("/")
            yield self

    async def _handle(self, request):
        self.sent.append(sent := Sent(request.method, request.rel_url, await request.read(), headers=request.headers))
        response = self.instead(sent)
        if response is None:
            response = await self.answer(request, sent)
        if request.method == "GET" and response.status == 200:
            tag = f'"{hashlib.sha256(response.body).hexdigest()}"'
            response = web.Response(status=304) if request.headers.get("If-None-Match") == tag else response
            response.headers["ETag"] = tag
        if self.loses(sent):
            request.transport.abort()
        sent.status = response.status
        return response

    async def answer(self, request, sent):
        headers = {name: request.headers[name] for name in ("Authorization", "Content-Type") if name in request.headers}
        url = URL(
            self.upstream + "/".join(self.aliases.get(it, it) for it in request.raw_path.split("/")), encoded=True
        )
        async with self.session.request(sent.method, url, headers=headers, data=sent.body or None) as answer:
            kept = {name: answer.headers[name] for name in ("Content-Type", "Link") if name in answer.headers}
            kept = {name: re.sub(r"http://[^/]+", self.url, text) for name, text in kept.items()}
            return web.Response(status=answer.status, body=await answer.read(), headers=kept)

    def lose_each_answer_once(self, is_a_write):
        """The service does each different write, and bide never hears that it did."""
        lost = set()

        def loses(sent):
            is_new = is_a_write(sent) and (sent.url, sent.body) not in lost
            lost.add((sent.url, sent.body))
            return is_new

        self.loses = loses


def refusal(status, body, **headers):
    headers = {name.replace("_", "-"): str(value) for name, value in headers.items()}
    return web.Response(status=status, text=json.dumps(body), content_type="application/json", headers=headers)
