"""Requests to GitHub's API, with its paging, its conditional requests and its limits."""

import re
import time
from collections import deque
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import Any
from urllib.parse import quote, urlencode, urljoin, urlsplit
from urllib.request import getproxies_environment, proxy_bypass

import aiohttp
import anyio
from gidgethub import GitHubException, HTTPException
from gidgethub.aiohttp import GitHubAPI

from orchestrator.sources.github.settings import GitHub
from orchestrator.sources.source import Declined, Unavailable, secret_in
from schemas.values import JsonObject

SECONDS_BETWEEN_WRITES, _WRITES_IN_AN_HOUR, _AN_HOUR = 1.0, 480, 3600
_MOST_CACHED, _SECONDS_TO_TRUST_A_PERMISSION, _END_OF_A_LOG = 3000, 60, 8000
_MOST_REDIRECTS = 4
_VERSION = {"X-GitHub-Api-Version": "2022-11-28"}
"""The next version no longer says which commit merged a pull request."""
_SLOW_DOWN = "GitHub has asked bide to slow down."
_IS_THROTTLING = re.compile(r"rate limit|too quickly|abuse detection|been spammed", re.IGNORECASE)


class NotFound(Declined):
    """It is gone, or this server has no such route."""


class Invalid(Declined):
    """The token may do such a thing, but not with what was sent."""


def is_a_bot(user: JsonObject | None) -> bool:
    return user is not None and (user.get("type") == "Bot" or user["login"].endswith("[bot]"))


def _proxy_for(url: str) -> str | None:
    """aiohttp's `trust_env` finds this too, but also takes a login from `~/.netrc`, which clashes with the token."""
    parts = urlsplit(url)
    proxy = getproxies_environment().get(parts.scheme)
    if not proxy or proxy_bypass(parts.netloc):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


class _ThroughAProxy(GitHubAPI):
    async def _request(
        self, method: str, url: str, headers: Mapping[str, str], body: bytes = b""
    ) -> tuple[int, Mapping[str, str], bytes]:
        async with self._session.request(method, url, headers=headers, data=body, proxy=_proxy_for(url)) as response:
            return response.status, response.headers, await response.read()


@asynccontextmanager
async def open_client(settings: GitHub) -> AsyncIterator["Client"]:
    token = secret_in(settings.token_env) if settings.token_env else await _token_of_gh(settings.url)
    async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=30), headers=_VERSION) as session:
        yield Client(settings, session, token)


async def _token_of_gh(url: str) -> str:
    host = urlsplit(url).netloc.removeprefix("api.")
    with suppress(OSError):
        ran = await anyio.run_process(["gh", "auth", "token", "--hostname", host], check=False)
        if ran.returncode == 0:
            return ran.stdout.decode().strip()
    raise Unavailable(f"There is no token for {host}. Run `gh auth login`, or set token_env in bide.toml.")


