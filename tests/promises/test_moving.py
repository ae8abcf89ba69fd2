"""Projects that earlier releases made move out of the checkout, and their waiting tickets finish."""

import os
import subprocess
import sys
import tempfile
import tomllib
from itertools import count
from pathlib import Path

import pytest

from orchestrator import moving
from support.agents import require, require_a_sandbox
from support.project import Project, only, until
from support.repository import commit, git

RELEASES = {"0001": "0d5fb02", "0002": "0b2ee38", "0003": "dc91b47"}
"""The commit that last wrote each format."""
FLOW = """
from pathlib import Path

async def run(job):
    path = await job.step("where", lambda: str(Path("draft.txt").resolve()))
    await job.act("edit", {"path": path}, lambda args: Path(args["path"]).open("a").write("once"))
    await job.ask("Go on?")
    return Path(path).read_text()
"""
SETTINGS = """
[executors.tree]
kind = "shell"
command = ["sh", "-c", "echo $BIDE_TICKET > work-$BIDE_TICKET; cat .venv/pyvenv.cfg > seen.log; [ -e go.log ]"]
workspace = "worktree"
sandbox = true
prepare = ["sh", "-c", "[ -e .venv/pyvenv.cfg ] || { mkdir -p .venv; pwd > .venv/pyvenv.cfg; }"]
on_accept = "merge"
"""


@pytest.fixture(scope="session")
def release(request, tmp_path_factory):
    """The source of the last release, or of the one whose format a test gives as this parameter."""
    folder, name = tmp_path_factory.mktemp("release"), RELEASES[getattr(request, "param", max(RELEASES))]
    archive = subprocess.run(["git", "archive", name], cwd=Path(__file__).parents[2], capture_output=True)
    require(archive.returncode == 0, f"The commit {name}", "use a full clone")
    subprocess.run(["tar", "-x"], input=archive.stdout, cwd=folder, check=True)
    return folder


@pytest.fixture
def old(project, release):
    script = tomllib.loads((release / "pyproject.toml").read_text())["project"]["scripts"]["bide"]

    def old(*words, wait=True):
        command = [sys.executable, "-P", "-m", script.partition(":")[0], *words]
        env = os.environ | {"PYTHONPATH": str(release)}
        run = subprocess.run if wait else subprocess.Popen
        return run(command, cwd=project.folder, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)

    return old


@pytest.fixture
def waiting(project, old):
    require_a_sandbox()
    project.flow(FLOW, SETTINGS)
    commit(project, {".gitignore": "*.log\n.venv/\n__pycache__/\n", "flow.py": FLOW})
    for words in (
        ["submit", "a", "--executor", "flow"],
        ["submit", "b", "--executor", "tree"],
        ["run", "--until-idle"],
    ):
        assert old(*words).returncode == 0
    (project / ".bide/workspaces/2/go.log").touch()


def finish(project):
    assert [path.name for path in project.folder.rglob("work-2")] == []
    assert sorted(path.name for path in (project / ".bide").iterdir()) == [".gitignore", "README", "bide.db"]
    workspace = Path(project.json("show", 2)["workspace"])
    assert workspace == project.work / "workspaces/2"
    git(project.folder, "clean", "-qxdff", "-e", "bide.toml")
    git(project.folder, "worktree", "prune")
    assert git(workspace, "status", "--short") == "?? work-2"
    project.bide("answer", "1.1", "yes")
    project.bide("resume", 2)
    assert (project.settle()["result"], project.json("show", 2)["phase"]) == ("once", "ended/succeeded")
    assert (project / "work-2").exists() and str(project.work) in (workspace / "seen.log").read_text()


def test_waiting_tickets_finish_and_the_last_release_refuses(project, old, waiting):
    project.bide("ls")
    refused = old("submit", "again", "--executor", "flow")
    assert refused.returncode == 1 and "written by a newer bide" in refused.stdout
    project.bide("ls")
    finish(project)


@pytest.mark.parametrize(
    ("release", "kind"), [*((format, "worktree") for format in RELEASES), ("0003", "directory")], indirect=["release"]
)
def test_a_workspace_is_prepared_again_at_its_new_path_and_a_visitor_is_told_until_then(project, old, kind):
    settings = SETTINGS.replace("sandbox = true", "").replace('on_accept = "merge"', "")
    project.write("bide.toml", settings.replace("worktree", kind))
    project.write("policy.toml", '[defaults.ready]\nstrength = "hard"')
    commit(project, {".gitignore": "*.log\n.venv/\n"})
    assert old("submit", "a").returncode == old("run", "--until-idle").returncode == 0
    (project / ".bide/workspaces/1/go.log").touch()
    assert "has moved since `prepare` ran" in project.bide("exec", 1, "--", "true").err
    assert "has moved since `prepare` ran" in project.bide("open", 1, env={"SHELL": "true"}).err
    project.bide("resume", 1)
    assert project.settle()["phase"] == "person/review"
    seen = project.bide("exec", 1, "--", "cat", "seen.log")
    assert seen.out == f"{project.work}/workspaces/1\n" and "has moved" not in seen.err


class Killed(BaseException):
    pass


