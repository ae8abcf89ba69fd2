"""What a succeeded ticket leaves is cleared away by itself, unless somebody still needs it."""

import subprocess
from pathlib import Path

import pytest

from support.embedded import settle
from support.repository import accept, git, in_a_worktree, runs


@pytest.fixture
def succeeded(project, open_app):
    project.write("bide.toml", '[checks.build]\ncommand = ["sh", "-c", "echo built > out.secret"]')

    async def succeeded(line="echo $$ >> work", **settings):
        app = await open_app(w=in_a_worktree(runs(line), checks=["build"], **settings))
        await app.submit("job")
        return app, Path((await accept(app)).workspace)

    return succeeded


def branches(project):
    return git(project.folder, "branch", "--format=%(refname:short)").split()


async def test_the_workspace_and_the_branch_go_and_the_ticket_can_go_on(project, succeeded, clock):
    app, folder = await succeeded()
    assert (folder / "out.secret").exists() and branches(project) == ["bide/1-job", "main"]
    clock.advance(minutes=61)
    await settle(app)
    assert list(folder.parent.iterdir()) == [] and branches(project) == ["main"]
    assert len(git(project.folder, "worktree", "list").splitlines()) == 1
    assert "work" in git(project.folder, "log", "--name-only", "--glob=refs/bide/1")
    await app.retry(1, say="Once more")
    assert (await accept(app)).phase == "ended/succeeded" and len((project / "work").read_text().split()) == 2


@pytest.mark.parametrize("reason", ["forever", "an ignored file", "a later edit", "a shell in it"])
async def test_a_workspace_that_is_needed_stays(project, succeeded, clock, reason):
    app, folder = await succeeded("echo x > work" + "; echo x > notes.secret" * (reason == "an ignored file"))
    if reason == "forever":
        project.write("bide.toml", 'keep_workspaces = " Forever"')
    if reason == "a later edit":
        (folder / "work").write_text("by hand")
    with subprocess.Popen(["cat"], cwd=folder if reason == "a shell in it" else "/", stdin=subprocess.PIPE):
        clock.advance(days=2)
        await settle(app)
    assert (folder / "work").exists() and branches(project) == ["bide/1-job", "main"]


@pytest.mark.parametrize("reason", ["not merged", "moved on", "checked out", "merge undone"])
async def test_a_branch_that_is_needed_stays(project, succeeded, clock, tmp_path, reason):
    app, folder = await succeeded(on_accept="keep" if reason == "not merged" else "merge")
    if reason == "moved on":
        git(folder, "commit", "--allow-empty", "-m", "More")
    if reason == "checked out":
        git(project.folder, "worktree", "add", "--force", tmp_path / "mine", "bide/1-job")
    if reason == "merge undone":
        git(project.folder, "reset", "--hard", "HEAD~")
    clock.advance(hours=2)
    await settle(app)
    assert not folder.exists() and branches(project) == ["bide/1-job", "main"]


async def test_doctor_says_how_much_disk_is_in_use(project, succeeded):
    await succeeded("head -c 3000000 /dev/urandom > big.secret")
    assert "disk: Workspaces take 3.0 MB and templates 0 bytes" in project.start("doctor").wait().out


@pytest.mark.parametrize("workspace", ["directory", "worktree"])
async def test_work_that_a_check_has_touched_is_still_work(project, open_app, clock, workspace):
    project.write("bide.toml", '[checks.format]\ncommand = ["chmod", "600", "notes.secret"]')
    executor = in_a_worktree(runs("echo x > notes.secret"), checks=["format"], workspace=workspace, on_accept="keep")
    app = await open_app(w=executor)
    await app.submit("job")
    folder = Path((await accept(app)).workspace)
    clock.advance(days=2)
    await settle(app)
    assert (folder / "notes.secret").exists()