class Client:
    """A path that does not start with a slash is within the repository."""

    def __init__(self, settings: GitHub, session: aiohttp.ClientSession, token: str) -> None:
        self._settings, self._session, self._token = settings, session, token
        self._cache: dict[str, Any] = {}
        self._api = _ThroughAProxy(session, "bide", oauth_token=token, cache=self._cache, base_url=settings.url)
        self._writes = deque[float](maxlen=_WRITES_IN_AN_HOUR)
        self._may_write: dict[str, tuple[bool, float]] = {}
        self._has_graphql = True

    def _url(self, path: str, query: Mapping[str, object] | None = None) -> str:
        whole = path if path.startswith("/") else f"/repos/{self._settings.repository}/{path}".rstrip("/")
        while len(self._cache) > _MOST_CACHED:
            del self._cache[next(iter(self._cache))]
        return f"{whole}?{urlencode(query)}" if query else whole

    @contextmanager
    def _in_our_terms(self) -> Iterator[None]:
        try:
            yield
        except HTTPException as error:
            raise _refusal(error) from None
        except (aiohttp.ClientError, TimeoutError, GitHubException) as error:
            cause = str(error) or "it did not answer in time"
            raise Unavailable(f"{self._settings.url} cannot be reached ({cause:.200}). bide keeps trying.") from None

    async def get(self, path: str) -> Any:
        with self._in_our_terms():
            return await self._api.getitem(self._url(path))

    async def all(self, path: str, key: str = "items", **query: object) -> list[JsonObject]:
        """Return the items of every page. `key` names the list, where the answer is an object."""
        with self._in_our_terms():
            return [it async for it in self._api.getiter(self._url(path, {**query, "per_page": 100}), iterable_key=key)]

    async def write(self, method: str, path: str, **data: object) -> Any:
        """GitHub asks for a second between writes, and allows 500 in an hour."""
        now = time.monotonic()
        if len(self._writes) == _WRITES_IN_AN_HOUR and now - self._writes[0] < _AN_HOUR:
            raise Unavailable("bide has posted all that GitHub allows in an hour.", self._writes[0] + _AN_HOUR - now)
        await anyio.sleep(max(self._writes[-1] + SECONDS_BETWEEN_WRITES - now, 0) if self._writes else 0)
        self._writes.append(time.monotonic())
        with self._in_our_terms():
            return await (self._api.post if method == "POST" else self._api.patch)(self._url(path), data=data)

    async def is_trusted(self, user: JsonObject | None) -> bool:
        """Say whether it is a person with write access."""
        if not user or is_a_bot(user) or self._settings.names_the_bot(user["login"]):
            return False
        login, known = user["login"], self._may_write.get(user["login"])
        if known is None or time.monotonic() > known[1]:
            try:
                permission = (await self.get(f"collaborators/{quote(login, safe='')}/permission"))["permission"]
            except NotFound:
                permission = "none"
            except Declined as error:
                raise Unavailable(
                    f"It cannot tell who has write access. {error} Let its token read collaborators."
                ) from None
            may_write = permission in ("write", "push", "maintain", "admin", "owner")
            known = self._may_write[login] = may_write, time.monotonic() + _SECONDS_TO_TRUST_A_PERMISSION
        return known[0]

    async def try_writing(self, path: str) -> None:
        """Raise Declined if the token may not post there. The request lacks what is required, so nothing is made."""
        with suppress(Invalid), self._in_our_terms():
            await self._api.post(self._url(path), data={})

    async def graphql(self, query: str, number: int) -> JsonObject | None:
        """Return what the query finds in the repository, or None if the server has no GraphQL."""
        if not self._has_graphql:
            return None
        owner, name = self._settings.repository.split("/")
        url = self._settings.url.rstrip("/").removesuffix("/v3") + "/graphql"
        try:
            with self._in_our_terms():
                variables = {"owner": owner, "name": name, "number": number}
                answer = await self._api.post(url, data={"query": query, "variables": variables})
        except NotFound:
            self._has_graphql = False
            return None
        if errors := answer.get("errors"):
            if errors[0].get("type") == "RATE_LIMITED":
                raise Unavailable(_SLOW_DOWN, 60)
            raise Declined(f"GitHub said: {errors[0]['message']}")
        return (answer.get("data") or {}).get("repository")

    async def end_of_log(self, job: int) -> str:
        """Return the end of what a job of GitHub Actions printed, or else say that it cannot be had.

        The log is on another host, which is not sent the token, and which a firewall may well keep bide from.
        """
        url, end = self._settings.url.rstrip("/") + self._url(f"actions/jobs/{job}/logs"), b""
        headers = {"Authorization": f"token {self._token}"}
        with suppress(aiohttp.ClientError, TimeoutError, ValueError):
            for _ in range(_MOST_REDIRECTS):
                async with self._session.get(url, headers=headers, proxy=_proxy_for(url), allow_redirects=False) as got:
                    if got.status == 200:
                        while chunk := await got.content.read(65536):
                            end = (end + chunk)[-_END_OF_A_LOG:]
                        return end.decode(errors="replace")
                    if "Location" not in got.headers:
                        break
                    url, headers = urljoin(url, got.headers["Location"]), {}
        return "Its log could not be fetched."


def _refusal(error: HTTPException) -> Exception:
    status, headers = error.status_code, error.headers or {}
    if status in (403, 422, 429):
        if headers.get("retry-after", "").isdecimal():
            return Unavailable(_SLOW_DOWN, int(headers["retry-after"]))
        if status != 422 and headers.get("x-ratelimit-remaining") == "0":
            seconds = max(float(headers.get("x-ratelimit-reset", 0)) - time.time(), 1)
            return Unavailable("Its token has used up GitHub's allowance for this hour.", seconds)
        if status == 429 or _IS_THROTTLING.search(f"{error} {getattr(error, 'errors', '')}"):
            return Unavailable(_SLOW_DOWN, 60)
    if status == 401:
        return Unavailable("GitHub refuses its token. Make a new one.")
    if status >= 500:
        return Unavailable(f"GitHub is failing ({status.value}). bide keeps trying.")
    kind = NotFound if status in (404, 405, 410) else Invalid if status == 422 else Declined
    return kind(f"GitHub said: {error} ({status.value}).")
