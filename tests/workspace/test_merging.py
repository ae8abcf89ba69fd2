from pathlib import Path

import pytest

from bide import Ready
from support.embedded import settle
from support.repository import accept, commit, git, in_a_worktree, writes


async def test_a_merge_leaves_uncommitted_work_alone(project, open_app):
    app = await open_app(w=in_a_worktree(writes({"a.txt": "new\n", "文.txt": "字\n"})))
    await app.submit("Fix: the 'A' file")
    project.write("b.txt", "mine\n")
    ticket = await accept(app)
    assert (ticket.phase, ticket.branch) == ("ended/succeeded", "bide/1-fix-the-a-file")
    assert [(project / name).read_text() for name in ("a.txt", "b.txt", "文.txt")] == ["new\n", "mine\n", "字\n"]
    assert git(project.folder, "status", "--short") == "M b.txt"


async def test_uncommitted_work_in_the_way_reaches_a_person_and_only_the_merge_is_repeated(project, open_app):
    app = await open_app(w=(worker := in_a_worktree(writes({"a.txt": "new\n"}))))
    await app.submit("job")
    project.write("a.txt", "mine\n")
    ticket = await accept(app)
    assert ticket.phase == "person/failed" and "a.txt" in ticket.attentions[0].prompt
    assert (project / "a.txt").read_text() == "mine\n"
    git(project.folder, "checkout", "a.txt")
    await app.resume(1)
    assert ((await settle(app)).phase, len(worker.seen)) == ("ended/succeeded", 1)


async def test_only_the_snapshot_that_was_shown_is_merged(project, open_app):
    app = await open_app(w=in_a_worktree(writes({"a.txt": "shown\n"})))
    await app.submit("job")
    Path((await settle(app)).workspace, "a.txt").write_text("later\n")
    await accept(app)
    assert (project / "a.txt").read_text() == "shown\n"
    refs = git(project.folder, "for-each-ref", "--format=%(refname)", "refs/bide/1").split()
    assert "later" in [git(project.folder, "show", f"{ref}:a.txt") for ref in refs]


async def test_a_conflict_goes_back_to_the_executor(project, open_app):
    worker = in_a_worktree(writes({"a.txt": "theirs\n"}), writes({}), writes({"a.txt": "both\n"}))
    app = await open_app(w=worker)
    await app.submit("job")
    await settle(app)
    commit(project, {"a.txt": "ours\n"})
    assert (await accept(app)).phase == "person/review"
    assert "conflicts in: a.txt" in worker.seen[1][0]["reason"] and "Conflict markers" in worker.seen[2][0]["reason"]
    assert ((await accept(app)).phase, (project / "a.txt").read_text()) == ("ended/succeeded", "both\n")


async def test_two_branches_that_fail_together_are_not_both_merged(project, open_app):
    project.write("bide.toml", '[checks.one]\ncommand = ["sh", "-c", "! (test -f x && test -f y)"]')
    second = in_a_worktree(writes({"y": ""}), checks=["one"])
    app = await open_app(x=in_a_worktree(writes({"x": ""}), checks=["one"]), y=second)
    for name in "xy":
        await app.submit(name, executor=name)
    assert (await accept(app, 1)).phase == "ended/succeeded"
    assert (await accept(app, 2)).phase != "ended/succeeded"
    assert "fails together with main" in second.seen[1][0]["reason"] and not (project / "y").exists()


async def test_merges_that_are_accepted_together_all_land(project, open_app):
    async def own_file(turn):
        return await writes({f"{turn.ticket.id}.txt": "x"})(turn)

    project.write("policy.toml", '[defaults.ready]\nstrength = "none"')
    app = await open_app(w=in_a_worktree(own_file))
    for _ in range(5):
        await app.submit("job")
    await settle(app)
    assert [ticket.phase for ticket in await app.ls(all=True)] == ["ended/succeeded"] * 5
    assert len(list(project.folder.glob("[1-5].txt"))) == 5


async def test_it_merges_into_its_own_branch_when_another_is_checked_out(project, open_app):
    app = await open_app(w=in_a_worktree(writes({"a.txt": "new\n"})))
    await app.submit("job")
    await settle(app)
    git(project.folder, "checkout", "-qb", "other")
    await accept(app)
    assert (git(project.folder, "show", "main:a.txt"), (project / "a.txt").read_text()) == ("new", "a\n")


async def test_keep_leaves_the_work_on_its_branch(project, open_app):
    app = await open_app(w=in_a_worktree(writes({"a.txt": "new\n"}), on_accept="keep"))
    await app.submit("job")
    ticket = await accept(app)
    assert [git(project.folder, "show", f"{name}:a.txt") for name in (ticket.branch, "main")] == ["new", "a"]


async def test_a_command_that_fails_is_repeated_alone(project, open_app, tmp_path):
    line = f'test -f {tmp_path}/up && echo "opened $BIDE_BRANCH"'
    app = await open_app(w=(worker := in_a_worktree(writes({"c": ""}), on_accept=["sh", "-c", line])))
    await app.submit("job")
    assert (await accept(app)).phase == "person/failed"
    (tmp_path / "up").touch()
    await app.resume(1)
    assert ((await settle(app)).activity, len(worker.seen)) == ("succeeded: opened bide/1-job", 1)


async def test_rules_see_the_paths_and_size_of_the_diff(project, open_app):
    project.write("policy.toml", '[[rule]]\non = "ready"\npath = "*.md"\nmax_lines = 2\nstrength = "none"')
    files = [{"x.md": "1\n"}, {"y.md": "1\n2\n3\n"}, {"z.md": "1\n", "z.py": ""}]
    app = await open_app(slots=1, w=in_a_worktree(*map(writes, files)))
    for _ in files:
        await app.submit("job")
    await settle(app)
    assert [t.phase for t in await app.ls(all=True)] == ["ended/succeeded", "person/review", "person/review"]


@pytest.mark.parametrize("on_accept", ["merge", "squash"])
async def test_a_follow_up_starts_from_the_branch_as_it_is_now(project, open_app, on_accept):
    async def follows_up(turn):
        (turn.workspace / "new").write_text((turn.workspace / "theirs").read_text())
        return Ready()

    commit(project, {"a": ""})
    app = await open_app(w=(worker := in_a_worktree(writes({"new": "first"}), follows_up, on_accept=on_accept)))
    await app.submit("job")
    await accept(app)
    commit(project, {"theirs": "later"})
    await app.retry(1, say="Use their file")
    assert (await settle(app)).attentions[0].work.changes.paths == ("new",)
    assert (await accept(app)).phase == "ended/succeeded" and (project / "new").read_text() == "later"
    assert [item["text"] for item in worker.seen[1]] == ["Use their file"]
