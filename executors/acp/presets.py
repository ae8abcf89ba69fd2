"""How to start each known agent so that it asks before it acts, and the ways in which each differs from the rest."""

import json
import re
import shlex
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from executors.acp.settings import read_settings, value_at
from executors.protocol import LaunchError
from schemas.values import JsonObject

Env = Mapping[str, str]
GEMINI_POLICY = Path(__file__).with_name("gemini.toml")
HANDSHAKE: JsonObject = {"method": "initialize", "params": {"protocolVersion": 1, "clientCapabilities": {}}}
_CLAUDE_ASKS = ["Bash", "Edit", "Write", "NotebookEdit", "WebFetch"]
_CLAUDE_NEVER = [
    # These would move it out of its workspace, or run a command that no rule for the shell sees.
    *("EnterWorktree", "ExitWorktree", "Monitor", "Workflow"),
    # These need a process that outlasts the turn, or reach other sessions.
    *("CronCreate", "CronDelete", "CronList", "ScheduleWakeup", "RemoteTrigger", "PushNotification"),
    *("ListAgents", "SendMessage"),
    # Leaving plan mode would change the mode in which it asks.
    *("EnterPlanMode", "ExitPlanMode"),
]
_CLAUDE_PERMISSIONS = {"ask": _CLAUDE_ASKS, "deny": ["Agent(isolation:*)", "Agent(run_in_background:true)"]}
_CLAUDE_OPTIONS: JsonObject = {
    "allowDangerouslySkipPermissions": False,
    "disallowedTools": _CLAUDE_NEVER,
    "settings": {"permissions": _CLAUDE_PERMISSIONS},
}
_CLAUDE_OPTIONS_FOR_PLANNING = _CLAUDE_OPTIONS | {
    "disallowedTools": [name for name in _CLAUDE_NEVER if name != "ExitPlanMode"],
    # It writes its plan to a file, and would have to ask about one outside the workspace.
    "settings": {"permissions": _CLAUDE_PERMISSIONS, "plansDirectory": "./.plans"},
}
_CLAUDE_ENV = {
    "ENABLE_TOOL_SEARCH": "false",
    "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1",
    # The gate takes each command to start in the workspace, so a `cd` must not outlast its line.
    "CLAUDE_BASH_MAINTAIN_PROJECT_WORKING_DIR": "1",
}
_CLAUDE_QUIET = ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL")
_OPENCODE_QUIET = ("OPENCODE_DISABLE_AUTOUPDATE", "OPENCODE_DISABLE_MODELS_FETCH", "OPENCODE_DISABLE_LSP_DOWNLOAD")
_OPENCODE_UNASKED = ("read", "grep", "glob", "list", "todowrite", "bide_*")
_WHERE_THE_SCHEDULER_RUNS = "where the scheduler runs and restart that"


