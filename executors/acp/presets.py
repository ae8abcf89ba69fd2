"""How to start each known agent so that it asks before it acts."""

import json
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

from schemas.values import JsonObject

Env = Mapping[str, str]
_CLAUDE_ASKS = ["Bash", "Edit", "Write", "NotebookEdit", "WebFetch"]
_CLAUDE_OPTIONS = {"allowDangerouslySkipPermissions": False, "settings": {"permissions": {"ask": _CLAUDE_ASKS}}}
_CLAUDE_QUIET = ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL")
_OPENCODE_QUIET = ("OPENCODE_DISABLE_AUTOUPDATE", "OPENCODE_DISABLE_MODELS_FETCH", "OPENCODE_DISABLE_LSP_DOWNLOAD")
_OPENCODE_UNASKED = ("read", "grep", "glob", "list", "todowrite", "bide_*")


@dataclass(frozen=True)
class Preset:
    """How to start and treat one agent. The defaults are for an agent that bide does not know."""

    command: tuple[str, ...] = ()
    install: str = ""
    login: str = "Log in to it from a terminal"
    env: Callable[[Env], Env] = lambda _: {}
    """Returns the variables to set for the agent, given the environment that it would otherwise get."""
    mode: str | None = None
    """The session mode to select once the session is open."""
    meta: JsonObject = field(default_factory=dict)
    """Options of the agent's own, which are sent when a session is opened."""
    asks_about: tuple[str, ...] = ("edit", "delete", "move", "execute")
    """The kinds of tool call that it must never finish without having asked."""
    cost_outlives_process: bool = False
    """Whether the cost that it reports covers the whole conversation, and not only the current process."""
    quiet_switches: tuple[str, ...] = ()
    """Variables that are set inside a sandbox, to keep it from calling hosts other than its model's."""
    has_own_sandbox: bool = False

    def in_a_sandbox(self) -> "Preset":
        """Return the preset as it must be to run inside bide's sandbox."""
        # macOS cannot nest sandboxes, so Codex must run without its own. Its only such mode never asks.
        never_asks = self.has_own_sandbox and sys.platform == "darwin"
        extra_env = dict.fromkeys(self.quiet_switches, "1")
        if never_asks:
            extra_env["INITIAL_AGENT_MODE"] = "agent-full-access"
        return replace(
            self, env=lambda env: {**self.env(env), **extra_env}, asks_about=() if never_asks else self.asks_about
        )


def _codex_env(env: Env) -> Env:
    # Without this grace, Codex misses an MCP server that takes over a second to start.
    config = {"mcp_optional_startup_grace_ms": 10_000} | json.loads(env.get("CODEX_CONFIG") or "{}")
    return {"INITIAL_AGENT_MODE": "read-only", "CODEX_CONFIG": json.dumps(config)}


def _opencode_env(env: Env) -> Env:
    # opencode's own question tool is denied. Nothing would show the question, so the call would hang.
    asks = dict.fromkeys(("*", "bash", "edit", "webfetch", "external_directory"), "ask")
    return {"OPENCODE_PERMISSION": json.dumps(asks | dict.fromkeys(_OPENCODE_UNASKED, "allow") | {"question": "deny"})}


PRESETS = {
    "claude": Preset(
        command=("claude-agent-acp",),
        install="npm install -g @agentclientprotocol/claude-agent-acp@0.101.0",
        login="Run `claude /login`, or set ANTHROPIC_API_KEY",
        # The gate takes each command to start in the workspace, so a `cd` must not outlast its line.
        env=lambda _: {"ENABLE_TOOL_SEARCH": "false", "CLAUDE_BASH_MAINTAIN_PROJECT_WORKING_DIR": "1"},
        mode="default",
        meta={"claudeCode": {"options": _CLAUDE_OPTIONS}},
        quiet_switches=_CLAUDE_QUIET,
    ),
    "codex": Preset(
        command=("codex-acp",),
        install="npm install -g @agentclientprotocol/codex-acp@2.13.0",
        login="Run `codex login`, or set OPENAI_API_KEY",
        env=_codex_env,
        has_own_sandbox=True,
        asks_about=("edit", "delete", "move"),
    ),
    "opencode": Preset(
        command=("opencode", "acp"),
        install="npm install -g opencode-ai@1.19.5",
        login="Run `opencode auth login`",
        env=_opencode_env,
        quiet_switches=_OPENCODE_QUIET,
        cost_outlives_process=True,
    ),
    "gemini": Preset(
        command=("gemini", "--acp", "--approval-mode", "default"),
        install="npm install -g @google/gemini-cli",
        login="Run `gemini` and sign in, or set GEMINI_API_KEY",
        asks_about=("edit", "delete", "move"),
    ),
}
