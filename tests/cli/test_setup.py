"""`bide init` in a repository, and `bide doctor`."""

import json
import shutil
import tomllib

import pytest

from support.agents import require
from support.repository import commit, git


@pytest.fixture
def installed(project, tmp_path):
    """Puts those programs on a PATH that has no other agent."""
    (folder := tmp_path / "bin").mkdir()
    for name in ("git", "sh"):
        (folder / name).symlink_to(shutil.which(name))
    project.env = {"PATH": str(folder), "HOME": str(tmp_path), "XDG_CONFIG_HOME": "", "CLAUDE_CONFIG_DIR": ""}
    return lambda *names: [(folder / name).touch(0o755) for name in names]


def as_a_shell_executor(project, line):
    """The configuration that init wrote, with a command in the agent's place."""
    text = (project / "bide.toml").read_text().replace('kind = "acp"', 'kind = "shell"')
    project.write("bide.toml", text.replace('agent = "opencode"', f'command = ["sh", "-c", {json.dumps(line)}]'))
    project.env = {}
    project.bide("submit", "job")
    return project.settle()


def test_init_sets_up_the_agents_that_it_finds(project, installed):
    installed("codex-acp", "opencode", "claude")
    commit(project, {"README": ""})
    assert "npm install -g @agentclientprotocol/claude-agent-acp" in project.bide("init").out
    written = tomllib.loads((project / "bide.toml").read_text())
    assert (written["default_executor"], list(written["executors"])) == ("codex", ["codex", "opencode"])
    assert project.json("doctor")["ok"]


def test_a_python_check_tests_the_worktrees_code(project, installed):
    installed("opencode")
    files = {"pyproject.toml": '[project]\nname = "shop"\nversion = "1"', "src/shop/__init__.py": "RATE = 0\n"}
    commit(project, files | {"tests/test_it.py": "import shop\ndef test_it(): assert shop.RATE == 1"})
    project.bide("init")
    assert as_a_shell_executor(project, "echo RATE = 1 > src/shop/__init__.py")["phase"] == "ended/succeeded"
    assert git(project.folder, "show", "--name-only", "--format=") == "src/shop/__init__.py"


def test_a_node_check_tests_the_worktrees_code(project, installed):
    require(shutil.which("npm"), "npm", "install Node")
    installed("opencode")
    commit(project, {"package.json": '{"scripts": {"test": "node it.js"}}', "it.js": "process.exit(1)"})
    project.bide("init")
    assert as_a_shell_executor(project, "echo 0 > it.js")["phase"] == "ended/succeeded"


def test_doctor_names_each_problem_and_its_remedy(project, installed):
    project.write("policy.toml", "[[rule]]\nstrenth = 1")
    project.write(
        "bide.toml",
        """
        executors.a = { kind = "acp", agent = "codex", workspace = "worktree" }
        executors.b = { kind = "python", target = "gone.py:run" }
        executors.c = { kind = "llm", model = "m", api_key_env = "NO_SUCH_KEY" }
        """,
    )
    found = project.json("doctor", status=1)["findings"]
    problems = [finding["text"] for finding in found if finding["status"] == "problem"]
    remedies = ["strength", "git init", "npm install", "gone.py", "NO_SUCH_KEY"]
    assert all(remedy in text for remedy, text in zip(remedies, problems, strict=True)), problems


@pytest.mark.parametrize(
    ("agent", "file", "text"),
    [
        ("claude", ".claude/settings.json", '{"permissions": {"allow": ["Bash(rm:*)"]}}'),
        ("codex", ".codex/rules/default.rules", 'prefix_rule(pattern=["rm"], decision="allow")'),
        ("opencode", "opencode.jsonc", '{"$schema": "a://b", // mine\n"permission": {"bash": {"rm *": "allow",}}}'),
        ("gemini", ".gemini/settings.json", '{"tools": {"allowed": ["run_shell_command(rm)"]}}'),
    ],
)
def test_doctor_names_an_allow_list(project, installed, agent, file, text):
    installed("claude-agent-acp", "codex-acp", "opencode", "gemini")
    project.write(file, text)
    project.write("bide.toml", f'executors.a = {{ kind = "acp", agent = "{agent}" }}')
    (warning,) = [finding["text"] for finding in project.json("doctor")["findings"] if finding["status"] != "ok"]
    assert file in warning and "rm" in warning.partition("without asking")[2]
