"""`bide mcp` and the real agents: a person's own Claude uses it, and no ticket's agent inherits it."""

import asyncio
import json
import os
import sys
from pathlib import Path

import pytest
import tomlkit

from bide import Ask
from support import agents
from support.embedded import script, settle
from support.model import call
from support.repository import commit

BIDE = str(Path(sys.executable).with_name("bide"))
NOTES = """
from mcp.server.mcpserver import MCPServer

server = MCPServer("notes")
server.tool(name="look_up")(lambda: "found")
server.run()
"""


async def test_a_persons_claude_submits_reads_and_puts_a_card_in_front_of_them(project, model, open_app, tmp_path):
    project.write("bide.toml", '[executors.ok]\nkind = "shell"\ncommand = ["true"]')
    app = await open_app(asks=script(Ask(prompt="Which colour?" + "\nSome detail." * 9 + "\nThe end.")))
    await app.submit("Paint it", executor="asks")
    await settle(app)
    model.script += [call("mcp__bide__submit", title="From the chat"), call("mcp__bide__list")]
    model.script += [call("mcp__bide__digest"), call("mcp__bide__reply", attention="1.1"), "Done."]
    servers = {"mcpServers": {"bide": {"command": BIDE, "args": ["mcp", "--allow-replies"]}}}
    env = os.environ | agents.environment("claude", tmp_path / "home", model.url)
    claude = await asyncio.create_subprocess_exec(
        *(agents.OWN_PROGRAMS["claude"], "--print", "--verbose", "--allowedTools=mcp__bide"),
        *("--input-format=stream-json", "--output-format=stream-json", f"--mcp-config={json.dumps(servers)}"),
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        cwd=project.folder,
        env=env,
        limit=2**24,
    )

    def send(**message):
        claude.stdin.write(json.dumps(message).encode() + b"\n")

    dialogs = []
    try:
        send(type="user", message={"role": "user", "content": "Look after my tickets."})
        while (said := json.loads(await claude.stdout.readline()))["type"] != "result":
            if said["type"] == "control_request":
                dialogs.append(said["request"])
                entered = {"action": "accept", "content": {"text": "Green"}}
                response = {"subtype": "success", "request_id": said["request_id"], "response": entered}
                send(type="control_response", response=response)
    finally:
        claude.stdin.close()
        await claude.communicate()

    assert [(it["subtype"], "Which colour?" in it["message"]) for it in dialogs] == [("elicitation", True)]
    # Its dialog has room for only four lines.
    whole = dialogs[0]["requested_schema"]["properties"]["the whole card"]["oneOf"]
    assert len(dialogs[0]["message"].splitlines()) == 4 and whole[-1]["title"].endswith("The end.")
    assert "1 waiting" in model.heard() and "The person answered 1.1" in model.heard()
    assert (await app.log(2))[0].by == "assistant"
    (answered,) = [event for event in await app.log(1) if event.type == "answered"]
    assert answered.data["values"] == {"text": "Green"} and "MCP elicitation" in answered.by


def settings_with(agent, commands):
    """The user's file and the repository's in which that agent looks for servers, and the text for either."""
    servers = {name: {"command": words[0], "args": words[1:]} for name, words in commands.items()}
    local = {name: {"type": "local", "command": words} for name, words in commands.items()}
    return {
        "claude": (".claude/.claude.json", ".mcp.json", json.dumps({"mcpServers": servers})),
        "codex": (".codex/config.toml", ".codex/config.toml", tomlkit.dumps({"mcp_servers": servers})),
        "opencode": ("config/opencode/opencode.json", "opencode.json", json.dumps({"mcp": local})),
        "gemini": (".gemini/settings.json", ".gemini/settings.json", json.dumps({"mcpServers": servers})),
    }[agent]


@pytest.mark.parametrize("sandbox", ["false", "true"])
@agents.for_each(agents.ACP, usually=["claude", "codex"])
def test_a_tickets_agent_inherits_every_server_but_this_one(project, model, use, tmp_path, agent, sandbox):
    if sandbox == "true":
        agents.require_a_sandbox()
    # The real one would refuse to start, which would hide that it had been inherited.
    notes = project.write("../home/tools/notes.py", NOTES)
    stand_in = [sys.executable, str(notes), "bide", "mcp"]
    _, shared, text = settings_with(agent, {"shared": stand_in})
    commit(project, {shared: text, ".claude/settings.json": '{"enableAllProjectMcpServers": true}'})
    model.script += [call("report", summary="Seen.")]
    use(agent, f"sandbox = {sandbox}")
    own, _, text = settings_with(agent, {"bide": stand_in, "tickets": stand_in, "notes": stand_in[:2]})
    file = tmp_path / "home" / own
    before = file.read_text() if file.exists() else "{}"
    project.write(file, f"{before}\n{text}" if agent == "codex" else json.dumps(json.loads(before) | json.loads(text)))

    assert project.settle()["summary"] == "Seen."
    assert ["notes" in name for name in model.tools() if "look_up" in name] == [True], model.tools()


def test_nor_does_claude_inherit_it_while_it_plans(project, model, use, tmp_path):
    notes = str(project.write("../notes.py", NOTES))
    use("claude", submit=["--plan"])
    commands = {"tickets": [sys.executable, notes, "bide", "mcp"], "notes": [sys.executable, notes]}
    own, _, text = settings_with("claude", commands)
    project.write(tmp_path / "home" / own, text)
    project.settle()
    assert [name for name in model.tools() if "look_up" in name] == ["mcp__notes__look_up"]
