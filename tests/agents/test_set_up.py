"""A sandboxed agent has the user's own set-up, read-only."""

import json
import os
import shutil
import sys

import pytest

from support.agents import require_a_sandbox
from support.model import call, shell
from support.project import only
from support.repository import git

SERVER = """
from mcp.server.mcpserver import MCPServer

server = MCPServer("notes")


@server.tool()
def look_up(word: str) -> str:
    return f"the meaning of {word}"


server.run()
"""


@pytest.fixture(autouse=True)
def at_home(tmp_path):
    require_a_sandbox()

    def write(name, content):
        (path := tmp_path / "home" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content))
        return path

    return write


def skill(name):
    return f"---\nname: {name}\ndescription: about-{name}\n---\nsteps-of-{name} $ARGUMENTS END"


def test_claude_has_its_plugins_skills_notes_memory_and_servers(project, model, use, at_home, tmp_path):
    model.script += [call("look_up", word="one"), call("look_up", word="two")]
    model.script += [shell("cd ~/.claude; echo x > skills/linked/x; echo '{}' > settings.json; cat projects/*/chat")]
    use("claude", "sandbox = true")
    home, folder = tmp_path / "home", str(project.folder)
    market = at_home("src/market/p/skills/packed/SKILL.md", skill("packed")).parents[3]
    at_home("src/market/p/.claude-plugin/plugin.json", {"name": "p"})
    listing = {"name": "m", "owner": {"name": "m"}, "plugins": [{"name": "p", "source": "./p"}]}
    at_home("src/market/.claude-plugin/marketplace.json", listing)
    installed = shutil.copytree(market / "p", home / ".claude/plugins/cache/m/p/1")
    record = {"scope": "user", "installPath": str(installed), "version": "1"}
    at_home(".claude/plugins/installed_plugins.json", {"version": 2, "plugins": {"p@m": [record]}})
    known = {"source": {"source": "directory", "path": str(market)}, "installLocation": str(market)}
    at_home(".claude/plugins/known_marketplaces.json", {"m": known | {"lastUpdated": "2026-01-01T00:00:00Z"}})
    settings = at_home(".claude/settings.json", {"enabledPlugins": {"p@m": True}})
    (home / ".claude/skills").mkdir()
    (home / ".claude/skills/linked").symlink_to(at_home("dotfiles/linked/SKILL.md", skill("linked")).parent)
    at_home(".claude/CLAUDE.md", "@~/notes/style.md and @near.md")
    at_home(".claude/near.md", "a-note-nearby")
    at_home("notes/style.md", "an-imported-note")
    project.write("CLAUDE.local.md", "a-local-note")
    at_home(f".claude/projects/{''.join(c if c.isalnum() else '-' for c in folder)}/memory/MEMORY.md", "a-memory")
    at_home(".claude/projects/other/chat", "a-private-chat")
    server = {"command": sys.executable, "args": [str(at_home("tools/server.py", SERVER))], "env": {"A_TOKEN": "x"}}
    at_home(".claude/.claude.json", {"projects": {folder: {"mcpServers": {"notes": server}}}})

    asked = only(project.settle())
    assert "the tool mcp__notes__look_up with any arguments" in " ".join(
        project.bide("show", 1).out.replace("│", "").split()
    )
    project.bide("approve", asked["id"], "--similar")
    assert project.settle()["phase"] == "person/review"
    everything = json.dumps(model.requests[-1])
    expected = ("about-packed", "about-linked", "an-imported-note", "a-note-nearby", "a-local-note", "a-memory")
    assert [text for text in (*expected, "the meaning of two") if text not in everything] == []
    assert "a-private-chat" not in everything and os.listdir(home / "dotfiles/linked") == ["SKILL.md"]
    assert "p@m" in settings.read_text() and "A_TOKEN of the MCP server notes" in " ".join(
        project.bide("doctor").out.split()
    )


@pytest.mark.parametrize(
    ("agent", "folder", "title"),
    [
        ("claude", ".claude/skills", "/tidy the docs"),
        ("claude", ".claude/skills", "Tidy"),
        ("codex", ".codex/skills", "/tidy the docs"),
        ("codex", ".agents/skills", "tidy"),
    ],
)
def test_a_ticket_that_names_a_skill_runs_it(project, model, use, at_home, agent, folder, title):
    use(agent, "sandbox = true")
    at_home(f"{folder}/tidy/SKILL.md", skill("tidy"))
    project.bide("edit", 1, "--title", title)
    assert project.settle()["phase"] == "person/review"
    assert "steps-of-tidy" in model.heard(0) and "call the ask_person tool" in model.heard(0)
    assert agent != "claude" or " " not in title or "steps-of-tidy the docs END" in model.heard(0)


@pytest.mark.parametrize("agent", ["claude", "codex", "llm"])
def test_a_server_runs_in_the_background_for_the_turn(project, model, use, agent):
    line = "python3 -m http.server 8123 --bind 0.0.0.0"
    start = {
        "claude": call("Bash", command=line, run_in_background=True),
        "codex": call("exec_command", cmd=line, yield_time_ms=500, sandbox_permissions="require_escalated"),
        "llm": call("shell", command=line, background=True),
    }
    model.script += [start[agent], shell("curl -sS --retry 20 --retry-connrefused http://0.0.0.0:8123/calc.py")]
    model.script += [call("report", summary="Seen.")]
    use(agent, "sandbox = true")
    assert project.settle()["summary"] == "Seen." and "return a - b" in model.heard()


def test_codex_works_where_sandboxes_do_not_nest(project, model, use, tmp_path):
    model.script += [call("read", path="calc.py"), call("report", summary="Read.")]
    use("codex", "sandbox = true")
    forbids_nesting = f'#!/bin/sh\nexec {shutil.which("bwrap")} --disable-userns "$@"'
    project.write("../bin/bwrap", forbids_nesting).chmod(0o755)
    project.env["PATH"] = f"{tmp_path}/bin:{project.env['PATH']}"
    assert project.settle()["summary"] == "Read." and "return a - b" in model.heard()


@pytest.mark.parametrize("agent", ["claude", "opencode"])
def test_init_starts_the_real_agent_in_a_sandbox(project, model, use, agent):
    use(agent)
    (project / "bide.toml").unlink()
    project.env["PATH"] = f"{project.env['PATH'].partition(':')[0]}:{os.environ['PATH']}"
    made = project.json("init")
    assert agent in made["agents"] and made["sandbox"] and model.requests == []


def test_init_leaves_the_sandbox_off_if_the_agent_starts_only_outside(project, at_home, tmp_path):
    git(project.folder, "init", "-q")
    needed = at_home("needed", "")
    answers = """read line; echo '{"jsonrpc": "2.0", "id": 0, "result": {"protocolVersion": 1}}'"""
    project.write("../bin/opencode", f"#!/bin/sh\ncat {needed} || exit\n{answers}").chmod(0o755)
    project.env |= {"HOME": str(tmp_path / "home"), "PATH": f"{tmp_path}/bin:/usr/bin:/bin"}
    assert "opencode does not start" in " ".join(project.bide("init").out.split())
    assert "\nsandbox" not in (project / "bide.toml").read_text()
