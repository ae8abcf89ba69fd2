"""Requests to GitHub's API, with its paging, its conditional requests and its limits."""

import time
from collections import deque
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import Any
from urllib.parse import quote, urlencode, urlsplit

import aiohttp
import anyio
from gidgethub import GitHubException, HTTPException
from gidgethub.aiohttp import GitHubAPI

from orchestrator.sources.github.settings import GitHub
from orchestrator.sources.source import Declined, Unavailable, secret_in
from schemas.values import JsonObject

SECONDS_BETWEEN_WRITES, _WRITES_IN_AN_HOUR, _AN_HOUR = 1.0, 480, 3600
_MOST_CACHED, _SECONDS_TO_TRUST_A_PERMISSION, _END_OF_A_LOG = 3000, 60, 8000
_LAST_EDIT = """query($owner: String!, $name: String!, $number: Int!) {
  repository(owner: $owner, name: $name) { issue(number: $number) { lastEditedAt editor { login } } } }"""


class NotFound(Declined):
    """It is gone, or this server has no such route."""


@asynccontextmanager
async def open_client(settings: GitHub) -> AsyncIterator["Client"]:
    token = secret_in(settings.token_env) if settings.token_env else await _token_of_gh(settings.url)
    async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=30), trust_env=True) as session:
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
        self._api = GitHubAPI(session, "bide", oauth_token=token, cache=self._cache, base_url=settings.url)
        self._writes = deque[float](maxlen=_WRITES_IN_AN_HOUR)
        self._may_write: dict[str, tuple[bool, float]] = {}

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
        if not user or user.get("type") == "Bot" or user["login"].endswith("[bot]"):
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

    async def last_edit(self, issue: int) -> JsonObject | None:
        """Return `lastEditedAt` and `editor` of an issue's body, or None if the server has no GraphQL to say."""
        owner, name = self._settings.repository.split("/")
        url = self._settings.url.rstrip("/").removesuffix("/v3") + "/graphql"
        query = {"query": _LAST_EDIT, "variables": {"owner": owner, "name": name, "number": issue}}
        try:
            with self._in_our_terms():
                answer = await self._api.post(url, data=query)
        except NotFound:
            return None
        if answer.get("errors"):
            raise Unavailable(f"GitHub did not say who edited issue {issue}: {answer['errors'][0]['message']}")
        return dict(answer["data"]["repository"]["issue"])

    async def end_of_log(self, job: int) -> str:
        """Return the end of what a job of GitHub Actions printed, or nothing if that cannot be had."""
        url, end = self._settings.url.rstrip("/") + self._url(f"actions/jobs/{job}/logs"), b""
        with self._in_our_terms():
            async with self._session.get(url, headers={"Authorization": f"token {self._token}"}) as response:
                while response.ok and (chunk := await response.content.read(65536)):
                    end = (end + chunk)[-_END_OF_A_LOG:]
        return end.decode(errors="replace")


def _refusal(error: HTTPException) -> Exception:
    status, headers = error.status_code, error.headers or {}
    if status in (403, 429):
        if headers.get("retry-after", "").isdecimal():
            return Unavailable("GitHub has asked bide to slow down.", int(headers["retry-after"]))
        if headers.get("x-ratelimit-remaining") == "0":
            seconds = max(float(headers.get("x-ratelimit-reset", 0)) - time.time(), 1)
            return Unavailable("Its token has used up GitHub's allowance for this hour.", seconds)
        if status == 429 or "rate limit" in str(error).lower():
            return Unavailable("GitHub has asked bide to slow down.", 60)
    if status == 401:
        return Unavailable("GitHub refuses its token. Make a new one.")
    if status >= 500:
        return Unavailable(f"GitHub is failing ({status.value}). bide keeps trying.")
    return (NotFound if status in (404, 405, 410) else Declined)(f"GitHub said: {error} ({status.value}).")
