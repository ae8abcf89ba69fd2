"""Choosing a model, handing a ticket to another agent, and taking over a conversation by hand."""

import json
import subprocess

import pytest

from support import agents
from support.model import call
from support.project import only

FIX = call("edit", path="calc.py", old="    return a - b", new="    return a + b")
OTHER_MODELS = {
    "claude": ("Haiku", "claude-haiku"),
    "codex": ("gpt-5.5", "gpt-5.5"),
    "opencode": ("gpt-5", "gpt-5"),
    "gemini": ("gemini-2.5-flash-lite", "flash-lite"),
    "llm": ("small", "small"),
}
WITHOUT_A_TERMINAL = {
    "claude": ("claude ", "claude -p Hello "),
    "codex": ("codex resume", "codex exec resume"),
    "opencode": ("opencode ", "opencode run Hello "),
    "gemini": ("gemini ", "gemini --skip-trust -p Hello "),
}


@agents.for_each(agents.EVERY_AGENT, usually=["codex", "llm"])
def test_a_tickets_model_is_used_in_every_turn(project, model, use, agent):
    typed, sent = OTHER_MODELS[agent]
    model.script += [call("ask_person", prompt="Which style?"), "Done."]
    use(agent, submit=["--model", typed])
    project.bide("answer", only(project.settle())["id"], "long")
    assert project.settle()["model"] == typed and [sent in bill.model for bill in model.bills] == [True, True]


def test_a_model_that_the_agent_lacks_is_named_with_those_it_has(project, use):
    use("opencode", 'model = "mock/gpt-6"')
    assert "does not offer 'mock/gpt-6'" in (prompt := only(project.settle())["prompt"]) and "mock/gpt-5" in prompt


def test_an_executor_with_no_model_or_conversation_says_so(project):
    project.write("bide.toml", '[executors.s]\nkind = "shell"\ncommand = ["true"]')
    assert "uses no model" in project.refusal("submit", "job", "--model", "large")["message"]
    project.bide("submit", "job")
    assert "no conversation" in project.refusal("retry", 1, "--fresh")["message"]


def test_another_agent_takes_over_the_worktree_with_a_recap_once_the_policy_lets_it(project, model, use):
    model.script += [FIX, call("ask_person", prompt="Which style?"), call("report", status="blocked", summary="Stuck.")]
    model.script += [call("read", path="calc.py"), "Finished."]
    second = f'kind = "llm"\nmodel = "m"\nbase_url = "{model.url}/v1"'
    use("codex", f'[executors.second]\n{second}\nworkspace = "worktree"\n[executors.plain]\n{second}')
    project.write("policy.toml", 'rule = [{ on = "submit", executor = "second", strength = "hard" }]')
    project.bide("answer", only(project.settle())["id"], "baroque")
    project.settle()

    assert "would not get them" in project.refusal("retry", 1, "--executor", "plain")["message"]
    project.bide("retry", 1, "--executor", "second")
    asked = only(project.settle())
    assert asked["on"] == "submit" and len(model.script) == 2
    project.bide("approve", asked["id"])
    ticket = project.settle()
    assert (ticket["executor"], only(ticket)["work"]["changes"]["paths"]) == ("second", ["calc.py"])
    assert all(words in model.heard() for words in ("It subtracts.", "baroque", "Stuck.", "return a + b"))


@pytest.mark.parametrize("sandbox", [False, True])
@agents.for_each(agents.ACP, usually=["codex"])
def test_the_command_that_open_prints_continues_the_conversation(
    project, model, use, internet, tmp_path, agent, sandbox
):
    model.script += [call("ask_person", prompt="Which style?")]
    agents.require_a_sandbox()
    use(agent, f"sandbox = {json.dumps(sandbox)}")
    project.settle()
    opened = project.json("open", 1)

    (programs := tmp_path / "programs").mkdir()
    (programs / agent).symlink_to(agents.OWN_PROGRAMS[agent])
    line = opened["continue"].replace(*WITHOUT_A_TERMINAL[agent]) + (" Hello" if agent == "codex" else "")
    env = project.env | {"PATH": f"{programs}:{project.env['PATH']}", "GEMINI_CLI_AUTH_OVERRIDE": "gemini-api-key"}
    ran = subprocess.run(
        line, shell=True, cwd=opened["workspace"], env=env, stdin=subprocess.DEVNULL, capture_output=True, timeout=90
    )
    assert "Hello" in model.heard() and "Which style?" in model.heard(), (line, ran.stdout, ran.stderr)
