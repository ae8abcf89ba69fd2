"""A ticket's private home folder and its variables. The folder has its caches and its agent's conversation."""

import os
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from pathlib import Path

from executors.sandbox import Needs
from orchestrator.sandbox.confinement import is_within
from orchestrator.sandbox.toolchains import TOOLCHAIN_VARIABLES
from orchestrator.sandbox.untrusted import UntrustedFolder


class Home:
    def __init__(self, sandbox_folder: Path) -> None:
        self.path = sandbox_folder / "home"
        self._folder = UntrustedFolder(self.path)
        self.links: set[str] = set()
        """The names in it that have been made to lead to the user's own files."""

    def link_to(self, paths: Iterable[Path], users_home: Path) -> None:
        """Make each of the user's paths appear at its usual place under `~`, where its program will look for it."""
        linked: list[Path] = []
        for path in sorted(set(paths), key=lambda path: path.parts):
            is_at_home = path != users_home and is_within(path, [users_home]) and ".." not in path.parts
            if is_at_home and not is_within(path, linked) and path.exists():
                self._folder.link(str(path.relative_to(users_home)), path)
                self.links.add(str(path.relative_to(users_home)))
                linked.append(path)

    def put_settings(self, needs: Needs) -> None:
        """Files are copied afresh, so no change to them outlasts the turn. Folders and programs are read-only links."""
        for name, path in needs.settings.items():
            if is_linked(path):
                self._folder.link(name, path)
            elif path.is_file():
                self._folder.write(name, path.read_bytes())
            else:
                self._folder.remove(name)
        for name, path in needs.links.items():
            if not any(name.startswith(f"{folder}/") for folder in needs.settings):
                self._folder.link(name, path)
        for name, text in needs.files.items():
            self._folder.write(name, text.encode())


def is_linked(setting: Path) -> bool:
    return os.access(setting, os.X_OK)


_CERTIFICATES = (
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"),
    *("GIT_SSL_CAINFO", "PIP_CERT"),
)
_ALWAYS_GIVEN = (
    *("PATH", "LANG", "LANGUAGE", "LC_*", "TZ", "TERM", "NO_COLOR", "USER", "LOGNAME", "SHELL"),
    *("PYENV_VERSION", "RBENV_VERSION", "NODENV_VERSION", "RUSTUP_TOOLCHAIN", "GOTOOLCHAIN", "MISE_ENV"),
    *("ASDF_*_VERSION", "MISE_*_VERSION", *TOOLCHAIN_VARIABLES, "GIT_AUTHOR_*", "GIT_COMMITTER_*", *_CERTIFICATES),
)
_PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY")


def passed_on(variables: Mapping[str, str], names: Iterable[str]) -> dict[str, str]:
    """Those of the scheduler's variables that every sandbox gets, and those with one of these names."""
    patterns = [*_ALWAYS_GIVEN, *names]
    return {name: value for name, value in variables.items() if any(fnmatchcase(name, p) for p in patterns)}


def certificates(variables: Mapping[str, str]) -> list[Path]:
    """The files of trusted certificates that the variables name, which must be readable for TLS to work."""
    return [Path(variables[name]) for name in _CERTIFICATES if variables.get(name, "").startswith("/")]


def through_the_proxy(port: int, for_loopback_too: bool) -> dict[str, str]:
    """Loopback is usually left out, so that a server which is started inside can be reached inside."""
    settings = dict.fromkeys(_PROXIES, f"http://127.0.0.1:{port}")
    settings["NO_PROXY"] = "0.0.0.0" if for_loopback_too else "localhost,127.0.0.1,::1,0.0.0.0"
    return {**settings, **{name.lower(): value for name, value in settings.items()}, "NODE_USE_ENV_PROXY": "1"}


def for_toolchains(given: Mapping[str, str], home: Path, workspace: Path, proxy_port: int) -> dict[str, str]:
    """The variables for the tools that would otherwise miss the sandbox's home folder or its proxy."""
    proxy = [f"-D{scheme}.proxyHost=127.0.0.1 -D{scheme}.proxyPort={proxy_port}" for scheme in ("http", "https")]
    java = [f'"-Duser.home={home}"', *proxy, "-Daether.connector.http.useSystemProperties=true"]
    return {
        "JAVA_TOOL_OPTIONS": " ".join([*java, given.get("JAVA_TOOL_OPTIONS", "")]).strip(),
        # mise would otherwise refuse the project's own settings, at a path that it has never seen.
        "MISE_TRUSTED_CONFIG_PATHS": f"{workspace}:{home}",
        # pnpm keeps its store there, and its usual place is a read-only link if the user's pnpm is installed in it.
        "PNPM_HOME": given.get("PNPM_HOME", str(home / ".pnpm")),
    }
