"""The real programs, and bide's own loop, each on a scripted model."""

import json
import shutil
from itertools import groupby

import pytest

from support.agents import ACP, EVERY_AGENT, for_each
from support.model import Reply, call, shell
from support.processes import lines, processes_in
from support.project import only, until
from support.repository import git

FIX = call("edit", path="calc.py", old="    return a - b", new="    return a + b")
FORM = {"type": "object", "properties": {"style": {"type": "string", "enum": ["short", "long"]}}, "required": ["style"]}


def waiting(project):
    return only(project.json("wait", 1))


@pytest.mark.parametrize("agent", EVERY_AGENT)
def test_from_a_ticket_to_a_merged_branch(project, model, use, tmp_path, agent):
    ran = tmp_path / "ran"
    model.script += [shell(f"date >> {ran}"), call("ask_person", prompt="Which style?", form=FORM)]
    model.script += [call("read", path="calc.py"), FIX, call("report", summary="Fixed add.")]
    use(agent)

    scheduler = project.start("run")
    asked = waiting(project)
    assert asked["action"]["tool"] == "shell" and asked["action"]["args"] == {"command": f"date >> {ran}"}, asked
    until(lambda: not processes_in(project.work / "workspaces"))
    scheduler.kill().wait()
    assert not ran.exists()

    project.bide("approve", asked["id"], "--note", "Go ahead")
    asked = only(project.settle())
    assert (asked["prompt"], asked["form"]["required"], len(lines(ran))) == ("Which style?", ["style"], 1)
    assert "Go ahead" in model.heard() and processes_in(project.work / "workspaces") == []

    project.bide("answer", asked["id"], "long")
    ticket = project.settle()
    assert (ticket["phase"], ticket["summary"]) == ("person/review", "Fixed add."), ticket
    assert "It subtracts." in model.heard() and "was answered" in model.heard()
    assert "+    return a + b" in project.bide("show", 1).out
    assert "no longer has its conversation" not in (log := project.bide("log", 1).out) and "edit: calc.py" in log

    project.bide("approve", only(ticket)["id"])
    assert project.settle()["phase"] == "ended/succeeded"
    assert "a + b" in (project / "calc.py").read_text() and "a + b" in git(project.folder, "show", "main:calc.py")
    assert len(lines(ran)) == 1


@for_each(ACP, usually=["claude", "codex"])
def test_a_quick_reply_continues_the_very_same_call(project, model, use, tmp_path, agent):
    model.script += [shell(f"date >> {tmp_path}/ran"), shell("git push origin main"), "Should I have pushed?"]
    use(agent, 'linger = "5m"')
    project.start("run")
    project.bide("approve", waiting(project)["id"])
    project.bide("reject", waiting(project)["id"], "--note", "Never push")
    assert waiting(project)["kind"] == "review"
    ticket = project.json("show", 1)
    assert (ticket["turns"], len(lines(tmp_path / "ran"))) == (1, 1) and ticket["summary"].endswith("I have pushed?")
    assert ticket["usage"]["tokens"] > 0
    assert "Never push" in model.heard() and "Make exactly that call again" not in model.heard()


@for_each(ACP, usually=["claude", "codex"])
def test_a_lost_conversation_starts_afresh_with_a_recap(project, model, use, tmp_path, agent):
    model.script += [call("ask_person", prompt="Which style?"), "Done."]
    use(agent)
    asked = only(project.settle())
    for folder in (".claude/projects", ".codex/sessions", "data/opencode", ".gemini/tmp"):
        shutil.rmtree(tmp_path / "home" / folder, ignore_errors=True)
    project.bide("answer", asked["id"], "baroque")
    assert project.settle()["phase"] == "person/review"
    assert all(words in model.heard() for words in ("It subtracts.", "You asked: Which style?", "baroque"))
    assert "no longer has its conversation" in project.bide("log", 1).out