@dataclass(frozen=True)
class Preset:
    """How to start and treat one agent. The defaults are for an agent that bide does not know."""

    command: tuple[str, ...] = ()
    arguments: tuple[str, ...] = ()
    """These are added even to a command of the user's."""
    install: str = ""
    login: str = "Log in to it from a terminal"
    env: Callable[[Env], Env] = lambda _: {}
    """Returns the variables to set for the agent, given the environment that it would otherwise get."""
    mode: str | None = None
    """The session mode to select once the session is open."""
    for_planning: JsonObject = field(default_factory=dict)
    """The fields that differ while it plans, if it has a mode of its own for that."""
    plan_option: str | None = None
    """The option of its session that has `plan` among its values."""
    meta: JsonObject = field(default_factory=dict)
    """Options of the agent's own, which are sent when a session is opened."""
    model_option: str | None = None
    """The option on its command line that chooses a model, if the protocol cannot."""
    asks_about: tuple[str, ...] = ("edit", "delete", "move", "execute")
    """The kinds of tool call that it must never finish without having asked."""
    quiet_switches: tuple[str, ...] = ()
    """Variables that are set inside a sandbox, to keep it from calling hosts other than its model's."""
    env_in_a_sandbox: Env = field(default_factory=dict)
    has_own_sandbox: bool = False
    reads_a_command_last: bool = False
    """Whether it looks for a slash command in the last part of a prompt, and not in the first."""
    takes_a_title: bool = False
    """Whether its conversation can be given a title."""
    usage: Literal["once for each call", "twice for each call", "at the end"] = "once for each call"
    """When it says how large the calls of its model are."""
    priced_as: Mapping[str, str] = field(default_factory=dict)
    """For each name that leaves the choice of model to the agent, the dearest one that it may choose."""
    counts_as_google_does: bool = False
    """Whether its input tokens include the cached ones, and its output tokens leave out its thoughts."""
    sends_only_titles: bool = False
    """Whether it leaves out the arguments of its calls."""
    says_its_errors: bool = False
    """Whether it gives an error as a message with no id, and then ends the prompt as if all were well."""
    hides_cut_offs: bool = False
    """Whether it ends a prompt in the usual way when its model has run into the limit on output."""

    def while_planning(self) -> "Preset":
        return replace(self, **self.for_planning)

    def in_a_sandbox(self, can_nest: bool) -> "Preset":
        """Return the preset as it must be to run inside bide's sandbox."""
        # Where sandboxes do not nest, Codex must run without its own. Its only such mode never asks.
        never_asks = self.has_own_sandbox and not can_nest
        extra_env = dict.fromkeys(self.quiet_switches, "1") | dict(self.env_in_a_sandbox)
        if never_asks:
            extra_env["INITIAL_AGENT_MODE"] = "agent-full-access"
        return replace(
            self, env=lambda env: {**self.env(env), **extra_env}, asks_about=() if never_asks else self.asks_about
        )


def _codex_env(env: Env) -> Env:
    try:
        users = dict(json.loads(env.get("CODEX_CONFIG") or "{}"))
    except (TypeError, ValueError):
        raise LaunchError("CODEX_CONFIG is not a JSON object. Correct it, or unset it.") from None
    # Without this grace, Codex misses an MCP server that takes over a second to start.
    config = {"mcp_optional_startup_grace_ms": 10_000} | users
    # Its subagents and its goals would go on working after their turn.
    config |= {"features.multi_agent": False, "features.goals": False}
    # With most models, bide's own tools would be hidden behind a search.
    config |= {"features.code_mode.direct_only_tool_namespaces": ["mcp__bide"]}
    variables = {"INITIAL_AGENT_MODE": "read-only", "CODEX_CONFIG": json.dumps(config)}
    if (env.get("CODEX_API_KEY") or env.get("OPENAI_API_KEY")) and not env.get("DEFAULT_AUTH_REQUEST"):
        # It reads the key only if it is told to, and then only if it has no login.
        variables["DEFAULT_AUTH_REQUEST"] = json.dumps({"methodId": "api-key"})
    return variables


def _opencode_env(env: Env) -> Env:
    asks = dict.fromkeys(("*", "bash", "edit", "webfetch", "external_directory"), "ask")
    # Neither its own question nor a subagent's request for permission reaches bide, so either would hang.
    never = {"question": "deny", "task": "deny"}
    return {"OPENCODE_PERMISSION": json.dumps(asks | dict.fromkeys(_OPENCODE_UNASKED, "allow") | never)}


def _gemini_env(env: Env) -> Env:
    # It starts no MCP server in a folder that it does not trust.
    variables = {"GEMINI_CLI_TRUST_WORKSPACE": "true", "GEMINI_CLI_NO_RELAUNCH": "true"}
    # On a terminal of its own, a command could wait for a key, and its output would be folded at 80 columns.
    variables["GEMINI_PTY_INFO"] = "child_process"
    settings = Path(env.get("GEMINI_CLI_HOME") or env.get("HOME") or Path.home(), ".gemini/settings.json")
    try:
        has_chosen = value_at(read_settings(settings), "security", "auth", "selectedType")
    except ValueError as error:
        raise LaunchError(str(error)) from None
    if env.get("GEMINI_API_KEY") and not has_chosen:
        # A key alone is enough to start a conversation, but not to resume one.
        variables["GEMINI_CLI_AUTH_OVERRIDE"] = "gemini-api-key"
    return variables


