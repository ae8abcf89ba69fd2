"""What merging does to the user's history, and to the branches that they rename, rewrite and rebase."""

import subprocess
from pathlib import Path

import pytest

from bide import BideError, Ready
from support.agents import require_program
from support.embedded import in_phase, running, settle
from support.repository import accept, commit, git, in_a_worktree, runs, writes


def subjects(project, *options):
    return git(project.folder, "log", "--format=%s", *options, "main").split("\n")


@pytest.mark.parametrize("dropping", ["reset --hard HEAD~1", "commit --amend --allow-empty -m Other"])
async def test_a_commit_that_the_user_dropped_stays_out_of_the_files_and_the_history(project, open_app, dropping):
    commit(project, {"leak": "token\n"})
    dropped = git(project.folder, "rev-parse", "HEAD")
    app = await open_app(w=in_a_worktree(writes({"new": "x\n"})))
    await app.submit("job")
    await settle(app)
    git(project.folder, "rm", "-q", "leak")
    git(project.folder, *dropping.split())
    assert (await accept(app)).phase == "ended/succeeded"
    assert (project / "new").exists() and not (project / "leak").exists()
    assert dropped not in git(project.folder, "rev-list", "main")


async def test_work_that_conflicts_with_a_rewritten_branch_goes_back_without_what_was_dropped(project, open_app):
    commit(project, {"a.txt": "dropped\n", "leak": "token\n"})
    worker = in_a_worktree(writes({"a.txt": "mine\n"}), writes({}), writes({"a.txt": "resolved\n"}))
    app = await open_app(w=worker)
    await app.submit("job")
    await settle(app)
    git(project.folder, "reset", "--hard", "HEAD~1")
    assert (await accept(app)).attentions[0].work.changes.paths == ("a.txt",)
    assert "conflicts in: a.txt" in worker.seen[1][0]["reason"] and "Conflict markers" in worker.seen[2][0]["reason"]
    await accept(app)
    assert (project / "a.txt").read_text() == "resolved\n" and not (project / "leak").exists()


@pytest.mark.parametrize("line", ["echo x > new", "echo x > new; git add .; git commit -qm Own; git merge -q main"])
async def test_the_users_commits_stay_on_the_first_parent_line(project, open_app, line):
    async def while_the_user_commits(turn):
        commit(project, {"b.txt": "later\n"})
        return await runs(line)(turn)

    app = await open_app(w=in_a_worktree(while_the_user_commits))
    await app.submit("job")
    await accept(app)
    assert subjects(project, "--first-parent")[:2] == ["Merge bide/1-job into main", "Change b.txt"]


async def test_squash_makes_one_commit_with_clean_text_and_later_work_starts_from_it(project, open_app):
    report = Ready(summary="# Done \x1b[31min red\x1b[0m\0\r\n\r\n- 文 \u202ethings  \n")
    first = runs("echo 1 > new; git add .; git commit -qm One; echo 2 > new", report)
    app = await open_app(w=in_a_worktree(first, writes({"new": "3\n"}), on_accept="Squash"))
    await app.submit("Fix\nthe $(thing)")
    await accept(app)
    assert git(project.folder, "log", "-1", "--format=%B") == "Fix the $(thing)\n\n# Done in red\n\n- 文 things"
    await app.retry(1)
    assert ((await accept(app)).phase, (project / "new").read_text()) == ("ended/succeeded", "3\n")
    assert len(subjects(project)) == 3


@pytest.mark.parametrize("on_accept", ["merge", "squash", "keep"])
@pytest.mark.suite("sandbox")
async def test_commits_are_signed_where_git_is_set_to_sign(project, open_app, tmp_path, on_accept):
    require_program("ssh-keygen", "OpenSSH")
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / "key"], check=True)
    (tmp_path / "signers").write_text(f"* {(tmp_path / 'key.pub').read_text()}")
    line = "echo 1 > new; git add .; git commit --no-gpg-sign -qm Own; echo 2 > new"
    app = await open_app(w=in_a_worktree(runs(line), on_accept=on_accept))
    await app.submit("job")
    await settle(app)
    commit(project, {"b.txt": "later\n"})
    users = git(project.folder, "rev-parse", "main")
    settings = {"gpg.format": "ssh", "gpg.ssh.allowedSignersFile": tmp_path / "signers", "commit.gpgsign": "yes"}
    for key, value in (settings | {"user.signingkey": tmp_path / "missing"}).items():
        git(project.folder, "config", key, value)
    assert "could not be signed" in (await accept(app)).attentions[0].prompt
    git(project.folder, "config", "user.signingkey", tmp_path / "key")
    await app.resume(1)
    ticket = await settle(app)
    branch = ticket.branch if on_accept == "keep" else "main"
    landed = git(project.folder, "log", "--format=%G? %an %s", f"{users}..{branch}").split("\n")
    assert {row[0] for row in landed} == {"G"} and ("G agent Own" in landed) == (on_accept != "squash")


