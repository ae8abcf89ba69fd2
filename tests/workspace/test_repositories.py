"""One project whose tickets work in several repositories."""

import shutil

import pytest

from support.project import Project, only
from support.repository import commit, git

CONFIG = """
[executors.edit]
kind = "shell"
command = ["sh", "-c", "ls; echo $BIDE_TITLE > made.txt"]
workspace = "worktree"
on_accept = "merge"
checks = ["own"]

[checks.own]
command = ["test", "-e", "a.txt"]

[checks.api]
command = ["test", "-e", "prepared.secret", "-a", "-e", "key.secret"]
"""
API = """
[repositories.api]
path = "../api"
base = "develop"
checks = ["api"]
copy = ["key.secret"]
prepare = ["touch", "prepared.secret"]
on_accept = "squash"
"""


@pytest.fixture
def api(project, tmp_path):
    other = Project(tmp_path.resolve() / "api", tmp_path)
    commit(other, {"api.py": "pass\n", ".gitignore": "*.secret\n"})
    other.write("key.secret", "key")
    git(other.folder, "branch", "develop")
    project.write("bide.toml", CONFIG + API)
    return other


def test_each_repository_has_its_own_base_set_up_checks_and_merge_and_after_crosses_them(project, api):
    project.bide("submit", "In api", "--repo", "API")
    project.bide("submit", "At home", "--after", 1)
    project.bide("run", "--until-idle")
    first, second = project.json("ls", "--all")
    assert (first["phase"], first["repo"], first["base"]) == ("ended/succeeded", "api", "develop"), first
    assert (second["phase"], second["repo"], second["base"]) == ("ended/succeeded", None, "main"), second
    assert git(api.folder, "show", "develop:made.txt") == "In api" and not (api / "made.txt").exists()
    assert (project / "made.txt").read_text() == "At home\n" and not (project / "api.py").exists()
    assert [ticket["id"] for ticket in project.json("ls", "--all", "--repo", "api")] == [1]
    project.bide("prune")
    assert "workspaces" not in git(api.folder, "worktree", "list")


def test_a_command_inside_the_repository_finds_the_project_and_a_rule_can_match_it(project, api):
    project.write("policy.toml", '[[rule]]\non = "ready"\nrepo = "api"\nstrength = "hard"')
    project.bide("submit", "At home")
    (api / "deep").mkdir()
    assert project.json("submit", "In api", cwd=api / "deep")["repo"] == "api"
    project.bide("run", "--until-idle", cwd=api.folder)
    assert [attention["id"] for attention in project.json("inbox", cwd=api.folder)] == ["2.1"]
    assert "+In api" in project.bide("diff", 2).out
    project.write("bide.toml", CONFIG)
    assert project.refusal("ls", cwd=api.folder)["code"] == "not_found"


def test_a_repository_that_two_projects_use_asks_which_is_meant(project, api, tmp_path):
    other = Project(tmp_path.resolve() / "other", tmp_path)
    other.write("bide.toml", CONFIG + API)
    for each in (project, other):
        each.bide("ls")
    assert "--project" in project.refusal("ls", cwd=api.folder)["message"]
    assert project.json("submit", "It", "--project", other.folder, cwd=api.folder)["repo"] == "api"


def test_a_repository_that_has_gone_fails_its_ticket_and_never_falls_back_on_the_projects_own(project, api):
    project.bide("submit", "In api", "--repo", "api")
    project.write("bide.toml", CONFIG)
    assert "no [repositories.api]" in only(project.settle())["prompt"]
    project.write("bide.toml", CONFIG + API.replace("../api", "../elsewhere"))
    project.bide("resume", 1)
    assert "There is no folder" in only(project.settle())["prompt"]
    assert "There is no folder" in project.bide("doctor", status=1).out
    shutil.move(api.folder, api.folder.with_name("elsewhere"))
    project.bide("resume", 1)
    assert project.settle()["phase"] == "ended/succeeded" and not (project / "made.txt").exists()


def test_a_name_or_a_base_that_the_repository_lacks_is_refused_at_once(project, api):
    assert "Did you mean 'api'" in project.refusal("submit", "It", "--repo", "apy")["message"]
    git(project.folder, "branch", "only-here")
    assert "no branch only-here" in project.refusal("submit", "It", "--repo", "api", "--base", "only-here")["message"]


def test_init_adds_a_repository_with_its_own_tests_and_keeps_the_rest_of_the_file(project, api):
    project.write("bide.toml", f"# Mine.\n{CONFIG}")
    commit(api, {"package.json": '{"scripts": {"test": "true"}}'})
    assert "--project" in project.refusal("init", "--repo", "api", cwd=api.folder)["message"]
    project.bide("init", "../api", "--repo", "api")
    text = (project / "bide.toml").read_text()
    assert text.startswith(f"# Mine.\n{CONFIG}") and 'checks = ["api-tests"]' in text and 'path = "../api"' in text
    assert project.json("submit", "It", cwd=api.folder)["repo"] == "api"
    assert "already has" in project.refusal("init", "--repo", "again", cwd=api.folder)["message"]