PRESETS = {
    "claude": Preset(
        command=("claude-agent-acp",),
        install="npm install -g @agentclientprotocol/claude-agent-acp@0.101.0",
        login=f"Run `claude /login`, or set ANTHROPIC_API_KEY {_WHERE_THE_SCHEDULER_RUNS}",
        env=lambda _: _CLAUDE_ENV,
        mode="default",
        meta={"claudeCode": {"options": _CLAUDE_OPTIONS}},
        for_planning={"mode": "plan", "meta": {"claudeCode": {"options": _CLAUDE_OPTIONS_FOR_PLANNING}}},
        quiet_switches=_CLAUDE_QUIET,
        env_in_a_sandbox={"CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "0"},
        reads_a_command_last=True,
        usage="twice for each call",
    ),
    "codex": Preset(
        command=("codex-acp",),
        install="npm install -g @agentclientprotocol/codex-acp@2.13.0",
        login=f"Run `codex login`, or set OPENAI_API_KEY {_WHERE_THE_SCHEDULER_RUNS}",
        env=_codex_env,
        plan_option="collaboration_mode",
        has_own_sandbox=True,
        asks_about=("edit", "delete", "move"),
        says_its_errors=True,
        takes_a_title=True,
    ),
    "opencode": Preset(
        command=("opencode", "acp"),
        install="npm install -g opencode-ai@1.19.5",
        login="Run `opencode auth login`",
        env=_opencode_env,
        plan_option="mode",
        quiet_switches=_OPENCODE_QUIET,
        usage="at the end",
        hides_cut_offs=True,
    ),
    "gemini": Preset(
        command=("gemini", "--acp", "--approval-mode", "default"),
        arguments=("--admin-policy", str(GEMINI_POLICY)),
        install="npm install -g @google/gemini-cli@0.72.0",
        login=f"Run `gemini` and sign in, or set GEMINI_API_KEY {_WHERE_THE_SCHEDULER_RUNS}",
        env=_gemini_env,
        model_option="--model",
        asks_about=("edit", "delete", "move"),
        priced_as=dict.fromkeys(("auto", "pro"), "gemini-3.1-pro-preview") | {"flash": "gemini-3.8-flash"},
        counts_as_google_does=True,
        sends_only_titles=True,
        hides_cut_offs=True,
    ),
}


def command_for(agent: str, session: str, sandbox_home: Path | None) -> str | None:
    if not re.fullmatch(r"\w[\w-]*", session):
        return None
    usual = {
        "claude": f"claude --resume {session}",
        "codex": f"codex resume {session}",
        "opencode": f"opencode --session {session}",
        "gemini": f"gemini --resume {session}",
    }[agent]
    if sandbox_home is None:
        return usual
    pattern = {
        "claude": f".claude/projects/*/{session}.jsonl",
        "codex": f".codex/sessions/*/*/*/rollout-*{session}.jsonl",
        "opencode": ".local/share/opencode/opencode.db",
        "gemini": f".gemini/tmp/*/chats/session-*{session[:8]}.json*",
    }[agent]
    found = [path for path in sorted(sandbox_home.glob(pattern)) if path.resolve() == path and path.is_file()]
    if not found:
        return None
    file = shlex.quote(str(found[-1]))
    if agent == "codex":
        folder = '"${CODEX_HOME:-$HOME/.codex}"/' + shlex.quote(
            str(found[-1].parent.relative_to(sandbox_home / ".codex"))
        )
        return f"mkdir -p {folder} && cp {file} {folder} && {usual}"
    return {
        "claude": f"claude --resume {file}",
        "opencode": f"OPENCODE_DB={file} {usual}",
        "gemini": f"gemini --session-file {file}",
    }[agent]
