"""opencode's set-up. Each provider that has a key and a known address goes through the gateway."""

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from executors.acp.inside.logins import Login, read_login
from executors.acp.inside.plan import PLACEHOLDER, Plan, Route, fixed, table_at
from executors.acp.settings import value_at
from schemas.values import JsonObject

_PROVIDERS = {
    "anthropic": ("ANTHROPIC_API_KEY", "https://api.anthropic.com/v1"),
    "openai": ("OPENAI_API_KEY", "https://api.openai.com/v1"),
    "google": ("GEMINI_API_KEY", "https://generativelanguage.googleapis.com/v1beta"),
    "openrouter": ("OPENROUTER_API_KEY", "https://openrouter.ai/api/v1"),
    "deepseek": ("DEEPSEEK_API_KEY", "https://api.deepseek.com"),
    "groq": ("GROQ_API_KEY", "https://api.groq.com/openai/v1"),
    "mistral": ("MISTRAL_API_KEY", "https://api.mistral.ai/v1"),
    "xai": ("XAI_API_KEY", "https://api.x.ai/v1"),
    "opencode": ("OPENCODE_API_KEY", "https://opencode.ai/zen/v1"),
}
"""Each provider's key variable and address. Other providers are looked up in opencode's cached catalogue."""
_CONFIGS = ("config.json", "opencode.json", "opencode.jsonc")
_OTHER_FILES = ("AGENTS.md", "package.json", "package-lock.json", "bun.lock")
_STUB_INSTALL = {
    ".config/opencode/node_modules/.keep": "",
    ".config/opencode/package-lock.json": json.dumps(
        {"packages": {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}}
    ),
}
"""These files make opencode's plug-in library look installed. Otherwise it downloads the library at each start."""
_LOGIN = ".local/share/opencode/auth.json"


def plan_for_opencode(plan: Plan) -> None:
    folder = plan.folder("XDG_CONFIG_HOME", ".config") / "opencode"
    cache = plan.folder("XDG_CACHE_HOME", ".cache") / "opencode"
    places = {"CONFIG": ".config", "CACHE": ".cache", "DATA": ".local/share", "STATE": ".local/state"}
    plan.home_variables |= {f"XDG_{name}_HOME": place for name, place in places.items()}
    plan.pass_on("OPENCODE_*")
    plan.key_variables += ["OPENCODE_CONFIG", "OPENCODE_CONFIG_CONTENT"]
    plan.bring(".config/opencode", folder, *_OTHER_FILES, *(path.name for path in folder.glob("*/")))
    plan.bring(".cache/opencode", cache, "models.json", "bin/rg")
    plan.bring(".local/state/opencode", plan.folder("XDG_STATE_HOME", ".local/state") / "opencode", "model.json")
    plan.bring(".claude", plan.home / ".claude", "CLAUDE.md", "skills")
    plan.bring(".agents", plan.home / ".agents", "skills")
    plan.files |= {} if (folder / "node_modules").is_dir() else _STUB_INSTALL
    plan.settings |= dict.fromkeys((_LOGIN, *(f".config/opencode/{it}" for it in _CONFIGS)), plan.private / "none")

    # Inside, what these files add up to is one file. Only the addresses of the gateway come after the project's own.
    config: JsonObject = {}
    for file in (
        *(folder / name for name in _CONFIGS),
        *map(Path, filter(None, [plan.variables.pop("OPENCODE_CONFIG", "")])),
    ):
        config = _merged(config, plan.load(file))
    last: JsonObject = {}
    with suppress(ValueError):
        last = table_at(json.loads(plan.variables.pop("OPENCODE_CONFIG_CONTENT", "")))
    of_the_project = _merged(*(plan.load(plan.source / name) for name in _CONFIGS[1:]))
    routed = _reach_the_models(plan, _merged(_merged(config, of_the_project), last), cache / "models.json")
    for name, settings in (("file", config), ("variable", last)):
        servers = plan.bring_mcp_servers(table_at(settings.pop("mcp", None)))
        inside = plan.without_secrets(_merged(settings, {"provider": routed}), "its settings") | {"mcp": servers}
        plan.pass_on(*re.findall(r"\{env:(\w+)\}", json.dumps(inside)))
        if name == "file":
            plan.write_json(".config/opencode/opencode.json", inside)
        else:
            plan.variables["OPENCODE_CONFIG_CONTENT"] = json.dumps(inside)


