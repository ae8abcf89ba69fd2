"""Claude Code's set-up, key and subscription."""

import hashlib
import json
import re
import shlex
import subprocess
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path

import anyio

from executors.acp.inside.logins import Login, read_login, run_outside
from executors.acp.inside.plan import PLACEHOLDER, Plan, Route, fixed, table_at
from executors.acp.settings import value_at
from executors.protocol import LaunchError
from schemas.values import JsonObject

_KEYS = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_CUSTOM_HEADERS", "CLAUDE_CODE_OAUTH_TOKEN")
_OWN_FILES = ("CLAUDE.md", "agents", "commands", "hooks", "output-styles", "rules", "skills")
_OF_LOCAL_SETTINGS = ("enabledPlugins", "enabledMcpjsonServers", "enableAllProjectMcpServers")
_OF_A_PROJECT = re.compile(r"has[A-Z].*|(en|dis)abledMcp.*")
_CLOUDS = {
    "CLAUDE_CODE_USE_BEDROCK": ("AWS_*",),
    "CLAUDE_CODE_USE_VERTEX": ("CLOUD_ML_REGION", "VERTEX_REGION_*", "GOOGLE_*", "GCLOUD_PROJECT"),
    "CLAUDE_CODE_USE_FOUNDRY": ("ANTHROPIC_FOUNDRY_*",),
}
_WITHOUT_THE_LOGIN = """\
#!/bin/sh
case $SHELL in *bash | *zsh) shell=$SHELL ;; *) shell=bash ;; esac
exec bwrap --dev-bind / / --tmpfs {folder} "$shell" -c "$1"
"""
"""Claude starts each command, hook and MCP server through this."""


def plan_for_claude(plan: Plan) -> None:
    folder = plan.folder("CLAUDE_CONFIG_DIR", ".claude")
    account_file = (folder if plan.env.get("CLAUDE_CONFIG_DIR") else plan.home) / ".claude.json"
    settings, account = plan.load(folder / "settings.json"), plan.load(account_file)
    local = plan.load(plan.source / ".claude/settings.local.json")
    # Claude lets the variables in its settings win over those that it is started with.
    own_variables = {name: str(value) for name, value in (table_at(settings, "env") | table_at(local, "env")).items()}
    plan.env = {**plan.env, **own_variables}
    plan.key_variables += _KEYS
    plan.home_variables["CLAUDE_CONFIG_DIR"] = ".claude"
    plan.settings[".claude/.credentials.json"] = plan.private / "none"
    plan.pass_on("ANTHROPIC_*", "CLAUDE_CODE_*", "DISABLE_*", "MAX_THINKING_TOKENS", "MCP_*")
    plan.reach("api.anthropic.com", "platform.claude.com")
    _reach_the_model(plan, folder, settings.pop("apiKeyHelper", None), account.pop("primaryApiKey", None))
    settings |= {name: local[name] for name in _OF_LOCAL_SETTINGS if name in local and name not in settings}
    settings["enabledPlugins"] = table_at(settings, "enabledPlugins") | table_at(local, "enabledPlugins")
    settings["env"] = {
        name: plan.variables.get(name, value) for name, value in own_variables.items() if name not in _KEYS
    }
    _bring_its_files(plan, folder, settings)
    kept = {name: value for name, value in settings["env"].items() if name in plan.variables}
    inside = plan.without_secrets(
        settings | {"env": {k: v for k, v in settings["env"].items() if k not in kept}}, folder / "settings.json"
    )
    plan.write_json(".claude/settings.json", inside | {"env": inside["env"] | kept})
    _bring_its_account(plan, account, account_file)


