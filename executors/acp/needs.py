"""What each known agent needs inside a sandbox: its settings, its login, its variables and its model's hosts.

It gets a home folder of its own, so its conversations, and whatever else it writes, stay with the ticket.
"""

import json
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import tomlkit

from executors.acp.presets import GEMINI_POLICY
from executors.acp.settings import read_settings, value_at
from executors.sandbox import NO_NEEDS, Needs
from schemas.hosts import Destination
from schemas.values import JsonObject

Env = Mapping[str, str]
_FOR_ANY_AGENT = ("NO_BROWSER",)
_CLAUDE_FILES = ("settings.json", "CLAUDE.md", "agents", "commands", "hooks", "output-styles", "rules", "skills")
_CODEX_FILES = ("config.toml", "AGENTS.md", "prompts", "rules")
_GEMINI_FILES = ("settings.json", "GEMINI.md", ".env", "google_accounts.json", "commands", "extensions", "policies")
_OPENCODE_PROVIDERS = {
    "anthropic": ("ANTHROPIC_API_KEY", "api.anthropic.com"),
    "openai": ("OPENAI_API_KEY", "api.openai.com", "chatgpt.com", "auth.openai.com"),
    "google": ("GEMINI_API_KEY", "generativelanguage.googleapis.com"),
    "openrouter": ("OPENROUTER_API_KEY", "openrouter.ai"),
    "deepseek": ("DEEPSEEK_API_KEY", "api.deepseek.com"),
    "groq": ("GROQ_API_KEY", "api.groq.com"),
    "mistral": ("MISTRAL_API_KEY", "api.mistral.ai"),
    "xai": ("XAI_API_KEY", "api.x.ai"),
    "opencode": ("OPENCODE_API_KEY", "opencode.ai"),
}
"""Each provider's key variable, followed by its hosts. Other providers are looked up in opencode's cached catalogue."""
_OPENCODE_STUB_INSTALL = {
    ".config/opencode/node_modules/.keep": "",
    ".config/opencode/package-lock.json": json.dumps(
        {"packages": {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}}
    ),
}
"""These files make opencode's plug-in library look installed. Otherwise it downloads the library at each start."""


def needs_of(agent: str | None, env: Env) -> Needs:
    """Return what the agent needs in a sandbox. `env` is the environment that it would have without one."""
    if not agent:
        return NO_NEEDS
    finders = {"claude": _claude, "codex": _codex, "opencode": _opencode, "gemini": _gemini}
    return finders[agent](env)


def _claude(env: Env) -> Needs:
    config_folder = _folder(env, "CLAUDE_CONFIG_DIR", ".claude")
    account = (config_folder if env.get("CLAUDE_CONFIG_DIR") else _home(env)) / ".claude.json"
    urls = [
        env.get("ANTHROPIC_BASE_URL"),
        value_at(_settings_or_none(config_folder / "settings.json"), "env", "ANTHROPIC_BASE_URL"),
    ]
    return Needs(
        destinations=_destinations(["api.anthropic.com", "platform.claude.com"], urls),
        variables=("ANTHROPIC_*", "CLAUDE_CODE_*", "DISABLE_*", "MAX_THINKING_TOKENS", *_FOR_ANY_AGENT),
        settings={
            ".claude/.claude.json": account,
            **{f".claude/{name}": config_folder / name for name in _CLAUDE_FILES},
        },
        logins={".claude/.credentials.json": config_folder / ".credentials.json"},
        home_variables={"CLAUDE_CONFIG_DIR": ".claude"},
    )


def _codex(env: Env) -> Needs:
    config_folder = _folder(env, "CODEX_HOME", ".codex")
    config = _settings_or_none(config_folder / "config.toml")
    is_readable = config is not None or not (config_folder / "config.toml").exists()
    provider = value_at(config, "model_providers", str(value_at(config, "model_provider")))
    urls = [env.get("OPENAI_BASE_URL"), value_at(config, "openai_base_url"), value_at(provider, "base_url")]
    key_variable = value_at(provider, "env_key")
    keys = [key_variable] if isinstance(key_variable, str) else []
    return Needs(
        destinations=_destinations(["api.openai.com", "chatgpt.com", "auth.openai.com"], urls),
        variables=("OPENAI_*", "CODEX_*", "DEFAULT_AUTH_REQUEST", *keys, *_FOR_ANY_AGENT),
        settings={f".codex/{name}": config_folder / name for name in _CODEX_FILES},
        files={".codex/config.toml": tomlkit.dumps(_codex_without_extra_traffic(config or {}))} if is_readable else {},
        logins={".codex/auth.json": config_folder / "auth.json"},
        home_variables={"CODEX_HOME": ".codex"},
    )


def _codex_without_extra_traffic(config: JsonObject) -> JsonObject:
    """Return Codex's settings with the features that call other hosts switched off.

    This has to be done in the file, because Codex syncs its plug-ins before it reads any variable that bide sets.
    """
    switched_off = {"features": {"plugins": False, "apps": False}, "analytics": {"enabled": False}}
    tables = {name: {**config.get(name, {}), **table} for name, table in switched_off.items()}
    return {**config, **tables, "check_for_update_on_startup": False}


