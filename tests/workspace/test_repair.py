"""Projects that are moved, that are a folder of their repository, or where a git was killed."""

import shutil

import pytest

from support.project import Project
from support.repository import commit, git

AGENT = """
import json, os
turn = json.loads(input())
with open("notes", "a") as notes:
    notes.write(f"turn {len(turn['inputs'])}\\n")
print(json.dumps({"type": "ready"} if turn["inputs"] else {"type": "ask", "prompt": "Go on?"}))
"""
SETTINGS = """
[executors.w]
kind = "stdio"
command = ["python3", "agent.py"]
workspace = "worktree"
on_accept = "merge"
prepare = ["sh", "-c", "pwd > where.secret"]
"""


@pytest.fixture
def asked(project):
    commit(project, {"agent.py": AGENT, "bide.toml": SETTINGS})
    project.bide("submit", "job")
    assert project.settle()["phase"] == "person/answer"


def finish(project):
    project.bide("answer", "1.1", "yes")
    assert project.settle()["phase"] == "person/review", project.bide("show", 1).out
    project.bide("approve", "1.2")
    assert project.settle()["phase"] == "ended/succeeded"
    assert (project / "notes").read_text() == "turn 0\nturn 1\n"


@pytest.mark.parametrize("how", ["moved", "moved and pruned", "copied"])
def test_a_project_that_is_somewhere_else_goes_on(project, asked, tmp_path, how):
    work = project.work
    if how == "copied":
        shutil.copytree(project.folder, tmp_path / "new", symlinks=True)
    else:
        project.folder.rename(tmp_path / "new")
    moved = Project(tmp_path.resolve() / "new", tmp_path)
    if how == "moved and pruned":
        git(moved.folder, "worktree", "prune")
        assert "had lost its link" in moved.bide("doctor").out
    assert "+turn 0" in moved.bide("diff", 1).out
    finish(moved)
    assert (moved.work / "workspaces/1/where.secret").read_text().startswith(str(moved.work))
    assert (moved.work == work) == (how != "copied")
    if how == "copied":
        assert git(project.work / "workspaces/1", "status", "--short", "--branch") == "## bide/1-job\n?? notes"


@pytest.mark.parametrize("lock", ["worktrees/1/index.lock", "worktrees/1/HEAD.lock", "refs/heads/bide/1-job.lock"])
def test_the_locks_of_a_killed_git_are_removed(project, asked, lock):
    (project / ".git" / lock).touch()
    finish(project)
    assert "left by a git that was killed" in project.bide("log", 1).out


def test_a_worktree_that_lost_its_dot_git_keeps_its_files(project, asked):
    (project.work / "workspaces/1/.git").unlink()
    finish(project)


def test_a_worktree_that_was_left_half_made_is_made_again(project, asked):
    (project.work / "workspaces/1/a.txt").unlink()
    (project / ".git/worktrees/1/locked").write_text("initializing\n")
    finish(project)
    assert (project / "a.txt").exists()


def test_a_lock_on_the_users_own_index_is_named_and_left(project, asked):
    (project / ".git/index.lock").touch()
    assert "index.lock was left by a git that is no longer running" in project.bide("doctor", status=1).out
    project.bide("answer", "1.1", "yes")
    project.settle()
    project.bide("approve", "1.2")
    assert "index.lock" in project.settle()["attentions"][0]["prompt"] and (project / ".git/index.lock").exists()


def test_a_branch_called_bide_is_not_in_the_way(project):
    git(project.folder, "checkout", "-qb", "bide")
    commit(project, {"agent.py": AGENT, "bide.toml": SETTINGS})
    project.bide("submit", "job")
    assert project.settle()["branch"] == "bide-1-job"
    assert project.json("fork", "1.1")["branch"].startswith("bide-2-fork")
    finish(project)


def test_the_project_can_be_a_folder_of_its_repository(project, tmp_path):
    inner = Project(project / "apps/shop", tmp_path)
    inner.write("bide.toml", f'{SETTINGS}copy = ["key.secret"]')
    assert "has no commit of anything in apps/shop" in inner.bide("doctor", status=1).out
    commit(project, {"apps/shop/agent.py": AGENT})
    inner.write("key.secret", "k")
    inner.bide("submit", "job")
    assert inner.settle()["workspace"] == str(inner.work / "workspaces/1/apps/shop")
    assert (inner.work / "workspaces/1/apps/shop/key.secret").exists()
    finish(inner)
    assert inner.json("log", 1)[-1]["type"] == "ended" and inner.json("prune")[0]["removed"]
    judged = [event["data"]["signal"] for event in inner.json("log", 1) if event["type"] == "judged"]
    assert judged[-1]["paths"] == ["notes"]


def test_a_project_that_is_itself_a_worktree_and_was_moved_gets_the_files(project, tmp_path):
    commit(project, {"agent.py": AGENT, "bide.toml": SETTINGS})
    git(project.folder, "worktree", "add", "-qb", "side", tmp_path / "side")
    side = Project(tmp_path.resolve() / "side", tmp_path)
    side.bide("submit", "job")
    side.settle()
    moved = Project(side.folder.rename(tmp_path.resolve() / "moved"), tmp_path)
    finish(moved)
    assert git(moved.folder, "status", "--short") == ""