def _reach_the_model(plan: Plan, folder: Path, helper: object, stored_key: object) -> None:
    env, url = plan.env, plan.env.get("ANTHROPIC_BASE_URL") or "https://api.anthropic.com"
    if cloud := next((name for name in _CLOUDS if env.get(name, "0").lower() not in ("", "0", "false")), None):
        _reach_a_cloud(plan, cloud)
        return
    name = "ANTHROPIC_AUTH_TOKEN" if env.get("ANTHROPIC_AUTH_TOKEN") else "ANTHROPIC_API_KEY"
    key = fixed(env[name]) if env.get(name) else None
    if key is None and isinstance(helper, str):
        name, key = "ANTHROPIC_AUTH_TOKEN", partial(_ask_the_helper, helper, plan)
    if key is None and isinstance(stored_key, str) and not env.get("CLAUDE_CODE_OAUTH_TOKEN"):
        key = fixed(stored_key)
    if key is None:
        plan.reach(url)
        _bring_the_subscription(plan, folder)
        return
    lines = [line.partition(":") for line in env.get("ANTHROPIC_CUSTOM_HEADERS", "").splitlines()]
    headers = {header.strip(): value.strip() for header, _, value in lines if value}
    if name == "ANTHROPIC_AUTH_TOKEN" and (env.get("ANTHROPIC_API_KEY") or not env.get(name)):
        headers["x-api-key"] = env.get("ANTHROPIC_API_KEY") or PLACEHOLDER
    plan.variables.pop("ANTHROPIC_CUSTOM_HEADERS", None)
    plan.variables["ANTHROPIC_BASE_URL"] = plan.through_the_gateway(Route(url, key, headers))
    plan.hold_back(name)


async def _ask_the_helper(helper: str, plan: Plan) -> str:
    ran = await anyio.run_process(helper, cwd=plan.home, env=plan.env, stdin=subprocess.DEVNULL, check=False)
    if ran.returncode:
        raise LaunchError(f"Claude's apiKeyHelper exited with status {ran.returncode}. Try it in a terminal.")
    return ran.stdout.decode(errors="replace").strip()


