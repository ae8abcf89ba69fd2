"""What the real programs may call, and what an approval of a call covers."""

import pytest

from support.agents import ACP, for_each
from support.model import call, shell
from support.project import only

NEVER = {
    "claude": {"EnterWorktree", "Monitor", "CronCreate", "ScheduleWakeup", "EnterPlanMode"},
    "codex": {"spawn_agent", "create_goal"},
    "opencode": {"task", "question"},
    "gemini": {"invoke_agent", "ask_user", "enter_plan_mode"},
}


@for_each(ACP, usually=["claude", "gemini"])
def test_an_approval_covers_the_whole_of_a_long_command(project, model, use, tmp_path, agent):
    start = f"echo {'word ' * 100}> {tmp_path}/"
    model.script += [shell(f"{start}asked")]
    use(agent)
    asked = only(project.settle())
    assert asked["action"]["args"] == {"command": f"{start}asked"}
    assert not NEVER[agent] & {name.rpartition(".")[2] for name in model.tools()}

    model.repeat_as(shell(f"{start}another"))
    project.bide("approve", asked["id"])
    assert only(project.settle())["action"]["args"] == {"command": f"{start}another"}
    assert not (tmp_path / "another").exists()


@pytest.mark.every_agent
def test_a_rule_for_the_shell_sees_geminis_commands(project, model, use):
    model.script += [shell("rm -rf .git"), "Done."]
    use("gemini")
    project.write("policy.toml", 'rule = [{ on = "action", command = "rm *", refuse = true, reason = "Keep it" }]')
    assert project.settle()["phase"] == "person/review" and "Keep it" in model.heard()
    assert (project.work / "workspaces/1/.git").exists()


@pytest.mark.every_agent
def test_a_subagent_that_opencode_calls_anyway_does_not_hang_it(project, model, use):
    model.script += [call("task", description="Look", prompt="Run date", subagent_type="general"), "Done."]
    use("opencode")
    assert project.settle()["summary"] == "Done."