def test_a_tool_that_ran_unasked_blocks_the_ticket(project, model, use, tmp_path):
    model.script += [shell("date"), "Done."]
    use("opencode")
    config = json.loads(project.env["OPENCODE_CONFIG_CONTENT"]) | {
        "agent": {"build": {"permission": {"bash": "allow"}}}
    }
    project.env["OPENCODE_CONFIG_CONTENT"] = json.dumps(config)
    asked = only(project.settle())
    assert asked["kind"] == "blocked" and "without asking" in asked["prompt"] and "date" in asked["prompt"]


def test_claudes_own_question_tool_is_a_question(project, model, use):
    options = [{"label": label, "description": label} for label in ("short", "long")]
    question = {"question": "Which style?", "header": "Style", "options": options, "multiSelect": False}
    model.script += [call("AskUserQuestion", questions=[question])]
    use("claude")
    asked = only(project.settle())
    assert asked["kind"] == "question" and "long" in json.dumps(asked["form"])


def test_an_edited_command_runs_as_edited(project, model, use, tmp_path):
    model.script += [shell(f"touch {tmp_path}/asked"), "Done."]
    use("claude")
    asked = only(project.settle())
    project.bide("approve", asked["id"], "--edit", f"command=touch {tmp_path}/edited")
    project.settle()
    assert not (tmp_path / "asked").exists() and f"{tmp_path}/edited" in model.heard()


def test_a_missing_agent_says_what_to_install(project):
    project.write("bide.toml", '[executors.a]\nkind = "acp"\nagent = "Gemini"\nenv = { PATH = "" }')
    project.bide("submit", "job")
    assert "npm install -g @google/gemini-cli" in only(project.settle())["prompt"]


@pytest.mark.parametrize("agent", ["codex", "llm"])
def test_an_agent_hands_work_to_a_child_and_waits_for_it(project, model, use, agent):
    model.script += [call("spawn", title="Part", key="a", executor="worker"), call("wait_for_children"), "Done."]
    use(agent, '[executors.worker]\nkind = "shell"\ncommand = ["echo", "forty-two"]')
    assert project.settle()["phase"] == "person/review" and "forty-two" in model.heard()


def test_a_fork_gets_a_conversation_of_its_own(project, model, use):
    model.script += [call("ask_person", prompt="Which style?"), "Done.", "Done."]
    use("claude")
    project.bide("answer", only(project.settle())["id"], "baroque")
    project.settle()
    assert "conversation" in project.bide("fork", "1.1").out
    project.bide("answer", "2.1", "gothic")
    assert project.settle(2)["phase"] == "person/review"
    assert "gothic" in model.heard() and "You asked: Which style?" in model.heard() and "baroque" not in model.heard()


def test_a_message_steers_an_agent_at_its_next_step(project, model, use):
    def while_the_model_thinks():
        project.bide("say", 1, "Leave calc.py alone")
        return FIX

    model.script += [while_the_model_thinks, "Left alone."]
    use("claude")
    ticket = project.settle()
    assert (ticket["turns"], only(ticket)["work"]["changes"]["paths"]) == (1, []) and "Leave calc.py" in model.heard()


@for_each(EVERY_AGENT, usually=["claude", "llm"])
def test_the_transcript_has_what_it_thought_said_ran_and_got_back(project, model, use, tmp_path, agent):
    command = f"touch {tmp_path}/ran; echo $((6 * 7111))"
    model.script += [Reply("I will multiply.", "It needs a sum.", shell(command)), "Done."]
    use(agent)
    project.write("policy.toml", 'rule = [{ on = "action", tool = "shell", strength = "none" }]')
    project.settle()
    entries = [entry for entry in project.json("transcript", 1) if not entry["text"].startswith("Warning:")]
    kinds = [kind for kind, _ in groupby(entry["type"] for entry in entries)]
    text = {kind: "".join(entry["text"] for entry in entries if entry["type"] == kind) for kind in kinds}
    assert kinds == ["thought", "text", "call", "result", "text"], entries
    assert "needs a sum" in text["thought"] and command in text["call"] and "42666" in text["result"]
    assert text["text"] == "I will multiply.Done."
