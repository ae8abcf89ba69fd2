"""Keeps `bide mcp` from a ticket's agent, with or without a sandbox.

A person adds that server to their own agent, whose settings a ticket's agent then inherits. With it, a ticket could
submit and read other tickets with no signal being judged. It is known by its command, since it may have any name.
"""

import json
import re
import shlex
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from executors.acp.calls import SERVER
from executors.acp.presets import Env, Preset
from executors.acp.settings import read_settings, value_at
from schemas.values import JsonObject

_BIDE = re.compile(r"(.*/)?bide(\[.*\])?((@|==).*)?|orchestrator\.ui\.cli\.main")
_PROJECT_OPTION = "--project"


def command_of(server: Any) -> list[str]:
    """Return the words of the command that starts a server, in the settings of any agent."""
    command, arguments = value_at(server, "command"), value_at(server, "args")
    words = [
        *(command if isinstance(command, list) else [command]),
        *(arguments if isinstance(arguments, list) else ()),
    ]
    return [word for word in words if isinstance(word, str)]


def is_bide_mcp(server: Any) -> bool:
    """The command may go through a launcher such as `uvx`, or be a line for a shell."""
    words = command_of(server)
    lines = [words]
    for word in words:
        with suppress(ValueError):
            lines.append(shlex.split(word.replace(";", " ; ")))
    return any(_BIDE.fullmatch(word) and _is_mcp(line[at + 1 :]) for line in lines for at, word in enumerate(line))


def _is_mcp(arguments: list[str]) -> bool:
    first = "".join(arguments[:1])
    skipped = 2 if first == _PROJECT_OPTION else 1 if first.startswith(f"{_PROJECT_OPTION}=") else 0
    return arguments[skipped : skipped + 1] == ["mcp"]


def without_bide_mcp(preset: Preset, agent: str | None, env: Env, folders: Iterable[Path]) -> Preset:
    """Return a preset that switches off each such server in the user's settings and in those of the folders."""
    home = Path(env.get("HOME") or Path.home())
    places = list(dict.fromkeys(place for folder in folders for place in (folder, *folder.parents)))
    ways = {"claude": _for_claude, "codex": _for_codex, "opencode": _for_opencode, "gemini": _for_gemini}
    return ways[agent](preset, env, home, places) if agent else preset


def _read(file: Path) -> Any:
    """The agent itself says what is wrong with a file that cannot be read."""
    with suppress(ValueError):
        return read_settings(file)
    return None


def _table(settings: Any, *keys: str) -> JsonObject:
    found = value_at(settings, *keys)
    return found if isinstance(found, dict) else {}


def _ours(tables: Iterable[Mapping[str, Any]]) -> list[tuple[str, Any]]:
    return [(name, server) for table in tables for name, server in table.items() if is_bide_mcp(server)]


def _for_claude(preset: Preset, env: Env, home: Path, places: list[Path]) -> Preset:
    account = _read(Path(env.get("CLAUDE_CONFIG_DIR") or home, ".claude.json"))
    settings = [account, *(value_at(account, "projects", str(place)) for place in places)]
    settings += [_read(place / ".mcp.json") for place in places]
    found = _ours(_table(it, "mcpServers") for it in settings)
    # The turn's own server replaces one of the same name, which therefore must not be denied.
    denied = [{"serverName": name} for name, _ in found if name != SERVER]
    if not denied:
        return preset
    options = preset.meta["claudeCode"]["options"]
    options = options | {"settings": options["settings"] | {"deniedMcpServers": denied}}
    return replace(preset, meta=preset.meta | {"claudeCode": {"options": options}})


def _for_codex(preset: Preset, env: Env, home: Path, places: list[Path]) -> Preset:
    folders = [Path(env.get("CODEX_HOME") or home / ".codex"), *(place / ".codex" for place in places)]
    names = {name for name, _ in _ours(_table(_read(folder / "config.toml"), "mcp_servers") for folder in folders)}
    # In a sandbox the user's entry is gone, and Codex refuses one that has no command.
    off = {f"mcp_servers.{name}": {"command": "false", "enabled": False} for name in sorted(names - {SERVER})}

    def variables(given: Env) -> Env:
        usual = preset.env(given)
        # Otherwise Codex would keep the user's server of that name, and drop the turn's own.
        replaces = {"DISABLE_MCP_CONFIG_FILTERING": "true"} if SERVER in names else {}
        return {**usual, **replaces, "CODEX_CONFIG": json.dumps(json.loads(usual["CODEX_CONFIG"]) | off)}

    return replace(preset, env=variables) if names else preset


def _inline_config(env: Env) -> JsonObject | None:
    with suppress(ValueError):
        return _table(json.loads(env.get("OPENCODE_CONFIG_CONTENT") or "{}"))
    return None


def _for_opencode(preset: Preset, env: Env, home: Path, places: list[Path]) -> Preset:
    folders = [Path(env.get("XDG_CONFIG_HOME") or home / ".config", "opencode"), *places]
    folders += [place / ".opencode" for place in (home, *places)]
    files = [folder / name for folder in folders for name in ("config.json", "opencode.json", "opencode.jsonc")]
    files += [Path(env["OPENCODE_CONFIG"])] if env.get("OPENCODE_CONFIG") else []
    found = _ours(_table(settings, "mcp") for settings in (*map(_read, files), _inline_config(env)))
    off = {name: {"type": "local", "command": ["false"], "enabled": False} for name, _ in found}

    def variables(given: Env) -> Env:
        inline = _inline_config(given)
        if inline is None:
            return preset.env(given)
        content = json.dumps(inline | {"mcp": _table(inline, "mcp") | off})
        return {**preset.env(given), "OPENCODE_CONFIG_CONTENT": content}

    return replace(preset, env=variables) if off else preset


def _for_gemini(preset: Preset, env: Env, home: Path, places: list[Path]) -> Preset:
    """Its command line can only list the servers that are allowed, and then its settings' own lists do not count."""
    folder = Path(env.get("GEMINI_CLI_HOME") or home, ".gemini")
    files = [folder / "settings.json", *(place / ".gemini/settings.json" for place in places)]
    settings = [_read(file) for file in (*files, *folder.glob("extensions/*/gemini-extension.json"))]
    tables = [_table(it, "mcpServers") for it in settings]
    ours = {name for name, _ in _ours(tables)} - {SERVER}
    if not ours:
        return preset
    names = {name for table in tables for name in table} - ours
    for it in settings:
        allowed, excluded = value_at(it, "mcp", "allowed"), value_at(it, "mcp", "excluded")
        names = {name for name in names if not isinstance(allowed, list) or name in allowed}
        names = {name for name in names if not isinstance(excluded, list) or name not in excluded}
    options = (f"--allowed-mcp-server-names={name}" for name in sorted({SERVER, *names}))
    return replace(preset, arguments=(*preset.arguments, *options))
