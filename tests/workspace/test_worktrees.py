import shutil
from pathlib import Path

import pytest

from bide import Ask, Blocked
from support.embedded import settle
from support.repository import git, in_a_worktree, writes


@pytest.fixture
def start(project, open_app):
    async def start(*steps, **settings):
        project.write("bide.toml", "")
        app = await open_app(w=in_a_worktree(*steps, **settings))
        await app.submit("job")
        return app, await settle(app)

    return start


async def test_copy_and_prepare_happen_once(project, start):
    project.write("key.secret", "k")
    prepare = ["sh", "-c", "cat key.secret >> made.secret"]
    app, ticket = await start(Blocked(reason="x"), copy=["key.secret"], prepare=prepare)
    await app.resume(1)
    await settle(app)
    assert Path(ticket.workspace, "made.secret").read_text() == "k"


async def test_a_failing_prepare_reaches_a_person(start):
    _, ticket = await start(writes({}), prepare=["sh", "-c", "echo no lockfile; exit 3"])
    assert ticket.phase == "person/failed" and "no lockfile" in ticket.attentions[0].prompt


async def test_every_attention_has_a_snapshot_that_restores_a_deleted_worktree(project, start):
    app, ticket = await start(writes({"draft": "so far"}, Ask(prompt="?")), writes({}))
    assert git(project.folder, "show", f"{ticket.attentions[0].snapshot}:draft") == "so far"
    shutil.rmtree(ticket.workspace)
    await app.answer("1.1", "go")
    assert (await settle(app)).attentions[0].work.changes.paths == ("draft",)


async def test_a_second_review_shows_what_changed_since_the_first(project, start):
    app, _ = await start(writes({"a.txt": "first\n"}), writes({"b.txt": "second\n"}))
    await app.reject("1.1", note="b too")
    await settle(app)
    for shown in (project.bide("show", 1).out, project.bide("diff", 1).out):
        assert "+second" in shown and "+first" not in shown
    assert "+first" in project.json("diff", 1, "--all")["diff"]


async def test_diff_shows_work_in_progress(project, start):
    await start(writes({"new.txt": "\x1b[2Jhalf\n"}, Blocked(reason="x")))
    assert "+\\x1b[2Jhalf" in project.bide("diff", 1).out


async def test_a_long_diff_says_that_the_card_leaves_some_out(project, start):
    await start(writes({"long": "x\n" * 1000}))
    assert "is not shown here: bide diff 1" in project.bide("show", 1).out


async def test_a_person_takes_over_and_hands_back(project, start):
    app, _ = await start(writes({}))
    opened = project.bide("open", 1, env={"SHELL": "sh"}, stdin="echo by hand > a.txt\n")
    assert 'bide say 1 "..."' in opened.out
    await app.say(1, "I edited a.txt")
    await settle(app)
    assert "+by hand" in project.bide("diff", 1).out


async def test_prune_saves_dirty_untracked_and_detached_work(project, start):
    app, ticket = await start(Blocked(reason="x"))
    await app.stop(1)
    folder = Path(ticket.workspace)
    git(folder, "checkout", "-q", "--detach")
    git(folder, "commit", "-q", "--allow-empty", "-m", "Detached")
    (folder / "a.txt").write_text("dirty")
    (folder / "new").write_text("untracked")
    planned = project.json("prune", "--dry-run")
    assert folder.exists() and planned == project.json("prune") and not folder.exists()
    kept = git(project.folder, "log", "-p", "--glob=refs/bide/1")
    assert all(word in kept for word in ("Detached", "+dirty", "+untracked"))


async def test_prune_leaves_what_no_snapshot_has_and_open_tickets(project, start):
    app, ticket = await start(writes({"notes.secret": "x"}))
    assert project.json("prune") == []
    await app.stop(1)
    assert "notes.secret" in project.bide("prune").out and Path(ticket.workspace, "notes.secret").exists()


async def test_a_project_that_is_no_repository_says_so(project, start):
    shutil.rmtree(project / ".git")
    assert "git init" in (await start(writes({})))[1].attentions[0].prompt
