"""Edits to policy.toml, good and broken, while bide runs."""

import signal

import pytest

from bide import BideError
from support.project import until

HOLD = '[[rule]]\nname = "{}"\non = "submit"\nstrength = "hard"\n'


def test_a_scheduler_follows_good_edits_and_outlasts_broken_ones(project):
    def rule_for_a_new_ticket():
        return project.json("wait", project.json("submit", "Work")["id"])["attentions"][0]["rule"]

    project.flow("async def run(job): ...")
    project.write("policy.toml", HOLD.format("first"))
    scheduler = project.start("run")
    assert rule_for_a_new_ticket() == "first"

    project.write("policy.toml", HOLD.format("second"))
    assert rule_for_a_new_ticket() == "second"

    # Put in place whole, because the empty file of a write in progress is a good policy.
    project.write("draft", HOLD.format("third") + "strenght = 1").replace(project / "policy.toml")
    assert rule_for_a_new_ticket() == "second"
    until(lambda: "The last good policy stays in force" in scheduler.err)
    assert "policy.toml: rule 'third': unknown key 'strenght'" in scheduler.err
    scheduler.kill(signal.SIGTERM).wait()

    ticket = project.json("submit", "After a restart")["id"]
    assert "The last good policy stays in force" in project.bide("run", "--until-idle").err
    assert project.json("show", ticket)["attentions"][0]["rule"] == "second"


def test_a_scheduler_does_not_start_on_a_policy_that_was_never_good(project):
    project.flow("async def run(job): ...")
    project.write("policy.toml", "[[rule]")
    assert "policy.toml is not valid TOML" in project.bide("run", "--until-idle", status=1).err


async def test_removing_the_file_brings_back_the_defaults(project, app):
    project.write("policy.toml", HOLD.format("held"))
    assert (await app.evaluate({"on": "submit"})).word == "hard"
    (project / "policy.toml").unlink()
    assert (await app.evaluate({"on": "submit"})).word == "none"


async def test_a_link_to_nowhere_is_a_broken_policy_and_not_an_absent_one(project, app):
    (project / "policy.toml").symlink_to("moved.toml")
    with pytest.raises(BideError, match="cannot be read"):
        await app.evaluate({"on": "submit"})


async def test_history_keeps_the_version_that_gave_each_verdict(project, app, ask):
    await ask("make")
    project.write("policy.toml", "# Another version.")
    await ask("make")
    first, second = [
        {event.data["verdict"]["policy"] for event in await app.log(ticket) if event.type == "judged"}
        for ticket in (1, 2)
    ]
    assert first != second == {project.json("policy", "check")["version"]}


async def test_a_policy_in_a_tickets_workspace_is_ignored(project, ask):
    project.write(".bide/workspaces/1/policy.toml", '[defaults.action]\nstrength = "none"')
    (attention,) = await ask("make")
    assert (attention.kind, attention.rule) == ("approval", "default")
