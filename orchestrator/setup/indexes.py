"""Finds the user's own package indexes, so that `prepare` uses them inside a sandbox as it does outside."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from orchestrator.sandbox.outside.network import resolves_privately
from schemas.text.hosts import Destination

_VARIABLES = (
    *("PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "UV_INDEX_URL", "UV_DEFAULT_INDEX", "UV_EXTRA_INDEX_URL", "UV_INDEX"),
    *("NPM_CONFIG_REGISTRY", "npm_config_registry", "YARN_NPM_REGISTRY_SERVER"),
)
_FILES = (
    *("~/.config/pip/pip.conf", "~/.pip/pip.conf", "~/Library/Application Support/pip/pip.conf", "/etc/pip.conf"),
    *("~/.config/uv/uv.toml", "~/.npmrc", "~/.yarnrc", "~/.yarnrc.yml"),
)
_SETTING = re.compile(r"(?im)^[^#;\n]*?(?:index[-_]url|registry(?:server)?|\burl)\W+(https?://[^\s\"']+)")
_LOGIN = re.compile(r"(?i)://[^/\s]*@|_auth|authtoken|authident|password")


@dataclass
class Indexes:
    sandbox: dict[str, list[str]] = field(default_factory=dict)
    """The keys of a `sandbox` table that let them be used."""
    notes: list[str] = field(default_factory=list)

    def allow(self, key: str, value: str) -> None:
        if value not in self.sandbox.setdefault(key, []):
            self.sandbox[key].append(value)


async def find_indexes() -> Indexes:
    found = Indexes()
    sources = [("env", name, text, text.split()) for name in _VARIABLES if (text := os.environ.get(name))]
    for name in _FILES:
        if os.path.isfile(path := Path(name).expanduser()) and os.access(path, os.R_OK):
            text = path.read_text(errors="replace")
            sources.append(("read", name, text, _SETTING.findall(text)))
    for key, name, text, urls in sources:
        destinations = list(filter(None, map(Destination.of_url, urls)))
        if destinations and _LOGIN.search(text):
            found.notes.append(
                f"{name} names a package index and has a login in it, so the sandbox is not given it. "
                f'If `prepare` needs it, add {key} = ["{name}"] to the sandbox. The agent can then read it too.'
            )
        elif destinations and not name.startswith("/etc/"):
            found.allow(key, name)
        for destination in destinations:
            if await resolves_privately(destination):
                found.allow("network", str(destination))
    return found
