"""What one agent is to have inside a sandbox, and the steps that finding that out takes for all of them."""

import json
import os
import re
import secrets
import shlex
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from executors.acp.inside.logins import Login
from executors.acp.inside.own_server import command_of, is_bide_mcp
from executors.acp.settings import read_settings, value_at
from executors.sandbox import is_a_secret
from schemas.text.hosts import Destination

PLACEHOLDER = "bide-keeps-this-outside-the-sandbox"
_IMPORT = re.compile(r"(?<![\w`@])@((?:~/|\.{0,2}/)?[\w.][^\s`]*)")
_MANIFESTS = ("package.json", "pyproject.toml", "requirements.txt", "deno.json")
_MOST_IMPORTS, _MOST_FOLDERS = 100, 2000


@dataclass(frozen=True)
class Route:
    """Where the gateway sends one provider's requests."""

    url: str
    key: Callable[[], Awaitable[str]] | None = None
    """Returns what takes the placeholder's place in a request."""
    headers: Mapping[str, str] = field(default_factory=dict)
    renew: Callable[[str], Awaitable[None]] | None = None
    """It is given a key that was refused, and sees that there is a newer one if it can."""


def fixed(key: str) -> Callable[[], Awaitable[str]]:
    async def read() -> str:
        return key

    return read


def table_at(settings: Any, *keys: str) -> dict[str, Any]:
    """Return a copy of the table at those keys, or an empty one."""
    found = value_at(settings, *keys)
    return dict(found) if isinstance(found, dict) else {}


