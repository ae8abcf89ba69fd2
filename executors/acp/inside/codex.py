"""Codex's set-up. Its key and its ChatGPT login both stay with the gateway."""

from functools import partial
from pathlib import Path

import tomlkit

from executors.acp.inside.logins import one_at_a_time, read_login, run_outside
from executors.acp.inside.plan import PLACEHOLDER, Plan, Route, fixed, table_at
from executors.acp.settings import value_at
from schemas.values import JsonObject

_KEYS = ("CODEX_API_KEY", "OPENAI_API_KEY")
_OWN_KEY = "BIDE_MODEL_KEY"
_OF_A_LOGIN = ("env_key", "experimental_bearer_token", "requires_openai_auth", "http_headers", "env_http_headers")
_INITIALIZE = {"method": "initialize", "params": {"clientInfo": {"name": "bide", "version": "1"}}}
_QUIET = {"features": {"plugins": False, "apps": False}, "analytics": {"enabled": False}}
"""These have to be in the file, because Codex syncs its plug-ins before it reads any variable that bide sets."""


def plan_for_codex(plan: Plan) -> None:
    folder = plan.folder("CODEX_HOME", ".codex")
    config = plan.load(folder / "config.toml")
    plan.home_variables["CODEX_HOME"] = ".codex"
    plan.settings[".codex/auth.json"] = plan.private / "none"
    plan.pass_on("OPENAI_*", "CODEX_*")
    plan.reach("api.openai.com", "chatgpt.com", "auth.openai.com")
    plan.bring(".codex", folder, "AGENTS.md", "AGENTS.override.md", "prompts", "rules")
    plan.bring_each(".codex/skills", folder / "skills", but=[".system"])
    plan.bring(".agents", plan.home / ".agents", "skills")
    _reach_the_model(plan, config, folder / "auth.json")
    servers = plan.bring_mcp_servers(table_at(config.pop("mcp_servers", None)))
    if table_at(config, "plugins"):
        plan.left_out.append("its plug-ins, which it would fetch again at each start")
    config = plan.without_secrets(config, folder / "config.toml") | {"mcp_servers": servers}
    config |= {name: table_at(config, name) | table for name, table in _QUIET.items()}
    plan.files[".codex/config.toml"] = tomlkit.dumps(config | {"check_for_update_on_startup": False})


def _reach_the_model(plan: Plan, config: JsonObject, login: Path) -> None:
    """Codex's own provider would try WebSockets and go round the gateway, so it is given one of bide's."""
    profile = value_at(config, "profiles", str(config.get("profile")))
    choosing = profile if value_at(profile, "model_provider") else config
    name = str(choosing.get("model_provider") or "openai")
    provider = table_at(config, "model_providers", name)
    if name == "openai":
        url = config.get("openai_base_url") or plan.env.get("OPENAI_BASE_URL")
        name, provider = "bide", {"name": "OpenAI", "base_url": url, "requires_openai_auth": True}
    plan.key_variables += [*_KEYS, provider.get("env_key") or "", *table_at(provider, "env_http_headers").values()]
    route = _route(plan, provider, config, login) if provider else None
    if route is None:
        plan.reach(provider.get("base_url"))
        if config.get("cli_auth_credentials_store") in ("keyring", "auto"):
            plan.left_out.append('a login in your keyring (set cli_auth_credentials_store = "file", and log in again)')
        return
    own = {key: value for key, value in provider.items() if key not in _OF_A_LOGIN}
    own |= {"base_url": plan.through_the_gateway(route), "env_key": _OWN_KEY, "supports_websockets": False}
    plan.variables[_OWN_KEY], choosing["model_provider"] = PLACEHOLDER, name
    config["model_providers"] = table_at(config, "model_providers") | {name: own}


def _route(plan: Plan, provider: JsonObject, config: JsonObject, file: Path) -> Route | None:
    """Return None if there is no key to add, so that Codex itself says what is missing."""
    url, login = provider.get("base_url"), read_login(file)
    named = {header: plan.env.get(name) for header, name in table_at(provider, "env_http_headers").items()}
    headers = {header: str(value) for header, value in (table_at(provider, "http_headers") | named).items() if value}
    key = plan.env.get(provider.get("env_key") or "") or provider.get("experimental_bearer_token")
    if not key and provider.get("requires_openai_auth"):
        if value_at(login, "tokens", "access_token") and not (
            login.get("OPENAI_API_KEY") or login.get("auth_mode") == "apikey"
        ):
            url = url or f"{str(config.get('chatgpt_base_url') or 'https://chatgpt.com/backend-api').rstrip('/')}/codex"
            headers["chatgpt-account-id"] = str(value_at(login, "tokens", "account_id") or "")
            return Route(url, partial(_access_token, file), headers, partial(_renew, plan, file))
        key = login.get("OPENAI_API_KEY") or next(filter(None, map(plan.env.get, _KEYS)), None)
    needs_a_key = provider.get("env_key") or provider.get("requires_openai_auth")
    if needs_a_key and not key:
        return None
    return Route(url or "https://api.openai.com/v1", fixed(key) if key else None, headers)


async def _access_token(file: Path) -> str:
    return str(value_at(read_login(file), "tokens", "access_token") or "")


async def _renew(plan: Plan, file: Path, refused: str) -> None:
    """Codex has no lock of its own. It refreshes an expired token unasked, so asking at once would do that twice."""
    async with one_at_a_time(file.parent):
        for insists in (False, True):
            if plan.program and await _access_token(file) == refused:
                request = {"method": "account/read", "params": {"refreshToken": insists}}
                await run_outside([*plan.program, "cli", "app-server"], plan.env, [_INITIALIZE, request])
