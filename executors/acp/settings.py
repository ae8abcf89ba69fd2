"""Reads an agent's own settings, and finds what they let it do without asking. The gate never sees those calls."""

import json
import re
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any


def read_settings(file: Path) -> Any:
    """Parse a TOML or JSON file. Return None if it is missing, and raise ValueError if it cannot be read."""
    try:
        text = file.read_text(encoding="utf-8-sig") if file.is_file() else None
        if text is None or file.suffix == ".toml":
            return text and tomllib.loads(text)
        # These agents accept JSON with comments and trailing commas. Strings are matched too, to leave them intact.
        for extra in (r"//[^\n]*|/\*.*?\*/", r",(?=\s*[]}])"):
            text = re.sub(rf'(?s)("(?:\\.|[^"\\])*")|{extra}', lambda match: match[1] or "", text)
        return json.loads(text)
    except (OSError, ValueError) as error:
        raise ValueError(f"{file} cannot be read ({error}). Correct it.") from None


def value_at(table: Any, *keys: str) -> Any:
    """Follow the keys through nested tables and return the value, or None if any of them is missing."""
    for key in keys:
        table = table.get(key) if isinstance(table, dict) else None
    return table


Env = Mapping[str, str]


def allow_lists(agent: str | None, project: Path, env: Env) -> Iterator[str]:
    """Yield a warning for each allow-list in the agent's settings, naming the file that it is in."""
    home = Path(env.get("HOME") or Path.home())
    finders = {"claude": _claude, "codex": _codex, "opencode": _opencode, "gemini": _gemini}
    if not agent:
        return
    for file, key, entries in finders[agent](project, home, env):
        if entries:
            listed = entries if isinstance(entries, list) else [entries]
            yield f"{file} lets it act without asking ({key}): {', '.join(map(str, listed))}"


AllowLists = Iterator[tuple[Path, str, Any]]
"""Each item is a settings file, a key in that file, and what the key allows, which may be nothing."""


def _claude(project: Path, home: Path, env: Env) -> AllowLists:
    config_folder = Path(env.get("CLAUDE_CONFIG_DIR") or home / ".claude")
    for file in (
        config_folder / "settings.json",
        project / ".claude/settings.json",
        project / ".claude/settings.local.json",
    ):
        settings = read_settings(file)
        yield file, "permissions.allow", value_at(settings, "permissions", "allow")
        if (
            value_at(settings, "sandbox", "enabled")
            and value_at(settings, "sandbox", "autoAllowBashIfSandboxed") is not False
        ):
            yield file, "sandbox.autoAllowBashIfSandboxed", "commands in its sandbox"


def _codex(project: Path, home: Path, env: Env) -> AllowLists:
    for folder in (Path(env.get("CODEX_HOME") or home / ".codex"), project / ".codex"):
        for file in sorted(folder.glob("rules/*.rules")):
            rules = re.findall(r"(?s)prefix_rule\((.*?)\)\s*(?:\n|$)", file.read_text(errors="replace"))
            allowed = [rule for rule in rules if not re.search(r"decision\s*=\s*.(prompt|forbidden)", rule)]
            yield file, "prefix_rule", [found for rule in allowed for found in re.findall(r"\[.*?\]", rule)[:1]]


def _opencode(project: Path, home: Path, env: Env) -> AllowLists:
    config_folder = Path(env.get("XDG_CONFIG_HOME") or home / ".config") / "opencode"
    for file in (
        folder / f"opencode.{extension}" for folder in (config_folder, project) for extension in ("json", "jsonc")
    ):
        settings = read_settings(file)
        yield file, "permission", _opencode_allowed(value_at(settings, "permission"))
        agents = value_at(settings, "agent")
        for name in agents if isinstance(agents, dict) else ():
            yield file, f"agent.{name}.permission", _opencode_allowed(value_at(agents, name, "permission"))


def _opencode_allowed(permission: Any, path: str = "") -> list[str]:
    """List the keys that are set to "allow" in opencode's nested permission tables."""
    if isinstance(permission, dict):
        return [
            found for key, inner in permission.items() for found in _opencode_allowed(inner, f"{path} {key}".strip())
        ]
    return [path or "everything"] if permission == "allow" else []


def _gemini(project: Path, home: Path, env: Env) -> AllowLists:
    for folder in (home / ".gemini", project / ".gemini"):
        yield (
            folder / "settings.json",
            "tools.allowed",
            value_at(read_settings(folder / "settings.json"), "tools", "allowed"),
        )
        for file in sorted(folder.glob("policies/*.toml")):
            allowed = [
                rule for rule in value_at(read_settings(file), "rule") or () if value_at(rule, "decision") == "allow"
            ]
            yield file, "rule", [rule.get("commandPrefix") or rule.get("toolName") for rule in allowed]