@pytest.mark.parametrize("to_another_disk", [False, True])
def test_a_move_that_is_cut_off_at_each_step_is_finished(project, waiting, monkeypatch, to_another_disk):
    """Each attempt gets one step further than the last."""
    steps_left = 0

    def cut_off_after(function):
        def step(*arguments):
            nonlocal steps_left
            result = function(*arguments)
            if (steps_left := steps_left - 1) < 0:
                raise Killed
            return result

        return step

    with tempfile.TemporaryDirectory(dir="/dev/shm" if os.path.isdir("/dev/shm") else None) as other_disk:
        if to_another_disk:
            monkeypatch.setenv("XDG_STATE_HOME", other_disk)
        with monkeypatch.context() as patched:
            for name in ("copy_whole", "remove_folder", "replace_text", "_move", "_has_tables", "_make_a_signpost"):
                patched.setattr(moving, name, cut_off_after(getattr(moving, name)))
            for attempt in count():
                steps_left = attempt // 3
                try:
                    moving.OpenFolders(project.folder, None).close()
                    break
                except Killed:
                    continue
        assert attempt > 10
        project.bide("ls")
        finish(project)


def test_nothing_moves_under_an_older_scheduler(project, old, waiting):
    scheduler = old("run", wait=False)
    try:
        until(lambda: any((project / ".bide/schedulers").iterdir()) and "No scheduler" not in old("ls").stdout)
        assert f"kill {scheduler.pid}" in project.refusal("ls")["message"]
    finally:
        scheduler.terminate()
        scheduler.communicate()
    assert len(project.json("ls")) == 2


def test_tickets_that_an_older_bide_made_afterwards_are_not_passed_over(project, old):
    commit(project, {"bide.toml": 'executors.w = { kind = "shell", command = ["true"] }'})
    project.bide("submit", "new")
    assert old("submit", "old").returncode == 0
    assert "an older bide has since made others" in project.refusal("ls")["message"]
    (project / ".bide").rename(project / "aside")
    assert [ticket["title"] for ticket in project.json("ls")] == ["new"]


def test_a_project_moves_into_the_repository_that_is_made_around_it(project):
    project.flow(FLOW)
    project.bide("submit", "job")
    workspace = project.settle()["workspace"]
    commit(project, {"flow.py": FLOW})
    project.bide("answer", "1.1", "yes")
    assert (project.settle()["result"], project.settle()["workspace"]) == ("once", workspace)
    assert (project / ".git/bide/bide.db").exists()


def test_changing_the_setting_moves_the_workspaces_once_nothing_has_them_open(database, project, tmp_path):
    project.flow(FLOW)
    project.bide("submit", "job")
    scheduler, before = project.start("run"), project.work
    only(project.json("wait", 1))
    project.write("bide.toml", f'workspaces = "../fast disk"\n{(project / "bide.toml").read_text()}')
    assert f"stay in {before}" in project.bide("shutdown").err
    scheduler.wait()
    project.bide("answer", "1.1", "yes")
    assert project.settle()["result"] == "once"
    assert project.work.parent == tmp_path.resolve() / "fast disk" and not before.exists()


def test_a_copy_gets_its_own_copy_of_a_plain_directory(project, tmp_path):
    project.flow(FLOW)
    project.bide("submit", "job")
    original = Path(project.settle()["workspace"])
    subprocess.run(["cp", "-R", project.folder, tmp_path / "copy"], check=True)
    copy = Project(tmp_path.resolve() / "copy", tmp_path)
    copy.bide("answer", "1.1", "yes")
    (original / "draft.txt").write_text("the original went on")
    assert copy.settle()["result"] == "once" and project.json("show", 1)["phase"] == "person/answer"


def test_workspaces_cannot_be_put_in_the_repository(project):
    commit(project, {"bide.toml": 'workspaces = "tmp/bide"'})
    assert "Name a folder outside it" in project.refusal("ls")["message"]


@pytest.mark.parametrize("place", ["{work}", "{work}/workspaces/new", "{project}/flow.py/under"])
def test_a_place_that_cannot_have_the_workspaces_is_refused_and_nothing_is_lost(project, place):
    project.flow(FLOW)
    project.bide("submit", "job")
    project.settle()
    before, place = (project / "bide.toml").read_text(), place.format(work=project.work, project=project.folder)
    project.write("bide.toml", f'workspaces = "{place}"\n{before}')
    assert "workspaces" in project.refusal("ls")["message"]
    project.write("bide.toml", before)
    project.bide("answer", "1.1", "yes")
    assert project.settle()["result"] == "once"


def test_a_damaged_record_of_the_folders_is_named(project):
    project.flow(FLOW)
    project.bide("ls")
    (project.data / "folders.json").write_text("")
    assert "folders.json is damaged" in project.refusal("ls")["message"]


def test_it_stays_where_it_is_while_a_bide_that_was_started_before_the_repository_runs(project):
    project.flow(FLOW)
    project.bide("submit", "job")
    scheduler = project.start("run")
    only(project.json("wait", 1))
    commit(project, {"a.txt": "a"})
    project.bide("answer", "1.1", "yes")
    until(lambda: project.json("show", 1)["result"] == "once")
    project.bide("shutdown")
    scheduler.wait()
    assert project.json("show", 1)["result"] == "once" and (project / ".git/bide/bide.db").exists()
