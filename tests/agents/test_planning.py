"""The real agents plan in their own plan modes, and then do the work in the same conversation."""

import pytest

from support.agents import EVERY_AGENT, for_each, require_a_sandbox
from support.model import call, shell
from support.project import only
from support.repository import git

FIX = call("edit", path="calc.py", old="    return a - b", new="    return a + b")
SIGNS_OF_ITS_MODE = {"claude": "Plan mode is active", "codex": "# Plan Mode", "opencode": "Plan Mode"}


@pytest.mark.parametrize("agent", EVERY_AGENT)
def test_it_plans_and_then_works(project, model, use, agent):
    model.script += [
        call("plan", text="Use a plus."),
        call("read", path="calc.py"),
        FIX,
        call("report", summary="Done."),
    ]
    use(agent, submit=["--plan"])
    assert only(project.settle())["plan"] == {"text": "Use a plus.", "tickets": []}
    assert SIGNS_OF_ITS_MODE.get(agent, "asks for a plan first") in model.heard()
    project.bide("approve", "1.1", "--edit", "text=Use a plus sign.")
    assert only(project.settle())["work"]["changes"]["paths"] == ["calc.py"]
    assert "Use a plus sign." in model.heard()


@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_its_own_way_to_end_plan_mode_is_the_plan(project, model, use, agent):
    steps = {
        "claude": call("ExitPlanMode", plan="# Use a plus"),
        "codex": "<proposed_plan>\n# Use a plus\n</proposed_plan>",
    }
    model.script.append(steps[agent])
    use(agent, submit=["--plan"])
    assert only(project.settle())["plan"]["text"].strip() == "# Use a plus"


@for_each(EVERY_AGENT, ["claude"])
def test_a_question_keeps_nothing_from_its_sandbox_and_the_conversation_goes_on(project, model, use, agent):
    require_a_sandbox()
    model.script += [shell("echo x > x && git add x && git commit -qm mess"), call("report", summary="It subtracts.")]
    model.script += [call("report", summary="By mistake.")]
    use(agent, "sandbox = true")
    project.bide("stop", 1)
    project.bide("ask", "What does add do?")
    assert project.settle(2)["summary"] == "It subtracts."
    assert "mess" not in git(project.folder, "log", "--all")
    project.bide("retry", 2, "--say", "Why?")
    assert project.settle(2)["summary"] == "By mistake." and "git commit -qm mess" in model.heard()
    assert "no longer has its conversation" not in project.bide("log", 2).out