@dataclass
class Plan:
    env: Mapping[str, str]
    """The environment that the agent would have with no sandbox."""
    source: Path
    """The user's folder that the workspace stands for."""
    workspace: Path
    private: Path
    """A folder that lasts for one turn. The agent can read it, and the checks cannot."""
    listed: Sequence[str]
    """The variables that `sandbox.env` lets in, even if they are secrets."""
    program: Sequence[str] = ()
    """The command that starts the agent outside, if there is one that no ticket could have changed."""
    gateway: str = ""
    can_nest: bool = False

    variables: dict[str, str] = field(default_factory=dict)
    home_variables: dict[str, str] = field(default_factory=dict)
    settings: dict[str, Path] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)
    links: dict[str, Path] = field(default_factory=dict)
    read: list[Path] = field(default_factory=list)
    programs: list[Path] = field(default_factory=list)
    destinations: list[Destination] = field(default_factory=list)
    routes: dict[str, Route] = field(default_factory=dict)
    """Each is under the first step of its path at the gateway, which nobody else on this machine can guess."""
    key_variables: list[str] = field(default_factory=list)
    login: Login | None = None
    secrets_inside: list[str] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)
    """These two are for `bide doctor`."""

    @property
    def home(self) -> Path:
        return Path(self.env.get("HOME") or Path.home())

    def folder(self, variable: str, usual_place: str) -> Path:
        """Return the folder that a variable names, or else its usual place in the home folder."""
        return Path(self.env.get(variable) or self.home / usual_place).absolute()

    def load(self, file: Path) -> dict[str, Any]:
        """Read a settings file. A broken one stays outside, since its secrets could not be taken out."""
        try:
            return table_at(read_settings(file))
        except ValueError:
            self.left_out.append(f"{file}, which cannot be read")
            return {}

    # Variables and secrets

    def is_listed(self, name: str) -> bool:
        return any(fnmatchcase(name, pattern) for pattern in self.listed)

    def pass_on(self, *patterns: str, secrets_too: bool = False) -> None:
        for name, value in self.env.items():
            if any(fnmatchcase(name, pattern) for pattern in patterns):
                if is_a_secret(name, value) and secrets_too:
                    self.secrets_inside.append(name)
                if secrets_too or not is_a_secret(name, value):
                    self.variables[name] = value

    def hold_back(self, name: str) -> None:
        """Give the agent a placeholder in that variable, unless the user has asked for the real key inside."""
        is_wanted = self.is_listed(name) and self.env.get(name)
        self.variables[name] = self.env[name] if is_wanted else PLACEHOLDER

    def without_secrets(self, settings: Any, where: object, name: str = "") -> Any:
        if isinstance(settings, dict):
            return {key: self.without_secrets(value, where, key) for key, value in settings.items()}
        if isinstance(settings, list):
            return [self.without_secrets(value, where) for value in settings]
        if not is_a_secret(name, settings) or settings == PLACEHOLDER or self.is_listed(name):
            return settings
        self.left_out.append(f'{name}, in {where} (sandbox.env = ["{name}"] lets it in)')
        return PLACEHOLDER

    def write_json(self, name: str, settings: Any) -> None:
        self.files[name] = json.dumps(settings, indent=2)

    # The model

    def through_the_gateway(self, route: Route) -> str:
        """Return the address that the agent is to use in place of the provider's."""
        name = secrets.token_hex(16)
        self.routes[name] = route
        return f"{self.gateway}/{name}"

    def reach(self, *places: Any) -> None:
        """Open hosts on the HTTPS port, and the destinations of URLs. Whatever is neither is passed over."""
        for place in places:
            if isinstance(place, str) and place:
                self.destinations += filter(None, [Destination.of_url(place if "://" in place else f"https://{place}")])

    def reach_vertex(self, region: str | None) -> None:
        """Google's libraries sign in by themselves, so their credentials have to be inside."""
        self.reach(
            "aiplatform.googleapis.com", "oauth2.googleapis.com", region and f"{region}-aiplatform.googleapis.com"
        )
        usual = self.folder("CLOUDSDK_CONFIG", ".config/gcloud") / "application_default_credentials.json"
        file = Path(self.env.get("GOOGLE_APPLICATION_CREDENTIALS") or usual)
        if file.is_file():
            self.show(file)
            self.variables["GOOGLE_APPLICATION_CREDENTIALS"] = str(file)
            self.secrets_inside.append(str(file))

    # The user's own files

    def bring(self, inside: str, folder: Path, *names: str) -> None:
        """Put those entries of the user's folder at that place in the private home, with all that they lead to."""
        for name in names:
            self.settings[f"{inside}/{name}"] = path = folder / name
            if path.is_dir():
                self._show_where_links_lead(path)
            elif path.suffix == ".md":
                self.show_imports(path, inside)

    def bring_each(self, inside: str, folder: Path, but: Iterable[str] = ()) -> None:
        """Bring a folder's entries one by one, so that the agent can write its own beside them."""
        self.bring(inside, folder, *sorted({*os.listdir(folder)} - {*but}) if os.path.isdir(folder) else ())

    def show(self, path: Path) -> None:
        """Make one of the user's files or folders readable at its own path, unless it has the whole home in it."""
        if os.path.exists(path) and not self.home.resolve().is_relative_to(path.resolve()):
            self.read.append(path)

    def _show_where_links_lead(self, folder: Path) -> None:
        for seen, (parent, folders, files) in enumerate(os.walk(folder)):
            for path in (Path(parent, name) for name in (*folders, *files)):
                if path.is_symlink() and not path.resolve().is_relative_to(folder.resolve()):
                    self.show(Path(os.path.normpath(path.parent / os.readlink(path))))
            folders[:] = [name for name in folders if name not in ("node_modules", ".git") and seen < _MOST_FOLDERS]

    def show_imports(self, file: Path, inside: str | None = None) -> None:
        """Show the files that instructions take in with `@PATH`. `inside` is where a copy of the first one is put."""
        waiting, seen = [file], {file}
        while waiting and len(seen) < _MOST_IMPORTS:
            current = waiting.pop()
            for written in _IMPORT.findall(current.read_text(errors="replace")) if os.path.isfile(current) else ():
                path = self._path(written, current.parent)
                if path not in seen and os.path.isfile(path):
                    self.show(path)
                    if inside and path.is_relative_to(file.parent):
                        self.links[f"{inside}/{path.relative_to(file.parent)}"] = path
                    waiting.append(path)
                    seen.add(path)

    def _path(self, written: str, start: Path) -> Path:
        return Path(os.path.normpath(start / re.sub(r"^(~|\$HOME|\$\{HOME\})(?=/)", lambda _: str(self.home), written)))

    def show_scripts(self, command: Any) -> None:
        """Show the files that a command names by their full paths, each with the package that it is part of."""
        words = command if isinstance(command, list) else []
        with suppress(ValueError):
            words = shlex.split(command) if isinstance(command, str) else words
        for word in words:
            if not (isinstance(word, str) and word.startswith(("/", "~/", "$HOME/", "${HOME}/"))):
                continue
            path = self._path(word, self.home)
            folders = [it for it in (path, *path.parents[:3]) if it.is_relative_to(self.home) and it != self.home]
            package = next((it for it in folders if any(os.path.isfile(it / name) for name in _MANIFESTS)), None)
            if package and not self.source.is_relative_to(package):
                self.show(package)
            if os.path.isfile(path):
                self.programs.append(path)

    def bring_mcp_servers(self, all_servers: Mapping[str, Any]) -> dict[str, Any]:
        """Return those that the agent is to have. They run inside, so their secrets must be there too."""
        servers = {name: server for name, server in all_servers.items() if not is_bide_mcp(server)}
        for name, server in servers.items():
            words = command_of(server)
            self.show_scripts(words)
            self.reach(value_at(server, "url"), value_at(server, "httpUrl"))
            named = re.findall(r"\$\{(\w+)|\{env:(\w+)\}|\$([A-Z]\w+)", json.dumps(server, default=str))
            variables = [*map("".join, named), value_at(server, "bearer_token_env_var") or ""]
            self.pass_on(*(it for it in variables if it not in self.variables), secrets_too=True)
            for table in ("env", "environment", "headers", "http_headers"):
                found = [key for key, value in table_at(server, table).items() if is_a_secret(key, value)]
                self.secrets_inside += [f"{key} of the MCP server {name}" for key in found]
            if words and os.path.basename(words[0]) in ("docker", "podman"):
                self.left_out.append(f"the MCP server {name}, which needs {os.path.basename(words[0])}")
        return servers
