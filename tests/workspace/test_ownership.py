"""Nothing of bide's is in the checkout, and a ticket takes over nothing that only has its number."""

import shutil
from pathlib import Path

import pytest

from bide import Action, Ready
from support.embedded import settle
from support.project import Project
from support.repository import commit, git, in_a_worktree

SETTINGS = """
[executors.w]
kind = "shell"
command = ["sh", "-c", "echo x > $BIDE_TITLE.txt"]
workspace = "worktree"
on_accept = "merge"
"""


@pytest.fixture
def in_review(project):
    commit(project, {"bide.toml": SETTINGS, "policy.toml": '[defaults.ready]\nstrength = "hard"'})
    project.bide("submit", "old")
    return Path(project.settle()["workspace"])


def test_the_checkout_has_nothing_of_bides_and_a_workspace_finds_its_project(project, in_review):
    assert git(project.folder, "status", "--short", "--ignored") == "" and not in_review.is_relative_to(project.folder)
    assert [path for path in project.folder.rglob("*") if path.is_symlink()] == []
    git(project.folder, "clean", "-xdff")
    assert project.json("show", 1, cwd=in_review)["phase"] == "person/review"


@pytest.mark.parametrize("lost", ["bide.db*", "*"])
def test_a_new_ticket_1_starts_from_nothing_of_the_old_one(project, in_review, lost):
    refs = git(project.folder, "for-each-ref", "refs/bide/1", "refs/heads/bide/1-old")
    for file in project.data.glob(lost):
        shutil.rmtree(file) if file.is_dir() else file.unlink()
    project.write("bide.toml", SETTINGS.replace("$BIDE_TITLE", "new"))
    project.bide("submit", "old")
    ticket = project.settle()
    assert (ticket["branch"], ticket["attentions"][0]["work"]["changes"]["paths"]) == ("bide/1-old-2", ["new.txt"])
    assert git(project.folder, "for-each-ref", "refs/bide/1", "refs/heads/bide/1-old") == refs
    (kept,) = in_review.parents[2].rglob("old.txt")
    assert git(kept.parent, "status", "--short", "--branch") == "## bide/1-old\n?? old.txt"


def test_each_project_of_a_repository_has_its_own_tickets_and_refs(project, in_review, tmp_path):
    commit(project, {"app/bide.toml": SETTINGS})
    git(project.folder, "worktree", "add", "-qb", "side", tmp_path / "side")
    for number, folder in enumerate((project / "app", tmp_path.resolve() / "side"), 2):
        other = Project(folder, tmp_path)
        assert other.json("submit", "old")["id"] == 1
        assert other.settle()["branch"] == f"bide/1-old-{number}"
        assert git(project.folder, "for-each-ref", f"refs/bide/1-{number}")
    assert git(in_review, "status", "--short") == "?? old.txt"


def test_a_branch_that_has_taken_its_name_is_left_alone(project, in_review):
    git(project.folder, "worktree", "remove", "--force", in_review)
    git(project.folder, "branch", "-D", "bide/1-old")
    git(project.folder, "branch", "bide/1-old")
    project.bide("approve", "1.1")
    assert project.settle()["phase"] == "ended/succeeded" and (project / "old.txt").exists()
    project.bide("retry", 1)
    assert project.settle()["branch"] == "bide/1-old-2"
    assert git(project.folder, "rev-parse", "bide/1-old") == git(project.folder, "rev-parse", "main~")


async def test_the_guard_covers_the_new_places_but_not_the_tickets_own_workspace(project, open_app):
    project.write("policy.toml", '[defaults.action]\nstrength = "none"')
    others = project.work.with_name("another-project") / "workspaces/1/a.txt"
    paths = [project.data / "bide.db", project.work / "workspaces/99/a.txt", project.work / "templates/x", others]

    async def edits(turn):
        gate = await turn.gate(Action(tool="edit", args={"path": turn.ticket.title}))
        return None if gate.outcome == "suspend" else Ready()

    app = await open_app(w=in_a_worktree(edits))
    for path in (*paths, "a.txt"):
        await app.submit(str(path))
    await settle(app)
    assert [wait.rule for wait in sorted(await app.inbox(), key=lambda it: it.ticket)] == [
        *["guard:protected-file"] * 4,
        "default",
    ]


def test_a_worktree_is_made_while_another_git_has_written_half_of_a_record(project, tmp_path):
    """The first `git worktree add` meets the half, which then goes away."""
    half = project / ".git/worktrees/being-made"
    half.mkdir(parents=True)
    for name, text in {"gitdir": f"{tmp_path}/x/.git", "HEAD": "0" * 40, "commondir": ""}.items():
        (half / name).write_text(text)
    afterwards = f'case "$*" in *"worktree add"*) mv {half} {tmp_path};; esac'
    wrapper = f'#!/bin/sh\n{shutil.which("git")} "$@" && exit\n{afterwards}\nexit 1'
    project.write("../bin/git", wrapper).chmod(0o755)
    project.write("bide.toml", SETTINGS)
    project.bide("submit", "job")
    project.env["PATH"] = f"{tmp_path}/bin:/usr/bin:/bin"
    assert project.settle()["phase"] == "ended/succeeded" and (tmp_path / "being-made").exists()
