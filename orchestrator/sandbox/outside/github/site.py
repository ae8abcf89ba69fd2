"""Finds out whether a checkout's remotes are on GitHub, and with which token to reach that."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass

import anyio

from orchestrator.config.loading import load_settings
from orchestrator.files import folder_at
from orchestrator.workspace.git.commands import Git
from orchestrator.workspace.location import Location
from schemas.errors import BideError
from schemas.values import JsonObject

_PUBLIC, _PUBLIC_API = "github.com", "https://api.github.com"
_ADDRESS = re.compile(r"(?:\w+://)?(?:[^@/]+@)?(?:ssh\.)?([\w.-]+)(?::\d+)?[:/]([\w.-]+/[\w.-]+?)(?:\.git)?/?")


@dataclass(frozen=True)
class Site:
    host: str
    """The name by which the sandbox knows it."""
    api: str
    remotes: dict[str, str]
    """The repository of each of the checkout's remotes that is there, as OWNER/NAME."""
    token_env: str | None = None

    def is_own(self, repository: str) -> bool:
        return repository.lower() in map(str.lower, self.remotes.values())

    async def token(self) -> str:
        """It is empty if the user has none, and then only what is public can be read."""
        if self.token_env:
            return os.environ.get(self.token_env, "").strip()
        # The token of one server must never be sent to another.
        host = self.api.split("/")[2].removeprefix("api.")
        with suppress(OSError):
            ran = await anyio.run_process(["gh", "auth", "token", "--hostname", host], check=False, cwd="/")
            return ran.stdout.decode().strip()
        return ""


async def site_of(location: Location) -> Site | None:
    listed = await Git(location.checkout).maybe("config", "--null", "--get-regexp", r"^remote\..*\.url$") or ""
    settings = (row.partition("\n") for row in listed.split("\0") if row)
    addresses = {key.removeprefix("remote.").removesuffix(".url"): _ADDRESS.fullmatch(url) for key, _, url in settings}
    source = _source_of(location) if addresses else {}
    api = str(source.get("url", _PUBLIC_API)).rstrip("/")
    host = api.split("/")[2].lower().removeprefix("api.")
    # A sandbox's loopback is its own, so a server on this machine needs another name there.
    host = host if re.fullmatch(r"([\w-]+\.)+[a-z]+", host) else _PUBLIC
    remotes = {name: found[2] for name, found in addresses.items() if found and found[1].lower() == host}
    if (name := str(source.get("remote", "origin"))) in addresses and "repository" in source:
        remotes[name] = str(source["repository"])
    return Site(host, api, remotes, source.get("token_env")) if remotes else None


def _source_of(location: Location) -> JsonObject:
    """Return the table of the source that follows this repository, if there is one."""
    with suppress(BideError):
        settings = load_settings(location.project)
        paths = {name.casefold(): repository.path for name, repository in settings.repositories.items()}
        for written in settings.sources.values():
            table = {key.lower().replace("-", "_"): value for key, value in written.items()}
            folder = folder_at(location.project, paths.get(str(table.get("repo", "")).casefold()))
            if str(table.get("kind")).lower() == "github" and folder == location.source:
                return table
    return {}
