"""Checks that fail without the ticket's work, checking again, and edits made by hand during a review."""

from pathlib import Path

import pytest

from bide import Ask, BideError, Ready
from support.embedded import settle
from support.processes import lines
from support.repository import accept, commit, failures, git, in_a_worktree, runs, writes


@pytest.fixture
def runs_of_the_check(project, tmp_path):
    """The check fails while there is a file called `broken`, which it prints."""
    line = f"basename $PWD >> {tmp_path}/runs; ! cat broken 2>/dev/null"
    project.write("bide.toml", f'[checks.tests]\ncommand = ["sh", "-c", "{line}"]\n')
    return lambda: lines(tmp_path / "runs")


async def test_a_check_that_fails_on_the_base_reaches_a_person_at_once(project, open_app, runs_of_the_check):
    commit(project, {"broken": "it was broken\n"})
    worker = in_a_worktree(writes({"broken": "it is broken\n"}), checks=["tests"])
    app = await open_app(slots=1, w=worker)
    for _ in range(2):
        await app.submit("job")
    (check,) = (await settle(app)).attentions[0].work.checks
    assert (check.output, check.base_output) == ("it is broken", "it was broken")
    assert worker.seen == [[], []] and runs_of_the_check() == ["1", "trial-1", "trial-1", "2"]
    shown = project.bide("show", 2).out
    assert "also fails without this work" in shown and "│ it was broken" in shown
    assert "trial" not in git(project.folder, "worktree", "list") + git(project.folder, "for-each-ref")
    commit(project, {"b.txt": "later\n"})
    assert (await accept(app)).phase == "ended/succeeded"


async def test_a_check_that_passes_on_the_base_goes_back_and_is_tried_there_once(open_app, runs_of_the_check):
    app = await open_app(w=(worker := in_a_worktree(writes({"broken": "x"}), checks=["tests"])))
    await app.submit("job")
    assert (await settle(app)).attentions[0].work.checks[0].base_output is None
    assert len(worker.seen) == 4 and runs_of_the_check() == ["1", "trial-1", "1", "1", "1"]


async def test_a_review_keeps_the_summary_of_the_work_and_the_log_has_a_failure_once(
    project, open_app, runs_of_the_check
):
    async def works(turn):
        (turn.workspace / "broken").write_text("the-failure")
        return Ready(summary="Added the feature.")

    async def mends(turn):
        (turn.workspace / "broken").unlink()
        return Ready(summary="Mended the tests.")

    app = await open_app(w=in_a_worktree(works, mends, Ready(summary="Renamed it."), checks=["tests"]))
    await app.submit("job")
    assert (await settle(app)).summary == "Added the feature.\n\nAfter it was sent back: Mended the tests."
    assert project.bide("log", 1).out.count("the-failure") == 1
    await app.reject("1.1", note="Rename it")
    assert (await settle(app)).summary == "Renamed it."


async def test_a_target_that_broke_after_the_review_is_not_blamed_on_the_executor(project, open_app, runs_of_the_check):
    app = await open_app(w=(worker := in_a_worktree(writes({"new": "x"}), checks=["tests"])))
    await app.submit("job")
    await settle(app)
    commit(project, {"broken": "by the user\n"})
    work = (await accept(app)).attentions[0].work
    assert (work.checks[0].base_output, work.changes.paths, len(worker.seen)) == ("by the user", ("new",), 1)
    assert (await accept(app)).phase == "ended/succeeded" and (project / "new").exists()


async def test_edits_made_by_hand_are_shown_and_check_includes_them(project, open_app, runs_of_the_check):
    app = await open_app(w=(worker := in_a_worktree(writes({"new": "x\n"}), checks=["tests"])))
    await app.submit("job")
    folder = Path((await settle(app)).workspace)
    assert "by hand" not in project.bide("show", 1).out
    (folder / "broken").write_text("oops\n")
    shown = project.bide("show", 1).out
    assert "+oops" in shown and "To include them: bide check 1" in " ".join(shown.replace("│", " ").split())
    project.bide("check", 1)
    assert failures(await settle(app)) == {"tests": "oops"}
    (folder / "broken").rename(folder / "mended")
    await app.check(1)
    await accept(app)
    assert (project / "mended").exists() and len(worker.seen) == 1


async def test_a_script_that_approves_is_told_what_it_leaves_out(project, open_app, runs_of_the_check):
    app = await open_app(w=in_a_worktree(writes({"new": "x\n"})))
    await app.submit("job")
    Path((await settle(app)).workspace, "new").write_text("by hand\n")
    approved = project.bide("approve", "1.1")
    assert "+by hand" in approved.out and "are left out" in approved.err


async def test_check_needs_finished_work(open_app):
    app = await open_app(w=in_a_worktree(Ask(prompt="?")))
    await app.submit("job")
    await settle(app)
    with pytest.raises(BideError, match="has not finished any work"):
        await app.check(1)


def test_doctor_runs_prepare_and_the_checks_and_leaves_nothing_behind(project, runs_of_the_check):
    table = (
        'kind = "shell"\ncommand = ["true"]\nworkspace = "worktree"\nchecks = ["tests"]\nprepare = ["sh", "install"]\n'
    )
    project.write("bide.toml", f"{(project / 'bide.toml').read_text()}[executors.a]\n{table}[executors.b]\n{table}")
    commit(project, {"install": "true"})
    assert "have not been run" in project.bide("doctor").out and runs_of_the_check() == []
    assert "✓ check tests, for a, b" in project.bide("doctor", "--run").out and len(runs_of_the_check()) == 1
    commit(project, {"broken": "no such module\n"})
    assert "before any work" in (said := project.bide("doctor", "--run", status=1).out) and "no such module" in said
    commit(project, {"install": "echo no index; exit 3"})
    assert "status 3" in (said := project.bide("doctor", "--run", status=1).out) and "no index" in said
    assert list((project.work / "workspaces").iterdir()) == []
    assert len(git(project.folder, "worktree", "list").splitlines()) == 1


async def test_a_failure_of_the_base_is_not_held_against_a_later_ticket(project, open_app, tmp_path):
    project.write("bide.toml", f'[checks.tests]\ncommand = ["sh", "-c", "! test -e {tmp_path}/busy -o -e broken"]')
    app = await open_app(w=in_a_worktree(writes({"broken": "x"}), checks=["tests"]))
    (tmp_path / "busy").touch()
    await app.submit("job")
    assert (await settle(app)).attentions[0].work.checks[0].base_output is not None
    (tmp_path / "busy").unlink()
    await app.submit("job")
    assert (await settle(app, 2)).attentions[0].work.checks[0].base_output is None


async def test_the_queue_prepares_the_combined_work(project, open_app):
    commit(project, {"wanted": "", "bide.toml": '[checks.tests]\ncommand = ["cmp", "wanted", "has.secret"]'})
    steps = runs("echo more | tee wanted > has.secret"), writes({"new": ""})
    app = await open_app(slots=1, w=in_a_worktree(*steps, checks=["tests"], prepare=["cp", "wanted", "has.secret"]))
    for _ in steps:
        await app.submit("job")
    assert [(await accept(app, number)).phase for number in (1, 2)] == ["ended/succeeded"] * 2
