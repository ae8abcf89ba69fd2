"""Sets a sandbox up to reach GitHub through bide, and takes its requests."""

import shlex
import shutil
import socket
import tempfile
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

import h11

from executors.protocol import OnAccept
from orchestrator.sandbox.outside.github.messages import Answer, Request
from orchestrator.sandbox.outside.github.mirror import Mirror
from orchestrator.sandbox.outside.github.site import Site
from orchestrator.sandbox.outside.network import Ask
from orchestrator.sandbox.outside.proxy import Proxy, Streams, next_event
from orchestrator.sandbox.untrusted import UntrustedFolder
from orchestrator.workspace.location import Location
from schemas.errors import BideError

if TYPE_CHECKING:
    from orchestrator.sandbox.outside.github.api import Api

_SETTINGS = ".bide-gh"
_HOSTS = "{0}:\n  oauth_token: kept-outside\n  user: bide\n  users:\n    bide:\n      oauth_token: kept-outside\n"
_GH = """\
#!/bin/sh
# gh would stop before it sent anything, and say to push first.
case "$1 $2" in "pr create" | "pr new") echo {message} >&2; exit 1 ;; esac
exec {gh} "$@"
"""


def how_work_leaves(on_accept: OnAccept) -> str:
    ways = {
        "pull-request": "pushes it and opens or updates its pull request, with your summary as the description",
        "keep": "keeps it on its branch for a person to take",
        **dict.fromkeys(("merge", "squash"), "merges it into the user's branch"),
    }
    way = ways.get(str(on_accept), "hands it to the project's own command")
    return (
        "Nothing was sent, and nothing is wrong. A ticket does not push or open a pull request by itself. Leave your "
        f"work in this folder, and report it as ready. Once it has been accepted, bide {way}."
    )


class GitHubAccess:
    """It lasts until the sandbox's processes are gone."""

    def __init__(
        self, site: Site, location: Location, on_accept: OnAccept, ask: Ask, proxy: Proxy, variables: Mapping[str, str]
    ) -> None:
        """`proxy` keeps the count of its connections, and `variables` are those outside the sandbox."""
        self.site, self._location, self._ask, self._proxy, self._variables = site, location, ask, proxy, variables
        self._how_work_leaves = how_work_leaves(on_accept)
        self.command = ""
        """What a person is told is running."""
        # The path of a socket can have only about a hundred bytes.
        self._folder = tempfile.TemporaryDirectory(prefix="bide-", dir="/tmp")
        self.socket = Path(self._folder.name).resolve() / "gh"
        proxy.serve(socket.create_server(str(self.socket), family=socket.AF_UNIX), self._serve_gh)

    def _url_of(self, remote: str) -> str:
        """Git sends plain HTTP to the proxy, which can then tell a fetch from a push."""
        return f"http://{self.site.host}/{self.site.remotes[remote]}.git"

    def git_settings(self) -> dict[str, str]:
        return {f"remote.{name}.url": self._url_of(name) for name in self.site.remotes}

    def set_up(self, home: Path, path: str) -> dict[str, str]:
        """Write gh's settings in the sandbox's home folder, and return the variables that lead to them."""
        gh, folder = shutil.which("gh", path=path), UntrustedFolder(home)
        if gh is None:
            return {}
        folder.write(f"{_SETTINGS}/config.yml", f'version: "1"\nhttp_unix_socket: {self.socket}\n'.encode())
        folder.write(f"{_SETTINGS}/hosts.yml", _HOSTS.format(self.site.host).encode())
        script = _GH.format(message=shlex.quote(self._how_work_leaves), gh=shlex.quote(gh))
        folder.write(f"{_SETTINGS}/bin/gh", script.encode(), mode=0o700)
        quiet = dict.fromkeys(("GH_NO_UPDATE_NOTIFIER", "GH_NO_EXTENSION_UPDATE_NOTIFIER", "GH_PROMPT_DISABLED"), "1")
        own = {"GH_CONFIG_DIR": str(home / _SETTINGS), "PATH": f"{home / _SETTINGS}/bin:{path}"}
        return quiet | own | {"GH_TELEMETRY": "false"}

    @cached_property
    def _api(self) -> "Api":
        from orchestrator.sandbox.outside.github.api import Api  # It is slow to import, and most turns use no gh.

        return Api(self.site, self._ask, self._how_work_leaves, self._variables)

    async def _serve_gh(self, client: Streams) -> None:
        connection = h11.Connection(h11.SERVER)
        if isinstance(start := await next_event(connection, client[0]), h11.Request):
            await self._api.serve(await Request.read(connection, start, client[0]), Answer(client[1]), self.command)

    async def serve_git(self, connection: h11.Connection, start: h11.Request, client: Streams) -> bool:
        """Return False if the request, which came to the proxy, is not for one of the project's remotes."""
        target = start.target.decode("latin-1")
        remote = next((name for name in self.site.remotes if target.startswith(f"{self._url_of(name)}/")), None)
        if remote is None:
            return False
        request, answer, url = await Request.read(connection, start, client[0]), Answer(client[1]), urlsplit(target)
        if "git-receive-pack" in target:
            await answer.tell_git(403, self._how_work_leaves)
        elif url.query == "service=git-upload-pack" or url.path.endswith("/git-upload-pack"):
            try:
                await Mirror(self._location, remote).serve(request, answer)
            except BideError as error:
                await answer.tell_git(502, f"bide could not fetch from {remote} for you. {error}")
        else:
            await answer.tell_git(404, "bide serves only fetches here.")
        return True

    async def close(self) -> None:
        await self._proxy.close()
        if "_api" in vars(self):
            await self._api.close()
        self._folder.cleanup()
