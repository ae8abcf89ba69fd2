"""`bide init` in a repository, and `bide doctor`."""

import json
import os
import shutil
import sys
import tomllib

import pytest

from support.agents import require, require_a_sandbox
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


def settings_after_init(project, installed):
    installed("opencode")
    commit(project, {"README": ""})
    said = project.bide("init").out
    return tomllib.loads((project / "bide.toml").read_text())["executors"]["opencode"], " ".join(said.split())


@pytest.fixture
def with_bubblewrap(installed, tmp_path, monkeypatch):
    require_a_sandbox()
    (tmp_path / "bin/bwrap").symlink_to(shutil.which("bwrap") or "")
    for name in [name for name in os.environ if name.upper().startswith(("PIP_", "UV_", "NPM_", "YARN_"))]:
        monkeypatch.delenv(name)


def test_init_turns_the_sandbox_on_and_doctor_tries_it(project, installed, with_bubblewrap):
    executor, said = settings_after_init(project, installed)
    assert executor["sandbox"] and "inside a sandbox" in said
    (finding,) = [found for found in project.json("doctor")["findings"] if found["subject"] == "sandbox"]
    assert "was confined" in finding["text"]


@pytest.mark.skipif(sys.platform != "linux", reason="macOS has its sandbox built in.")
@pytest.mark.parametrize(
    ("bwrap", "remedy"),
    [
        (None, "install bubblewrap"),
        ("echo 'bwrap: setting up uid map: Permission denied'; exit 1", "bwrap-userns-restrict"),
        ("exit 0", "did not confine"),
    ],
)
def test_where_no_sandbox_starts_init_and_doctor_say_what_to_do(project, installed, tmp_path, bwrap, remedy):
    if bwrap:
        installed("bwrap")
        (tmp_path / "bin/bwrap").write_text(f"#!/bin/sh\n{bwrap}\n")
    executor, said = settings_after_init(project, installed)
    assert "sandbox" not in executor and remedy in said
    project.write("bide.toml", 'executors.a = { kind = "shell", command = ["sh"], sandbox = true }')
    (problem,) = [found for found in project.json("doctor", status=1)["findings"] if found["status"] == "problem"]
    assert remedy in problem["text"]


def test_init_passes_on_the_users_package_index_but_no_login(project, installed, with_bubblewrap, tmp_path):
    project.env["PIP_INDEX_URL"] = "http://127.0.0.1:3141/simple"
    (tmp_path / ".npmrc").write_text("registry=http://127.0.0.1:4873/\n//127.0.0.1:4873/:_authToken=hunter2\n")
    executor, said = settings_after_init(project, installed)
    assert executor["sandbox"]["env"] == ["PIP_INDEX_URL"] and "127.0.0.1:3141" in executor["sandbox"]["network"]
    assert "read" not in executor["sandbox"] and "~/.npmrc names a package index and has a login" in said


def test_a_python_check_tests_the_worktrees_code(project, installed):
    installed("opencode")
    files = {"pyproject.toml": '[project]\nname = "shop"\nversion = "1"', "src/shop/__init__.py": "RATE = 0\n"}
    commit(project, files | {"tests/test_it.py": "import shop\ndef test_it(): assert shop.RATE == 1"})
    project.bide("init")
    assert as_a_shell_executor(project, "echo RATE = 1 > src/shop/__init__.py")["phase"] == "ended/succeeded"
    assert git(project.folder, "show", "--name-only", "--format=") == "src/shop/__init__.py"


@pytest.mark.suite("sandbox")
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
    about_it = [finding for finding in project.json("doctor")["findings"] if finding["subject"] == "executor a"]
    (warning,) = [finding["text"] for finding in about_it if finding["status"] != "ok"]
    assert file in warning and "rm" in warning.partition("without asking")[2]