def _opencode(env: Env) -> Needs:
    config_folder = _folder(env, "XDG_CONFIG_HOME", ".config") / "opencode"
    cache = _folder(env, "XDG_CACHE_HOME", ".cache") / "opencode"
    login = _folder(env, "XDG_DATA_HOME", ".local/share") / "opencode/auth.json"
    named = [Path(env["OPENCODE_CONFIG"])] if env.get("OPENCODE_CONFIG") else []
    configs = [
        _settings_or_none(file)
        for file in (
            config_folder / "config.json",
            config_folder / "opencode.json",
            config_folder / "opencode.jsonc",
            *named,
        )
    ]
    configs.append(_json_or_none(env.get("OPENCODE_CONFIG_CONTENT")))
    hosts, urls, variables = _opencode_providers(env, configs, _settings_or_none(login), cache / "models.json")
    settings = {f".config/opencode/{path.name}": path for path in config_folder.glob("*")}
    settings |= {f".cache/opencode/{name}": cache / name for name in ("models.json", "bin/rg")}
    settings[".local/state/opencode/model.json"] = (
        _folder(env, "XDG_STATE_HOME", ".local/state") / "opencode/model.json"
    )
    places = {"CONFIG": ".config", "CACHE": ".cache", "DATA": ".local/share", "STATE": ".local/state"}
    return Needs(
        read=tuple(named),
        destinations=_destinations(hosts, urls),
        variables=("OPENCODE_*", *variables, *re.findall(r"\{env:(\w+)\}", str(configs)), *_FOR_ANY_AGENT),
        settings=settings,
        files={} if (config_folder / "node_modules").is_dir() else _OPENCODE_STUB_INSTALL,
        logins={".local/share/opencode/auth.json": login},
        home_variables={f"XDG_{name}_HOME": place for name, place in places.items()},
    )


def _opencode_providers(
    env: Env, configs: list[Any], logins: Any, catalogue: Path
) -> tuple[list[str], list[Any], list[str]]:
    """Return the hosts, URLs and variables of the providers that the user has set up."""
    models = [value_at(config, key) for config in configs for key in ("model", "small_model")]
    names = {model.partition("/")[0] for model in models if isinstance(model, str)}
    if not names:
        names = {"opencode", *(name for name, (variable, *_) in _OPENCODE_PROVIDERS.items() if env.get(variable))}
        for table in (logins, *(value_at(config, "provider") for config in configs)):
            names.update(table if isinstance(table, dict) else ())
    hosts: list[str] = []
    variables: list[str] = []
    urls = [value_at(config, "provider", name, "options", "baseURL") for config in configs for name in names]
    catalogued = _settings_or_none(catalogue) if names - _OPENCODE_PROVIDERS.keys() else None
    for name in sorted(names):
        if name in _OPENCODE_PROVIDERS:
            variables.append(_OPENCODE_PROVIDERS[name][0])
            hosts += _OPENCODE_PROVIDERS[name][1:]
        else:
            variables += value_at(catalogued, name, "env") or []
            urls.append(value_at(catalogued, name, "api"))
    return hosts, urls, variables


def _gemini(env: Env) -> Needs:
    config_folder = _folder(env, "GEMINI_CLI_HOME", "") / ".gemini"
    hosts = ["generativelanguage.googleapis.com", "cloudcode-pa.googleapis.com", "oauth2.googleapis.com"]
    file = config_folder / "settings.json"
    settings, quiet = _settings_or_none(file) if file.exists() else {}, {"privacy": {"usageStatisticsEnabled": False}}
    return Needs(
        read=(GEMINI_POLICY,),
        destinations=_destinations(hosts, [env.get("GOOGLE_GEMINI_BASE_URL")]),
        variables=("GEMINI_*", "GOOGLE_API_KEY", "GOOGLE_CLOUD_PROJECT", "GOOGLE_GEMINI_BASE_URL", *_FOR_ANY_AGENT),
        settings={f".gemini/{name}": config_folder / name for name in _GEMINI_FILES},
        files={".gemini/settings.json": json.dumps(settings | quiet)} if isinstance(settings, dict) else {},
        logins={".gemini/oauth_creds.json": config_folder / "oauth_creds.json"},
        home_variables={"GEMINI_CLI_HOME": ""},
    )


def _home(env: Env) -> Path:
    return Path(env.get("HOME") or Path.home())


def _folder(env: Env, variable: str, usual_place: str) -> Path:
    """Return the folder that a variable names, or else its usual place in the home folder."""
    return Path(env.get(variable) or _home(env) / usual_place).absolute()


def _settings_or_none(file: Path) -> Any:
    """Read a settings file. Return None if it is broken, since the agent itself will complain of that."""
    try:
        return read_settings(file)
    except ValueError:
        return None


def _json_or_none(text: str | None) -> Any:
    try:
        return json.loads(text or "")
    except ValueError:
        return None


def _destinations(hosts: Iterable[str], urls: Iterable[Any]) -> tuple[Destination, ...]:
    """Return the hosts on the HTTPS port, and the destination of each URL that is set and valid."""
    named = [Destination.of_url(url) for url in urls if isinstance(url, str)]
    return (*(Destination(host, 443) for host in hosts), *filter(None, named))