def _reach_a_cloud(plan: Plan, cloud: str) -> None:
    """Each request is signed with the cloud's own credentials, which a gateway cannot add."""
    env = plan.env
    plan.pass_on(*_CLOUDS[cloud], secrets_too=True)
    plan.reach(*(value for name, value in env.items() if re.fullmatch(r"ANTHROPIC_\w+_BASE_URL", name)))
    if cloud == "CLAUDE_CODE_USE_BEDROCK":
        region = env.get("AWS_REGION") or env.get("AWS_DEFAULT_REGION") or "us-east-1"
        plan.reach(
            *(f"{service}.{region}.amazonaws.com" for service in ("bedrock-runtime", "bedrock", "sts", "portal.sso"))
        )
        files = [
            plan.home / ".aws",
            *(Path(env[it]) for it in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE") if it in env),
        ]
        if env.get("AWS_BEARER_TOKEN_BEDROCK") or env.get("AWS_SECRET_ACCESS_KEY"):
            files = []
        for file in filter(Path.exists, files):
            plan.show(file)
            plan.secrets_inside.append(str(file))
    elif cloud == "CLAUDE_CODE_USE_VERTEX":
        plan.reach_vertex(env.get("CLOUD_ML_REGION"))
    elif resource := env.get("ANTHROPIC_FOUNDRY_RESOURCE"):
        plan.reach(f"{resource}.services.ai.azure.com")


def _bring_the_subscription(plan: Plan, folder: Path) -> None:
    """Anthropic's terms let only Claude Code use its token, so its requests go straight to Anthropic."""
    shown = plan.private / "login/.credentials.json"
    file = Path(plan.env.get("CLAUDE_SECURESTORAGE_CONFIG_DIR") or folder) / ".credentials.json"
    refresh = partial(run_outside, [*plan.program, "--cli", "mcp", "get", "none"], plan.env) if plan.program else None
    login = Login(file, shown, _only_its_access_token, lambda it: value_at(it, "claudeAiOauth", "expiresAt"), refresh)
    if token := plan.env.get("CLAUDE_CODE_OAUTH_TOKEN"):
        login.read = lambda _: {
            "claudeAiOauth": {"accessToken": token, "expiresAt": None, "scopes": ["user:inference"]}
        }
    elif sys.platform == "darwin":
        login.read = partial(_from_the_keychain, plan.env.get("CLAUDE_CONFIG_DIR"))
    elif not value_at(read_login(file), "claudeAiOauth"):
        return
    plan.login = login
    plan.variables["CLAUDE_SECURESTORAGE_CONFIG_DIR"] = str(shown.parent)
    plan.variables.pop("CLAUDE_CODE_SHELL_PREFIX", None)
    hidden = "hidden from its commands" if plan.can_nest else "which its commands can read"
    plan.secrets_inside.append(f"the subscription's {'token' if token else 'short-lived token'}, {hidden}")
    if plan.can_nest:
        (script := plan.private / "shell").write_text(_WITHOUT_THE_LOGIN.format(folder=shlex.quote(str(shown.parent))))
        script.chmod(0o755)
        plan.variables["CLAUDE_CODE_SHELL_PREFIX"] = str(script)
    if table_at(read_login(file), "mcpOAuth"):
        plan.left_out.append("the logins of its MCP servers")


def _only_its_access_token(login: JsonObject) -> JsonObject:
    return {"claudeAiOauth": table_at(login, "claudeAiOauth") | {"refreshToken": None}}


def _from_the_keychain(config_folder: str | None, file: Path) -> JsonObject:
    suffix = f"-{hashlib.sha256(config_folder.encode()).hexdigest()[:8]}" if config_folder else ""
    command = ["/usr/bin/security", "find-generic-password", "-w", "-s", f"Claude Code-credentials{suffix}"]
    with suppress(OSError, ValueError, subprocess.SubprocessError):
        return table_at(json.loads(subprocess.run(command, capture_output=True, check=True, timeout=30).stdout))
    return read_login(file)


def _bring_its_files(plan: Plan, folder: Path, settings: JsonObject) -> None:
    plan.bring(".claude", folder, *_OWN_FILES)
    plan.bring_each(".claude/plugins", folder / "plugins", but=["data"])
    records = json.dumps(
        [plan.load(folder / "plugins" / name) for name in ("installed_plugins.json", "known_marketplaces.json")]
    )
    for written in re.findall(r'"install(?:Path|Location)": ("(?:[^"\\]|\\.)*")', records):
        plan.show(Path(json.loads(written)))
    for written in re.findall(r'"command": ("(?:[^"\\]|\\.)*")', json.dumps(settings.get("hooks"))):
        plan.show_scripts(json.loads(written))
    # Git ignores the notes that are the user's own, so no worktree has them.
    if (own_notes := plan.source / "CLAUDE.local.md").is_file():
        plan.files[".claude/CLAUDE.md"] = "\n\n".join(
            file.read_text(errors="replace") for file in (folder / "CLAUDE.md", own_notes) if file.is_file()
        )
        plan.show_imports(own_notes)
    memory = folder / "projects" / re.sub(r"[^a-zA-Z0-9]", "-", str(plan.source)) / "memory"
    if chosen := settings.get("autoMemoryDirectory"):
        memory = plan.home / str(chosen).removeprefix("~/")
    if memory.is_dir():
        plan.show(memory)
        settings["autoMemoryDirectory"] = str(memory)
    if plan.login:
        denied = table_at(settings, "permissions").get("deny") or []
        settings["permissions"] = table_at(settings, "permissions") | {
            "deny": [*denied, f"Read(/{plan.private}/login/**)"]
        }


def _bring_its_account(plan: Plan, account: JsonObject, file: Path) -> None:
    """What Claude remembers of other projects stays outside, and what it knows of this one holds for the workspace."""
    project = table_at(account, "projects", str(plan.source))
    servers = plan.bring_mcp_servers(table_at(account, "mcpServers") | table_at(project, "mcpServers"))
    account["projects"] = {
        str(plan.workspace): {key: it for key, it in project.items() if _OF_A_PROJECT.fullmatch(key)}
    }
    for name in ("mcpServers", "customApiKeyResponses"):
        account.pop(name, None)
    plan.write_json(".claude/.claude.json", plan.without_secrets(account, file) | {"mcpServers": servers})
