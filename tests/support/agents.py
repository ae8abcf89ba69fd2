"""The real coding agents, with a scratch home, dummy keys, and the scripted model."""

import json
import os
import platform
import shutil
import sys
from pathlib import Path

import pytest

MODULES = Path(os.environ.get("BIDE_TEST_AGENTS") or Path(__file__).parents[2] / ".agents") / "node_modules"
_MACHINE = "arm64" if platform.machine() in ("arm64", "aarch64") else "x64"
PROGRAMS = {
    "claude": MODULES / ".bin/claude-agent-acp",
    "codex": MODULES / ".bin/codex-acp",
    "opencode": MODULES / f"opencode-{sys.platform}-{_MACHINE}/bin/opencode",
    "gemini": MODULES / ".bin/gemini",
}
OWN_PROGRAMS = PROGRAMS | {
    "claude": MODULES / f"@anthropic-ai/claude-agent-sdk-{sys.platform}-{_MACHINE}/claude",
    "codex": MODULES / ".bin/codex",
}
"""Those that a person runs in a terminal."""
ACP = list(PROGRAMS)
EVERY_AGENT = [*ACP, "llm"]
_CODEX = """
model = "gpt-5"
model_provider = "mock"
check_for_update_on_startup = false
web_search = "disabled"
analytics.enabled = false
feedback.enabled = false
otel.metrics_exporter = "none"
features = { plugins = false, apps = false }

[model_providers.mock]
name = "mock"
base_url = "%s/v1"
wire_api = "responses"
env_key = "MOCK_KEY"
request_max_retries = 0
stream_max_retries = 0
"""


def for_each(agents, usually):
    """Parametrize a test by agent. `make test` runs only those in `usually`, and `make every-agent` runs them all."""
    cases = [pytest.param(agent, marks=() if agent in usually else pytest.mark.every_agent) for agent in agents]
    return pytest.mark.parametrize("agent", cases)


is_in_the_quick_suite = False


def require(found, what, how):
    """CI must have everything. Elsewhere the test is left out, saying so."""
    assert not is_in_the_quick_suite, f"This test needs {what}, so mark it with the `suite` that it belongs in."
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is not installed: {how}")


def require_program(name, package):
    require(shutil.which(name), name, f"install {package} with your package manager")


def require_a_sandbox():
    require(sys.platform == "darwin" or shutil.which("bwrap"), "bubblewrap", "install it with your package manager")


def require_bubblewrap():
    if sys.platform == "darwin":
        pytest.skip("This is about the sandbox on Linux.")
    require_a_sandbox()


def environment(agent, home, url):
    require(PROGRAMS[agent].exists(), f"The agent {agent}", "run `make agents`")
    home.mkdir(exist_ok=True)
    env = {"HOME": str(home), "NO_BROWSER": "1", "PATH": f"{PROGRAMS[agent].parent}:{os.environ['PATH']}"}
    env |= {f"XDG_{name}_HOME": str(home / name.lower()) for name in ("CONFIG", "DATA", "CACHE", "STATE")}
    return env | {"claude": _claude, "codex": _codex, "opencode": _opencode, "gemini": _gemini}[agent](home, url)


def _claude(home, url):
    off = ("DISABLE_TELEMETRY", "DISABLE_AUTOUPDATER", "DISABLE_ERROR_REPORTING")
    off += ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL")
    return dict.fromkeys(off, "1") | {
        "ANTHROPIC_BASE_URL": url,
        "ANTHROPIC_API_KEY": "dummy",
        "ANTHROPIC_MODEL": "claude-sonnet-4-5",
        "CLAUDE_CONFIG_DIR": str(home / ".claude"),
        "CLAUDE_CODE_ENABLE_PROMPT_SUGGESTION": "false",
        "CLAUDE_CODE_MAX_RETRIES": "0",
    }


def _codex(home, url):
    (home / ".codex").mkdir(exist_ok=True)
    (home / ".codex/config.toml").write_text(_CODEX % url)
    return {"CODEX_HOME": str(home / ".codex"), "MOCK_KEY": "dummy"}


def _opencode(home, url):
    prices = {"input": 2, "output": 12, "cache_read": 0.2}
    described = {"tool_call": True, "limit": {"context": 1_000_000, "output": 4096}, "cost": prices}
    described["modalities"] = {"input": ["text", "image"], "output": ["text"]}
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": f"{url}/v1", "apiKey": "dummy"},
        "models": {"gemini-3.1-pro-preview": described, "gpt-5": described},
    }
    config = {"model": "mock/gemini-3.1-pro-preview", "small_model": "mock/gpt-5", "enabled_providers": ["mock"]}
    config |= {"provider": {"mock": provider}}
    config |= {"autoupdate": False, "share": "disabled", "lsp": False, "formatter": False}
    off = ("AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD", "CLAUDE_CODE", "EXTERNAL_SKILLS")
    return {f"OPENCODE_DISABLE_{name}": "1" for name in off} | {
        "OPENCODE_PURE": "1",
        "npm_config_offline": "true",
        "OPENCODE_CONFIG_CONTENT": json.dumps(config),
    }


def _gemini(home, url):
    (home / ".gemini").mkdir(exist_ok=True)
    settings = {"privacy": {"usageStatisticsEnabled": False}, "general": {"enableAutoUpdate": False, "maxAttempts": 1}}
    (home / ".gemini/settings.json").write_text(json.dumps(settings))
    return {"GEMINI_API_KEY": "dummy", "GOOGLE_GEMINI_BASE_URL": url, "GEMINI_MODEL": "gemini-3.1-pro-preview"}
