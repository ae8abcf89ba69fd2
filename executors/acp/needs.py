"""What each known agent needs inside a sandbox: its settings, its login, its variables and its model's hosts.

It gets a home folder of its own, so its conversations, and whatever else it writes, stay with the ticket.
"""

import json
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import tomlkit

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
"""Each provider's variable, then its hosts. Others are looked up in the catalogue that opencode has cached."""
_OPENCODE_INSTALLED = {
    ".config/opencode/node_modules/.keep": "",
    ".config/opencode/package-lock.json": json.dumps(
        {"packages": {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}}
    ),
}
"""Without these it downloads its plug-in library at each start, though it has no plug-in to use it."""


def needs_of(agent: str | None, env: Env) -> Needs:
    """`env` is the environment that the agent would have with no sandbox."""
    return (
        {"claude": _claude, "codex": _codex, "opencode": _opencode, "gemini": _gemini}[agent](env)
        if agent
        else NO_NEEDS
    )


def _claude(env: Env) -> Needs:
    own = _folder(env, "CLAUDE_CONFIG_DIR", ".claude")
    account = (own if env.get("CLAUDE_CONFIG_DIR") else _home(env)) / ".claude.json"
    urls = [env.get("ANTHROPIC_BASE_URL"), value_at(_settings(own / "settings.json"), "env", "ANTHROPIC_BASE_URL")]
    return Needs(
        destinations=_at(["api.anthropic.com", "platform.claude.com"], urls),
        variables=("ANTHROPIC_*", "CLAUDE_CODE_*", "DISABLE_*", "MAX_THINKING_TOKENS", *_FOR_ANY_AGENT),
        settings={".claude/.claude.json": account, **{f".claude/{name}": own / name for name in _CLAUDE_FILES}},
        logins={".claude/.credentials.json": own / ".credentials.json"},
        home_variables={"CLAUDE_CONFIG_DIR": ".claude"},
    )


def _codex(env: Env) -> Needs:
    own = _folder(env, "CODEX_HOME", ".codex")
    config = _settings(own / "config.toml")
    is_readable = config is not None or not (own / "config.toml").exists()
    provider = value_at(config, "model_providers", str(value_at(config, "model_provider")))
    urls = [env.get("OPENAI_BASE_URL"), value_at(config, "openai_base_url"), value_at(provider, "base_url")]
    keys = [key for key in [value_at(provider, "env_key")] if isinstance(key, str)]
    return Needs(
        destinations=_at(["api.openai.com", "chatgpt.com", "auth.openai.com"], urls),
        variables=("OPENAI_*", "CODEX_*", "DEFAULT_AUTH_REQUEST", *keys, *_FOR_ANY_AGENT),
        settings={f".codex/{name}": own / name for name in _CODEX_FILES},
        files={".codex/config.toml": tomlkit.dumps(_quiet_codex(config or {}))} if is_readable else {},
        logins={".codex/auth.json": own / "auth.json"},
        home_variables={"CODEX_HOME": ".codex"},
    )


def _quiet_codex(config: JsonObject) -> JsonObject:
    """Its settings, without what calls other hosts. It syncs its plug-ins before it reads any variable of bide's."""
    quiet = {"features": {"plugins": False, "apps": False}, "analytics": {"enabled": False}}
    quiet_tables = {name: {**config.get(name, {}), **table} for name, table in quiet.items()}
    return {**config, **quiet_tables, "check_for_update_on_startup": False}