@pytest.mark.parametrize("ending", ["--abort", "--continue"])
async def test_it_waits_while_the_user_rebases_the_target_and_then_goes_on_by_itself(project, open_app, ending):
    commit(project, {"b.txt": "second\n"})
    app = await open_app(w=in_a_worktree(writes({"new": "x\n"})))
    await app.submit("job")
    await settle(app)
    git(project.folder, "-c", "sequence.editor=sed -i.old s/^pick/edit/", "rebase", "-i", "HEAD~1")
    git(project.folder, "commit", "--amend", "-qm", "Reworded")
    ticket = await accept(app)
    assert (ticket.phase, ticket.waiting_for) == ("idle", "the `git rebase` on main to be finished or aborted")
    async with running(app):
        git(project.folder, "rebase", ending)
        await in_phase(app, 1, "ended/succeeded")
    assert (project / "new").exists() and ("Reworded" in subjects(project)) == (ending == "--continue")


async def test_it_waits_for_a_merge_in_another_checkout_of_the_target(project, open_app, tmp_path):
    app = await open_app(w=in_a_worktree(writes({"new": "x\n"})))
    await app.submit("job")
    await settle(app)
    git(project.folder, "checkout", "-qb", "side")
    commit(project, {"b.txt": "side\n"})
    git(project.folder, "worktree", "add", tmp_path / "other", "main")
    git(tmp_path / "other", "merge", "--no-ff", "--no-commit", "side")
    assert "`git merge` on main" in (await accept(app)).waiting_for
    git(tmp_path / "other", "merge", "--abort")
    assert (await settle(app)).phase == "ended/succeeded" and (tmp_path / "other/new").exists()


async def test_a_ticket_that_starts_during_a_rebase_is_for_the_branch_being_rebased(project, open_app):
    commit(project, {"b.txt": "second\n"})
    git(project.folder, "-c", "sequence.editor=echo break >", "rebase", "-i", "HEAD~1")
    app = await open_app(w=in_a_worktree(writes({})))
    await app.submit("job")
    ticket = await settle(app)
    assert (ticket.base, Path(ticket.workspace, "b.txt").read_text()) == ("main", "second\n")


async def test_base_picks_the_branch_and_one_that_does_not_exist_is_refused(project, open_app):
    git(project.folder, "branch", "release/1")
    commit(project, {"b.txt": "only on main\n"})
    app = await open_app(w=in_a_worktree(writes({"new": "x\n"})))
    for wrong in ("relaese/1", "main~1", "--all"):
        with pytest.raises(BideError, match="There is no branch"):
            await app.submit("job", base=wrong)
    await app.submit("job", base="release/1")
    await accept(app)
    assert git(project.folder, "show", "release/1:new", "release/1:b.txt") == "x\nb" and not (project / "new").exists()


async def test_a_detached_head_is_found_before_the_work(project, open_app):
    git(project.folder, "checkout", "-q", "--detach")
    app = await open_app(w=(worker := in_a_worktree(writes({"new": "x\n"}))))
    await app.submit("job")
    assert "HEAD is detached" in (await settle(app)).attentions[0].prompt and worker.seen == []
    await app.edit(1, base="main")
    assert (await accept(app)).phase == "ended/succeeded" and worker.seen == [[]]


async def test_a_renamed_base_is_on_the_card_and_refuses_the_approval_until_it_is_edited(project, open_app):
    project.write("bide.toml", "")
    app = await open_app(w=in_a_worktree(writes({"new": "x\n"})))
    await app.submit("job")
    await settle(app)
    git(project.folder, "branch", "-m", "trunk")
    assert "renamed to trunk" in project.bide("show", 1).out
    assert "renamed to trunk" in project.refusal("approve", "1.1")["message"]
    assert "renamed to trunk" in project.bide("doctor", status=1).out
    assert project.json("edit", 1, "--base", "trunk")["base"] == "trunk"
    assert (await accept(app)).activity.startswith("succeeded: merged into trunk")


async def test_a_deleted_base_is_found_before_the_next_turn(project, open_app):
    app = await open_app(w=(worker := in_a_worktree(writes({"new": "x\n"}))))
    await app.submit("job")
    await settle(app)
    git(project.folder, "checkout", "-qb", "other")
    git(project.folder, "branch", "-D", "main")
    await app.reject("1.1", note="More.")
    assert "There is no branch main" in (await settle(app)).attentions[0].prompt and len(worker.seen) == 1


async def test_a_ticket_with_another_base_brings_only_its_own_diff_there(project, open_app):
    git(project.folder, "branch", "release")
    commit(project, {"b.txt": "only on main\n"})
    app = await open_app(w=in_a_worktree(writes({"new": "x\n"})))
    await app.submit("job")
    await settle(app)
    await app.edit(1, base="release")
    await accept(app)
    assert git(project.folder, "diff", "--name-only", "release~1", "release") == "new"
    assert git(project.folder, "show", "release:b.txt") == "b"


async def test_settings_of_the_users_that_change_a_merge_or_hide_a_diff_have_no_effect(project, open_app):
    app = await open_app(w=in_a_worktree(writes({"new": "x\n"})))
    await app.submit("job")
    await settle(app)
    commit(project, {"b.txt": "later\n"})
    for key, value in {"merge.ff": "only", "merge.verifySignatures": "true", "submodule.recurse": "true"}.items():
        git(project.folder, "config", key, value)
    assert (await accept(app)).phase == "ended/succeeded" and (project / "new").exists()


async def test_keeping_its_own_side_of_a_conflict_is_shown_as_undoing_the_users(project, open_app):
    project.write("bide.toml", "")
    app = await open_app(w=in_a_worktree(writes({"a.txt": "agent\n"})))
    await app.submit("job")
    await settle(app)
    commit(project, {"a.txt": "user\n"})
    await accept(app)
    assert "-user" in project.bide("show", 1).out
