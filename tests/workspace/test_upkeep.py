"""Copying into workspaces, preparing them, and pruning them."""

import os
import shutil
from pathlib import Path

import pytest

from bide import Blocked
from orchestrator.turn.place import preparing
from support.embedded import script, settle
from support.repository import commit, git, in_a_worktree, runs, writes


@pytest.fixture
def ended(project, open_app):
    project.write("bide.toml", "")
    commit(project, {".gitignore": "*.secret\ndata/\ndeps\ntarget\n"})
    project.write("data/in.csv", "in\n")

    async def ended(executor):
        app = await open_app(w=executor)
        await app.submit("job")
        if not (await settle(app)).phase.startswith("ended"):
            await app.stop(1)
        return Path((await app.show(1)).workspace)

    return ended


@pytest.mark.parametrize("make", [in_a_worktree, script])
@pytest.mark.parametrize(
    ("line", "kept"),
    [
        ("cat data/in.csv data/made/x", None),
        ("mkdir target; echo Signature > target/CACHEDIR.TAG; echo o > target/out", None),
        ("mkdir data/__pycache__; echo x > data/__pycache__/m.pyc", None),
        ("echo precious > data/made/report", "data/made/report"),
        ("echo more >> data/in.csv", "data/in.csv"),
        ("echo precious > data/old; touch -t 200001010000 data/old", "data/old"),
    ],
)
async def test_prune_keeps_work_and_nothing_that_can_be_made_again(project, ended, make, line, kept):
    folder = await ended(make(runs(line), copy=["data"], prepare=["sh", "-c", "mkdir data/made; echo x > data/made/x"]))
    (pruned,) = project.json("prune")
    assert (pruned["removed"], folder.exists()) == (kept is None, kept is not None)
    assert kept is None or f"({kept})" in pruned["reason"]


async def test_prune_says_the_size_and_force_removes_one_whatever_is_in_it(project, ended):
    folder = await ended(in_a_worktree(runs("head -c 3000000 /dev/urandom > big.secret; echo kept > new")))
    assert "kept (3.0 MB)" in (said := project.bide("prune").out) and "bide prune 1 --force" in said
    project.bide("prune", "--force", status=2)
    assert "big.secret" in project.bide("prune", 1, "--force").out and not folder.exists()
    assert "+kept" in git(project.folder, "log", "-p", "--glob=refs/bide/1")
    assert len(git(project.folder, "worktree", "list").splitlines()) == 1


async def test_force_does_not_remove_the_workspace_of_an_open_ticket(project, open_app, ended):
    app = await open_app(w=in_a_worktree(Blocked(reason="x")))
    await app.submit("job")
    await settle(app)
    assert "Stop it first" in project.refusal("prune", 1, "--force")["message"]


async def test_prune_keeps_the_history_of_a_nested_repository(project, ended):
    await ended(in_a_worktree(runs("git init -q site; cd site; echo x > page; git add .; git commit -qm One")))
    assert "(site/.git)" in project.bide("prune").out


async def test_copy_keeps_links_takes_patterns_and_says_what_matches_nothing(project, ended, tmp_path):
    for name in ("deps/pkg/cli", "one.secret", "app/deep/two.secret", "../outside/real"):
        project.write(name, name)
    links = {"deps/tool": "pkg/cli", "deps/loop": ".", "deps/gone": "nowhere", "deps/far": "../../outside/real"}
    for name, target in (links | {"near.secret": "one.secret", "far.secret": "../outside/real"}).items():
        (project / name).symlink_to(target)
    os.mkfifo(project / "deps/pipe")
    folder = await ended(in_a_worktree(writes({}), copy=["deps", "**/*.secret", "*.pem"]))
    assert [os.readlink(folder / name) for name in links] == [
        "pkg/cli",
        ".",
        "nowhere",
        f"{tmp_path.resolve()}/outside/real",
    ]
    assert (folder / "app/deep/two.secret").exists() and os.readlink(folder / "near.secret") == "one.secret"
    assert (folder / "far.secret").read_text() == "../outside/real" and not (folder / "far.secret").is_symlink()
    assert "nothing in the project matches *.pem" in project.bide("log", 1).out


async def test_half_a_copy_is_not_taken_for_all_of_it(project, open_app, ended, monkeypatch):
    project.write("data/second.csv", "in\n")
    copy, copied = shutil.copy2, []

    def until_the_disk_is_full(source, target):
        if "data" in Path(source).parts:
            copied.append(source)
            if len(copied) == 2:
                raise OSError(28, "No space left on device")
        return copy(source, target)

    monkeypatch.setattr("shutil.copy2", until_the_disk_is_full)
    app = await open_app(w=in_a_worktree(runs("cat data/in.csv data/second.csv"), copy=["data"]))
    await app.submit("job")
    ticket = await settle(app)
    assert "No space left" in ticket.attentions[0].prompt and not Path(ticket.workspace, "data").exists()
    await app.resume(1)
    assert (await settle(app)).phase == "person/review"


async def test_a_silent_prepare_shows_that_it_is_still_going(project, ended, monkeypatch):
    monkeypatch.setattr(preparing, "SECONDS_BEFORE_A_SIGN_OF_LIFE", 0.01)
    await ended(in_a_worktree(writes({}), prepare=["sleep", "0.3"]))
    assert "Preparing its workspace: sleep 0.3" in (said := project.bide("log", 1).out) and "Still preparing" in said