@pytest.mark.parametrize(
    ("files", "installs"),
    [
        (["uv.lock", "requirements.txt"], '"$tool/bin/uv" sync --frozen'),
        (["poetry.lock"], 'poetry" install'),
        (["Pipfile.lock"], 'pipenv" sync --dev'),
        (["requirements/tests.txt", "requirements/dev.txt"], "install -q -r requirements/tests.txt && "),
        (["requirements.txt", "test-requirements.txt"], "-r requirements.txt -r test-requirements.txt && "),
        (["constraints.txt"], "pytest -c constraints.txt"),
    ],
)
def test_init_installs_from_what_the_project_has_pinned(project, installed, tmp_path, files, installs):
    installed("opencode")
    commit(project, {f"app/{name}": "" for name in ["pyproject.toml", *files]})
    project.bide("init", "app")
    assert installs in tomllib.loads((project / "app/bide.toml").read_text())["executors"]["opencode"]["prepare"][2]


CMAKE = """\
cmake_minimum_required(VERSION 3.20)
project(it C)
enable_testing()
add_executable(it it.c)
add_test(NAME it COMMAND it)
"""
FAILING_PROJECTS = {
    "make": ({"Makefile": "VERSION := 1\r\nlint test: ; @grep -q 0 it.c\r\n"}, "it.c"),
    "cmake": ({"CMakeLists.txt": CMAKE}, "it.c"),
}


@pytest.mark.parametrize("program", FAILING_PROJECTS)
@pytest.mark.suite("sandbox")
def test_the_check_that_init_writes_fails_until_the_work_mends_it(project, installed, program):
    require(shutil.which(program), program, f"install {program}")
    installed("opencode")
    files, source = FAILING_PROJECTS[program]
    commit(project, files | {source: "int main() { return 1; }\n"})
    project.bide("init")
    assert as_a_shell_executor(project, f"[ $BIDE_TICKET = 1 ] || sed -i.bak s/1/0/ {source}; rm -f *.bak")[
        "attentions"
    ]
    project.bide("submit", "mend it")
    assert project.settle(2)["phase"] == "ended/succeeded"
    assert git(project.folder, "show", "--name-only", "--format=") == source


@pytest.mark.parametrize(
    ("files", "check"),
    [
        ({"go.mod": ""}, "go test ./..."),
        ({"Cargo.toml": "", "requirements.txt": ""}, "cargo test --workspace"),
        ({"pom.xml": "", "mvnw": ""}, "./mvnw --batch-mode --quiet test"),
        ({"build.gradle.kts": ""}, "gradle --no-daemon --quiet test"),
        ({"package.json": "{}", "Makefile": "test:\n"}, "make test"),
        ({"Makefile": "test := 1\npretest:\n.PHONY: test\n"}, None),
        ({"CMakeLists.txt": "# enable_testing()\n"}, None),
    ],
)
def test_init_finds_the_tests_or_says_that_there_are_none(project, installed, files, check):
    installed("opencode")
    commit(project, files)
    said, text = project.bide("init").out, (project / "bide.toml").read_text()
    command = tomllib.loads(text).get("checks", {}).get("tests", {}).get("command")
    assert (command and " ".join(command), "Found no tests" in said) == (check, check is None)
    assert "# Installs the dependencies" in text
    assert ("No check tests the work of opencode" in project.start("doctor").wait().out) == (check is None)


@pytest.mark.parametrize("options", [[], ["--copy-env"]])
def test_an_ignored_env_file_is_copied_only_if_that_is_wanted(project, installed, options):
    installed("opencode")
    commit(project, {".gitignore": ".env*\n"})
    for name in (".env", ".env.production"):
        project.write(name, "KEY=made-up")
    said = project.bide("init", *options).out
    copied = tomllib.loads((project / "bide.toml").read_text())["executors"]["opencode"].get("copy")
    assert (copied, "Workspaces will lack .env." in said) == (([".env"], False) if options else (None, True))


def test_doctor_leaves_out_the_terminal_codes_of_a_failing_check(project):
    commit(project, {"check.sh": r"printf '\033[2K\033[31m1 failed\033(B\033[m \033]8;;file:x\007here\n'; exit 1"})
    table = 'kind = "shell"\ncommand = ["true"]\nworkspace = "worktree"\nchecks = ["tests"]'
    project.write("bide.toml", f'[executors.ok]\n{table}\n[checks.tests]\ncommand = ["sh", "check.sh"]')
    printed = project.bide("doctor", "--run", status=1).out
    assert "\n1 failed here\n" in printed and "x1b" not in printed and "\x1b" not in printed
