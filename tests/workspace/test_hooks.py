"""The repository's own hooks."""

import os
import signal

import pytest

from support.embedded import settle
from support.repository import accept, commit, failures, git, hook, in_a_worktree, runs, writes

NO_TODO = "! git diff --cached | grep '^+TODO'"


@pytest.mark.parametrize("first", [writes({"new": "TODO\n"}), runs("echo TODO > new; git add .; git commit -nqm x")])
async def test_a_refusal_by_pre_commit_goes_back_to_the_executor(project, open_app, first):
    hook(project, "pre-commit", NO_TODO)
    app = await open_app(w=(worker := in_a_worktree(first, writes({"new": "done\n"}))))
    await app.submit("job")
    assert [check.name for check in (await settle(app)).attentions[0].work.checks if check.passed] == ["pre-commit"]
    assert "'pre-commit' failed:\n+TODO" in worker.seen[1][0]["reason"]


async def test_the_work_cannot_change_the_hook_that_judges_it(project, open_app):
    hook(project, "pre-commit", NO_TODO, ".githooks")
    git(project.folder, "add", ".githooks")
    commit(project, {"b.txt": "hooks\n"})
    git(project.folder, "config", "core.hooksPath", ".githooks")
    app = await open_app(w=in_a_worktree(writes({"new": "TODO\n", ".githooks/pre-commit": "#!/bin/sh\n"})))
    await app.submit("job")
    assert failures(await settle(app)) == {"pre-commit": "+TODO"}


async def test_what_a_hook_reformats_is_reviewed_and_lands(project, open_app):
    hook(project, "pre-commit", "for f in $(git diff --cached --name-only); do echo tidy > $f; git add $f; done")
    app = await open_app(w=in_a_worktree(writes({"new": "messy\n"})))
    await app.submit("job")
    await accept(app)
    assert (project / "new").read_text() == "tidy\n" and (project / "a.txt").read_text() == "a\n"


async def test_commit_msg_judges_the_messages_that_would_land(project, open_app):
    hook(project, "commit-msg", "grep -q '^fix: ' \"$1\"")
    worker = in_a_worktree(writes({"new": "x\n"}), runs("git add .; git commit -qm 'fix: it'"))
    app = await open_app(w=worker, s=in_a_worktree(writes({"other": "x\n"}), on_accept="squash"))
    await app.submit("It's broken", executor="w")
    await app.submit("fix: that", executor="s")
    assert failures(await settle(app)) == {} == failures(await app.show(2))
    assert "It refused this message:\nIt's broken" in worker.seen[1][0]["reason"]


async def test_hooks_get_none_of_bides_flags_and_a_background_job_stalls_nothing(project, open_app, tmp_path):
    script = f"env > {tmp_path}/$(basename $0).env; sleep 600 & echo $! >> {tmp_path}/pids"
    for name in ("post-checkout", "pre-commit", "post-merge"):
        hook(project, name, script)
    app = await open_app(w=in_a_worktree(writes({"new": "x\n"})))
    await app.submit("job")
    try:
        assert (await accept(app)).phase == "ended/succeeded"
    finally:
        first, _, last = (tmp_path / "pids").read_text().split()
        for pid in (first, last):
            os.kill(int(pid), signal.SIGKILL)
    for name in ("post-checkout", "pre-commit", "post-merge"):
        given = {line.partition("=")[0] for line in (tmp_path / f"{name}.env").read_text().splitlines()}
        flags = {"GIT_LITERAL_PATHSPECS", "GIT_CONFIG_PARAMETERS", "GIT_CEILING_DIRECTORIES", "LC_ALL"}
        assert "PATH" in given and given & flags <= os.environ.keys()


@pytest.mark.parametrize("sandbox", [False, True])
async def test_a_hook_that_drops_gits_variables_sees_the_work_and_the_executors_commits_stay(
    project, open_app, sandbox
):
    hook(project, "pre-commit", f"unset GIT_DIR GIT_INDEX_FILE GIT_WORK_TREE; {NO_TODO}")
    first = runs("echo TODO > new; git add .; git commit -nqm First")
    second = runs("git log -1 | grep -q First; git diff --quiet HEAD; echo done > new; git commit -anqm Second")
    app = await open_app(w=(worker := in_a_worktree(first, second, sandbox=sandbox)))
    await app.submit("job")
    assert (await accept(app)).phase == "ended/succeeded" and "+TODO" in worker.seen[1][0]["reason"]
    assert git(project.folder, "log", "-2", "--format=%s").split() == ["Second", "First"]
