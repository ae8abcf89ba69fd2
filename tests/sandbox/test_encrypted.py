"""Repositories that the real git-crypt has unlocked."""

import shutil
import subprocess

import pytest

from support.agents import require
from support.project import only
from support.repository import commit, git


@pytest.fixture(autouse=True)
def unlocked(box, project):
    require(shutil.which("git-crypt"), "git-crypt", "install it")
    subprocess.run(["git-crypt", "init"], cwd=project.folder, check=True, capture_output=True)
    commit(project, {".gitattributes": "*.conf filter=git-crypt diff=git-crypt\n", "app.conf": "PLAIN one\n"})


def plain_text_in_refs(project):
    objects = git(project.folder, "rev-list", "--all", "--objects", "--no-object-names")
    everything = subprocess.run(["git", "cat-file", "--batch"], input=objects.encode(), cwd=project.folder, stdout=-1)
    return b"PLAIN" in everything.stdout


@pytest.mark.parametrize("sandbox", ["true", "false"])
def test_the_work_reads_and_changes_them_and_commits(box, project, sandbox):
    script = """
        set -e; grep -q one app.conf; [ -z "$(git status --short)" ]
        echo PLAIN two >> app.conf; echo b > b.txt
        git add -A; git -c user.name=a -c user.email=a commit -qm "Its own commit"
        """
    assert box.run(script, 'on_accept = "merge"', sandbox=sandbox)["phase"] == "ended/succeeded", box.log()
    assert (project / "app.conf").read_text() == "PLAIN one\nPLAIN two\n"
    assert "Its own commit" in git(project.folder, "log") and not plain_text_in_refs(project)


def test_the_key_stays_outside(box, project):
    attempts = {"by-path": f"cat {project.folder}/.git/git-crypt/keys/default", "export": "git-crypt export-key -"}
    assert box.allowed(attempts | {"plain": "grep one app.conf"}) == ["plain"]


@pytest.mark.parametrize(
    "line",
    [
        "echo PLAIN new > new.conf",
        "git update-index --no-skip-worktree app.conf; echo PLAIN more >> app.conf",
        "git switch -qc side; echo PLAIN new > new.conf; git add .; git commit -qm Side; git switch -q -",
        "echo PLAIN new > new.conf; git add .; git commit -qm Added; rm new.conf",
        "echo > .gitattributes; echo PLAIN more >> app.conf",
        "cp app.conf app.bak",
        "mv app.conf app.bak; echo more >> app.bak",
    ],
)
def test_no_plain_text_reaches_a_ref_or_a_card(box, project, line):
    project.write("policy.toml", '[defaults.ready]\nstrength = "hard"')
    ticket = box.run(f"{line}; git add -A; git commit -qm Work; true")
    assert only(ticket)["kind"] == "review" and not plain_text_in_refs(project)
    shown = project.bide("show", 1).out
    assert "PLAIN" not in shown and ("app.bak" in shown) == ("app.bak" in line)


def test_an_executor_with_no_sandbox_cannot_commit_plain_text_either(box, project):
    line = "echo > .gitattributes; echo PLAIN more >> app.conf; git -c user.name=a -c user.email=a commit -qam Work"
    assert box.run(line, 'on_accept = "merge"', sandbox="false")["phase"] == "ended/succeeded"
    assert not plain_text_in_refs(project), git(project.folder, "log", "--all", "--graph", "--decorate", "--stat")


@pytest.mark.parametrize("sandbox", ["true", "false"])
def test_they_stay_encrypted_once_neither_the_work_nor_the_checkout_says_so(box, project, sandbox):
    project.write("policy.toml", '[defaults.ready]\nstrength = "hard"')
    box.run("echo > .gitattributes; echo PLAIN more >> app.conf; echo PLAIN new > new.conf", sandbox=sandbox)
    commit(project, {".gitattributes": "\n"})
    (box.workspace / "app.conf").write_text("PLAIN later\n")
    project.bide("stop", 1)
    project.bide("prune", 1)
    assert not box.workspace.exists() and not plain_text_in_refs(project)
    kept = git(project.folder, "for-each-ref", "--format=%(refname):app.conf", "refs/bide").split()
    unlock = "git cat-file blob $0 | git-crypt smudge"
    assert b"PLAIN later\n" in [subprocess.check_output(["sh", "-c", unlock, it], cwd=project.folder) for it in kept]


def test_plain_text_never_replaces_a_file_that_its_base_has_encrypted(box, project):
    project.write("policy.toml", '[defaults.ready]\nstrength = "hard"')
    project.write(".gitattributes", "\n")
    git(project.folder, "add", ".gitattributes")
    git(project.folder, "update-index", "--assume-unchanged", "app.conf")
    git(project.folder, "commit", "-qm", "Lose the attributes")
    box.run("echo PLAIN two > app.conf; echo b > b.txt; git commit -qam Work; true")
    assert not plain_text_in_refs(project) and "left out: app.conf" in project.bide("show", 1).out


def test_a_line_that_is_in_the_open_already_is_no_secret(box, project):
    heading = "# The settings of this application\n"
    commit(project, {"app.conf": f"{heading}PLAIN one\n", "example.txt": heading})
    assert box.run("cp example.txt other.txt", 'on_accept = "merge"')["phase"] == "ended/succeeded"
    assert (project / "other.txt").read_text() == heading
