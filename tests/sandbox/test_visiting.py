"""`bide exec` and `bide open` run what nobody has reviewed, so they are confined too."""

import sys
from pathlib import Path

import pytest

from support.project import only, until
from support.repository import git


@pytest.fixture
def secret(box, project):
    project.write("policy.toml", '[defaults.ready]\nstrength = "hard"')
    box.run("echo work > new.txt")
    return box.at_home("secret", "private")


def test_exec_is_confined_and_passes_on_its_streams_and_status(project, secret):
    ran = project.bide("exec", 1, "--", "sh", "-c", f"cat new.txt - {secret}; exit 7", stdin="typed\n", status=7)
    assert ran.out == "work\ntyped\n" and "No such file" in ran.err
    assert project.bide("exec", 1, "--outside", "--", "cat", secret).out == "private"
    assert project.bide("exec", 1, "--json", "--", "echo", "hi").json == {"ticket": 1, "status": 0}
    assert "nowhere" in project.bide("exec", 1, "--", "nowhere", status=1).err
    assert only(project.json("show", 1))["kind"] == "review"


def test_open_is_confined_and_its_commits_come_out(box, project, secret):
    line = f"cat {secret}; git add .; git commit -qm 'By hand'"
    assert "private" not in project.bide("open", 1, env={"SHELL": "sh"}, stdin=line).out
    assert git(box.workspace, "log", "-1", "--format=%s") == "By hand"
    assert "private" in project.bide("open", 1, "--outside", env={"SHELL": "sh"}, stdin=f"cat {secret}").out


def test_bide_inside_says_that_the_project_is_hidden_and_starts_no_other(box, project, secret):
    box.configure("true", sandbox=f'{{ read = "{Path(__file__).parents[2]}" }}')
    (box.workspace / "bide.toml").write_text("")
    line = ("exec", 1, "--", sys.executable, "-m", "orchestrator.ui.cli.main", "ls")
    assert "hidden from the sandbox of ticket 1" in project.bide(*line, status=1).err
    assert project.bide(*line[:2], "--outside", *line[2:], "--json").json[0]["id"] == 1


def test_a_turn_waits_for_the_persons_command(box, project, secret):
    visit = project.start("exec", 1, "--", "sh", "-c", "touch here; until [ -e go ]; do sleep 0.05; done; touch left")
    until((box.workspace / "here").exists)
    assert "Another command of yours" in project.bide("exec", 1, "--", "true", status=1).err
    box.configure("ls")
    project.bide("retry", 1)
    project.start("run")
    until(lambda: project.json("show", 1)["phase"] == "working")
    (box.workspace / "go").touch()
    assert visit.wait().status == 0 and "left" in project.json("wait", 1)["result"]["output"]
