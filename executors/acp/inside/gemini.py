"""Gemini CLI's set-up, key and Google login."""

import re
from functools import partial
from pathlib import Path

from executors.acp.inside.logins import Login, run_outside
from executors.acp.inside.plan import Plan, Route, fixed, table_at
from executors.acp.presets import GEMINI_POLICY, HANDSHAKE
from executors.acp.settings import value_at
from executors.sandbox import is_a_secret
from schemas.values import JsonObject

_KEYS = ("GEMINI_API_KEY", "GOOGLE_API_KEY")
_OWN_FILES = ("GEMINI.md", "google_accounts.json", "commands", "extensions", "policies", "skills")
_ASSIGNMENT = re.compile(r"""(?m)^\s*(?:export\s+)?(\w+)\s*=\s*["']?([^"'\s#]*)""")


def plan_for_gemini(plan: Plan) -> None:
    folder = plan.folder("GEMINI_CLI_HOME", "") / ".gemini"
    settings, own = plan.load(folder / "settings.json"), folder / ".env"
    assigned = dict(_ASSIGNMENT.findall(own.read_text(errors="replace"))) if own.is_file() else {}
    plan.env = {**assigned, **plan.env}
    plan.key_variables += _KEYS
    plan.home_variables["GEMINI_CLI_HOME"] = ""
    plan.settings[".gemini/.env"] = plan.settings[".gemini/oauth_creds.json"] = plan.private / "none"
    plan.pass_on("GEMINI_*", "GOOGLE_CLOUD_*", "GOOGLE_GENAI_*", "GOOGLE_*_BASE_URL", *assigned)
    plan.left_out += [
        f"{name}, in {own}" for name, it in assigned.items() if is_a_secret(name, it) and name not in _KEYS
    ]
    plan.read.append(GEMINI_POLICY)
    plan.reach("generativelanguage.googleapis.com", "cloudcode-pa.googleapis.com", "oauth2.googleapis.com")
    plan.bring(".gemini", folder, *_OWN_FILES)
    plan.bring(".agents", plan.home / ".agents", "skills")
    _reach_the_model(plan, value_at(settings, "security", "auth", "selectedType"), folder / "oauth_creds.json")
    servers = plan.bring_mcp_servers(table_at(settings.pop("mcpServers", None)))
    quiet = {"privacy": {"usageStatisticsEnabled": False}, "mcpServers": servers}
    plan.write_json(".gemini/settings.json", plan.without_secrets(settings, folder / "settings.json") | quiet)


def _reach_the_model(plan: Plan, chosen: object, login: Path) -> None:
    env = plan.env
    if chosen == "vertex-ai" or (not chosen and env.get("GOOGLE_GENAI_USE_VERTEXAI", "").lower() == "true"):
        if env.get("GOOGLE_API_KEY"):
            _use_the_gateway(plan, "GOOGLE_API_KEY", "GOOGLE_VERTEX_BASE_URL", "https://aiplatform.googleapis.com")
        else:
            plan.reach_vertex(env.get("GOOGLE_CLOUD_LOCATION"))
    elif env.get("GEMINI_API_KEY") and chosen != "oauth-personal":
        _use_the_gateway(plan, "GEMINI_API_KEY", "GOOGLE_GEMINI_BASE_URL", "https://generativelanguage.googleapis.com")
    elif login.is_file():
        # Google's terms let only Gemini CLI use this login, so its requests go straight to Google.
        shown, refresh = plan.private / "login/oauth_creds.json", partial(run_outside, plan.program, env, [HANDSHAKE])
        plan.login = Login(
            login, shown, _only_its_access_token, lambda it: it.get("expiry_date"), refresh if plan.program else None
        )
        plan.links[".gemini/oauth_creds.json"] = shown
        plan.secrets_inside.append("the short-lived token of your Google login")
    else:
        plan.reach(env.get("GOOGLE_GEMINI_BASE_URL"))


def _use_the_gateway(plan: Plan, key: str, address: str, usual_url: str) -> None:
    plan.variables[address] = plan.through_the_gateway(Route(plan.env.get(address) or usual_url, fixed(plan.env[key])))
    plan.hold_back(key)


def _only_its_access_token(login: JsonObject) -> JsonObject:
    return {name: value for name, value in login.items() if name not in ("refresh_token", "id_token")}
