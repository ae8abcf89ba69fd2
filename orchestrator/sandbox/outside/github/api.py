"""Passes `gh`'s requests on to GitHub with the user's token. All but reads of the project's repository are judged."""

import json
import re
import ssl
from collections.abc import Mapping
from contextlib import aclosing, suppress
from typing import Any

import httpx2
import truststore

from executors.sandbox import proxy_for
from orchestrator.sandbox.outside.github.messages import Answer, Request
from orchestrator.sandbox.outside.github.reads import Query, is_an_own_read, read_query
from orchestrator.sandbox.outside.github.site import Site
from orchestrator.sandbox.outside.network import Ask
from schemas.actions import Action
from schemas.errors import BideError
from schemas.sizes import parse_json
from schemas.text.hosts import Destination
from schemas.values import JsonObject

_SENT_ON = ("accept", "x-github-api-version", "graphql-features", "time-zone", "user-agent")
_SENT_BACK = re.compile(r"content-type|x-oauth-scopes|x-ratelimit-.*|retry-after|link")
_PLAIN_TARGET = re.compile(r"/[!-~]*")
_MOST_REMEMBERED = 10_000


class Api:
    def __init__(self, site: Site, ask: Ask, how_work_leaves: str, variables: Mapping[str, str]) -> None:
        self._site, self._ask, self._how_work_leaves = site, ask, how_work_leaves
        self._token: str | None = None
        self._known: dict[str, str] = {}
        """The id of each thing of the repository's that has been read, with the words for it."""
        destination = Destination.of_url(site.api)
        self._client = httpx2.AsyncClient(
            proxy=proxy_for(variables, site.api.partition(":")[0], destination) if destination else None,
            verify=truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
            timeout=httpx2.Timeout(120, connect=20),
            trust_env=False,
        )

    async def close(self) -> None:
        await self._client.aclose()

    async def serve(self, request: Request, answer: Answer, command: str) -> None:
        try:
            await self._serve(request, answer, command)
        except BideError as error:
            await answer.tell_gh(403, error.message)
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            await answer.tell_gh(502, f"bide could not get an answer from GitHub: {type(error).__name__}.")

    async def _serve(self, request: Request, answer: Answer, command: str) -> None:
        args: JsonObject = {"method": request.method, "path": self._path_of(request)}
        if request.body and request.method not in ("GET", "HEAD"):
            args["body"] = parse_json(request.body, "bide passes on only JSON. The request")
        is_graphql = (request.method, args["path"]) == ("POST", "/graphql")
        query = read_query(args.get("body"), self._site.is_own, self._known) if is_graphql else Query()
        opens_one = request.method == "POST" and re.fullmatch(r"/repos/[^/]+/[^/]+/pulls/?", args["path"])
        if "createPullRequest" in query.mutations or (
            opens_one and self._site.is_own(args["path"][7:].split("/pulls")[0])
        ):
            raise BideError("forbidden", self._how_work_leaves)
        if not (query.is_an_own_read or is_an_own_read(request.method, args["path"], self._site.is_own)):
            description = self._describe(args, query)
            gate = await self._ask(Action(tool="github", args=args, description=description, during=command))
            if gate.outcome != "proceed":
                raise BideError("forbidden", f"bide did not send that. {gate.reason}")
            args = gate.args
        await self._pass_on(args, request, answer, query)

    def _path_of(self, request: Request) -> str:
        """Return the address below the API's root. The token goes to no other host, whatever the request names."""
        host, site = request.headers.get("host", "").lower(), self._site
        roots = {site.host: "/api/v3", f"api.{site.host}": "", site.api.split("/")[2]: httpx2.URL(site.api).path}
        if host not in roots:
            raise BideError("forbidden", f"In a sandbox, gh reaches only the API of {site.host}, and not {host:.200}.")
        if request.target == "/api/graphql":
            return "/graphql"
        return request.target.removeprefix(roots[host].rstrip("/")) or "/"

    def _describe(self, args: JsonObject, query: Query) -> str:
        """A mutation names things only by their ids, which tell a person nothing."""
        is_a_read = args["method"] in ("GET", "HEAD") or (args["path"] == "/graphql" and not query.mutations)
        what = (
            "This may read more than the project's own repository." if is_a_read else "This writes to GitHub, as you."
        )
        sent = json.dumps(args.get("body"))
        return " ".join(
            [what, *(f"{id} is {words}." for id, words in self._known.items() if words and f'"{id}' in sent)]
        )

    async def _pass_on(self, args: JsonObject, request: Request, answer: Answer, query: Query) -> None:
        if not _PLAIN_TARGET.fullmatch(args["path"]) or not args["method"].isalpha():
            raise BideError("invalid_input", "That is not a method and a path of the API.")
        self._token = self._token or await self._site.token()
        headers = {name: value for name, value in request.headers.items() if name in _SENT_ON and value.isascii()}
        headers |= {"authorization": f"token {self._token}"} if self._token else {}
        root = self._site.api.removesuffix("/v3") if args["path"] == "/graphql" else self._site.api
        sending = self._client.build_request(
            args["method"], root + args["path"], headers=headers, json=args.get("body")
        )
        # A log is kept on another host. The library leaves the token out when it follows a redirect to one.
        response = await self._client.send(sending, stream=True, follow_redirects=args["method"] in ("GET", "HEAD"))
        async with aclosing(response):
            if response.status_code == 401:
                raise BideError(
                    "unauthorized", "bide has no login that GitHub accepts. A person must run `gh auth login`."
                )
            sent_back = {name: value for name, value in response.headers.items() if _SENT_BACK.fullmatch(name)}
            if "link" in sent_back and (named := re.match(r"/repos/[^/]+/[^/?]+", args["path"])):
                # The link to the next page has the repository's number, which could not be told from another's.
                sent_back["link"] = re.sub(r"/repositories/\d+", lambda _: named[0], sent_back["link"])
            if query.is_an_own_read:
                await response.aread()
                with suppress(ValueError):
                    self._remember(query, response.json())
            answer.begin(response.status_code, sent_back)
            async for data in response.aiter_bytes():
                await answer.send(data)

    def _remember(self, query: Query, answer: Any) -> None:
        for thing in query.own_things(answer):
            words = thing.get("url") or (f"#{thing['number']}" if "number" in thing else thing.get("name")) or ""
            if len(self._known) < _MOST_REMEMBERED:
                self._known[thing["id"]] = self._known.get(thing["id"]) or f"{words!s:.200}"