def _opencode(env: Env) -> Needs:
    own = _folder(env, "XDG_CONFIG_HOME", ".config") / "opencode"
    cache = _folder(env, "XDG_CACHE_HOME", ".cache") / "opencode"
    login = _folder(env, "XDG_DATA_HOME", ".local/share") / "opencode/auth.json"
    named = [Path(env["OPENCODE_CONFIG"])] if env.get("OPENCODE_CONFIG") else []
    configs = [_settings(file) for file in (own / "config.json", own / "opencode.json", own / "opencode.jsonc", *named)]
    configs.append(_parsed(env.get("OPENCODE_CONFIG_CONTENT")))
    hosts, urls, variables = _opencode_providers(env, configs, _settings(login), cache / "models.json")
    settings = {f".config/opencode/{path.name}": path for path in own.glob("*")}
    settings |= {f".cache/opencode/{name}": cache / name for name in ("models.json", "bin/rg")}
    settings[".local/state/opencode/model.json"] = (
        _folder(env, "XDG_STATE_HOME", ".local/state") / "opencode/model.json"
    )
    places = {"CONFIG": ".config", "CACHE": ".cache", "DATA": ".local/share", "STATE": ".local/state"}
    return Needs(
        read=tuple(named),
        destinations=_at(hosts, urls),
        variables=("OPENCODE_*", *variables, *re.findall(r"\{env:(\w+)\}", str(configs)), *_FOR_ANY_AGENT),
        settings=settings,
        files={} if (own / "node_modules").is_dir() else _OPENCODE_INSTALLED,
        logins={".local/share/opencode/auth.json": login},
        home_variables={f"XDG_{name}_HOME": place for name, place in places.items()},
    )


def _opencode_providers(
    env: Env, configs: list[Any], logins: Any, catalogue: Path
) -> tuple[list[str], list[Any], list[str]]:
    """The hosts, addresses and variables of the providers that the user has set up."""
    models = [value_at(config, key) for config in configs for key in ("model", "small_model")]
    names = {model.partition("/")[0] for model in models if isinstance(model, str)}
    if not names:
        names = {"opencode", *(name for name, (variable, *_) in _OPENCODE_PROVIDERS.items() if env.get(variable))}
        for table in (logins, *(value_at(config, "provider") for config in configs)):
            names.update(table if isinstance(table, dict) else ())
    hosts: list[str] = []
    variables: list[str] = []
    urls = [value_at(config, "provider", name, "options", "baseURL") for config in configs for name in names]
    others = _settings(catalogue) if names - _OPENCODE_PROVIDERS.keys() else None
    for name in sorted(names):
        if name in _OPENCODE_PROVIDERS:
            variables.append(_OPENCODE_PROVIDERS[name][0])
            hosts += _OPENCODE_PROVIDERS[name][1:]
        else:
            variables += value_at(others, name, "env") or []
            urls.append(value_at(others, name, "api"))
    return hosts, urls, variables


def _gemini(env: Env) -> Needs:
    own = _folder(env, "GEMINI_CLI_HOME", "") / ".gemini"
    hosts = ["generativelanguage.googleapis.com", "cloudcode-pa.googleapis.com", "oauth2.googleapis.com"]
    return Needs(
        destinations=_at(hosts, [env.get("GOOGLE_GEMINI_BASE_URL")]),
        variables=("GEMINI_*", "GOOGLE_API_KEY", "GOOGLE_CLOUD_PROJECT", "GOOGLE_GEMINI_BASE_URL", *_FOR_ANY_AGENT),
        settings={f".gemini/{name}": own / name for name in _GEMINI_FILES},
        logins={".gemini/oauth_creds.json": own / "oauth_creds.json"},
        home_variables={"GEMINI_CLI_HOME": ""},
    )


def _home(env: Env) -> Path:
    return Path(env.get("HOME") or Path.home())


def _folder(env: Env, variable: str, usual_place: str) -> Path:
    return Path(env.get(variable) or _home(env) / usual_place).absolute()


def _settings(file: Path) -> Any:
    """None for a broken file, which the agent itself will complain of."""
    try:
        return read_settings(file)
    except ValueError:
        return None


def _parsed(text: str | None) -> Any:
    try:
        return json.loads(text or "")
    except ValueError:
        return None


def _at(hosts: Iterable[str], urls: Iterable[Any]) -> tuple[Destination, ...]:
    named = [Destination.of_url(url) for url in urls if isinstance(url, str)]
    return (*(Destination(host, 443) for host in hosts), *filter(None, named))