def _merged(under: Any, over: Any) -> Any:
    if not (isinstance(under, dict) and isinstance(over, dict)):
        return over
    return under | {name: _merged(under.get(name), value) for name, value in over.items()}


def _filled_in(plan: Plan, value: Any) -> str:
    """Return a setting with what its `{env:NAME}` and `{file:PATH}` stand for."""

    def content(found: re.Match[str]) -> str:
        if found[1] == "env":
            return plan.env.get(found[2], "")
        start = plan.home if found[2].startswith("~/") else plan.folder("XDG_CONFIG_HOME", ".config") / "opencode"
        file = start / found[2].removeprefix("~/")
        return file.read_text(errors="replace").strip() if file.is_file() else ""

    return re.sub(r"\{(env|file):([^}]+)\}", content, value) if isinstance(value, str) else ""


def _reach_the_models(plan: Plan, config: JsonObject, catalogue: Path) -> JsonObject:
    """Return the settings that send each provider to the gateway."""
    file = plan.folder("XDG_DATA_HOME", ".local/share") / "opencode/auth.json"
    logins, routed, kept_inside = read_login(file), {}, []
    names = {*logins, *table_at(config, "provider"), *(name for name, it in _PROVIDERS.items() if plan.env.get(it[0]))}
    chosen = {str(config[key]).partition("/")[0] for key in ("model", "small_model") if config.get(key)}
    names |= chosen or {"opencode"}
    catalogued = read_login(catalogue) if names - _PROVIDERS.keys() else {}
    for name in sorted(names):
        variable, usual_url = _PROVIDERS.get(name, ("", value_at(catalogued, name, "api")))
        variables = [variable] if variable else value_at(catalogued, name, "env") or []
        options, login = table_at(config, "provider", name, "options"), table_at(logins, name)
        url = _filled_in(plan, options.get("baseURL")) or usual_url
        key = _filled_in(plan, options.get("apiKey")) or login.get("key") or plan.env.get("".join(variables[:1]))
        plan.key_variables += [*variables, *re.findall(r"\{env:(\w+)\}", str(options.get("apiKey")))]
        has_only_a_key = url and login.get("type", "api") == "api" and len(variables) <= 1
        if has_only_a_key and (key or options.get("baseURL")):
            headers = {header: _filled_in(plan, value) for header, value in table_at(options, "headers").items()}
            address = plan.through_the_gateway(Route(url, fixed(key) if key else None, headers))
            own = {"baseURL": address, "apiKey": PLACEHOLDER, "headers": dict.fromkeys(headers, PLACEHOLDER)}
            routed[name] = {"options": own}
        elif name in chosen or not chosen:
            plan.reach(url, *(("chatgpt.com", "auth.openai.com") if name == "openai" else ()))
            plan.pass_on(*variables, secrets_too=True)
            kept_inside += [name] if login else []
    if kept_inside:
        _bring_logins(plan, file, kept_inside)
    return routed


def _bring_logins(plan: Plan, file: Path, names: list[str]) -> None:
    """opencode has no way to refresh a login without calling a model, so one that has run out stays so."""

    def without_refresh_tokens(logins: JsonObject) -> JsonObject:
        # Copilot's never changes, and is what its requests carry.
        kept = {name: table_at(logins, name) for name in names}
        return {
            name: it | {"refresh": ""} if "refresh" in it and "copilot" not in name else it for name, it in kept.items()
        }

    plan.links[_LOGIN] = shown = plan.private / "login/auth.json"
    plan.login = Login(file, shown, without_refresh_tokens, lambda _: None)
    plan.secrets_inside += [f"the token of your login to {name}" for name in names]
