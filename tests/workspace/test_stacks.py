"""A ticket can start from work that is not accepted yet, and several attempts at a task leave one."""

import asyncio

import pytest

from bide import Ready
from support.embedded import script, settle
from support.repository import accept, commit, failures, git, in_a_worktree, runs
from support.steps import refused


async def as_told(turn):
    """It runs the last thing that a person said, or else its title."""
    notes = [item.note for item in turn.inputs if item.type == "decision"]
    is_resolving = any(item.type == "recovery" and "conflicts" in item.reason for item in turn.inputs)
    return await runs("echo resolved > one" if is_resolving else (notes or [turn.ticket.title])[-1])(turn)


@pytest.fixture(params=["merge", "squash"])
async def app(open_app, project, request):
    project.write("bide.toml", '[checks.tests]\ncommand = ["sh", "-c", "! grep -r broken --exclude=.git ."]')
    app = await open_app(agent=in_a_worktree(as_told, on_accept=request.param, checks="tests"))
    await app.submit("echo 1 > one")
    await app.submit("cp one two", on=1)
    return app


def paths(ticket):
    return ticket.attentions[0].work.changes.paths


async def test_a_chain_reaches_its_reviews_unattended_and_lands_in_order(app, project):
    await app.submit("cp two three", on=2)
    await settle(app)
    assert [paths(it) for it in await app.ls()] == [("one",), ("two",), ("three",)]
    for number in (3, 2):
        assert "below it, to succeed" in (await accept(app, number)).waiting_for
    assert not (project / "two").exists()
    await accept(app, 1)
    assert (project / "three").read_text() == "1\n" and not await app.ls()
    assert git(project.folder, "log", "--reverse", "--no-merges", "--format=", "--name-only").split()[3:] == [
        "one",
        "two",
        "three",
    ]


async def test_it_is_rebuilt_when_the_one_below_changes_and_its_approval_holds(app, project):
    await app.submit("cp two three", on=2)
    await accept(app, 2)
    await app.reject("1.1", note="echo 2 > one; echo x > more")
    third = await settle(app, 3)
    assert (third.attentions[0].id, paths(third), third.attentions[0].work.changes.lines) == ("3.2", ("three",), 1)
    assert git(third.workspace, "show", "HEAD:one") == "2"
    await accept(app, 1)
    assert [(await app.show(2)).phase, (project / "one").read_text()] == ["ended/succeeded", "2\n"]
    assert len([event for event in await app.log(2) if event.type == "asked"]) == 1


async def test_a_conflict_in_the_rebuild_goes_to_its_executor_and_is_reviewed_again(app, project):
    await app.submit("echo 3 > one", on=1)
    await accept(app, 3)
    await app.reject("1.1", note="echo 2 > one")
    assert (await settle(app, 3)).attentions[0].id == "3.2"
    await accept(app, 1)
    await accept(app, 3)
    assert (project / "one").read_text() == "resolved\n"
    assert "<<<<" not in git(project.folder, "log", "-p", "main")


@pytest.mark.parametrize("is_approved", [False, True])
async def test_it_blocks_if_the_one_below_stops_and_can_go_on_without_it(app, project, is_approved):
    await (accept if is_approved else settle)(app, 2)
    await app.stop(1)
    assert (await settle(app, 2)).phase == "person/blocked"
    await app.resume(2)
    if not is_approved:
        assert paths(await settle(app, 2)) == ("two",)
    await (settle if is_approved else accept)(app, 2)
    assert (project / "two").exists() and not (project / "one").exists()


async def test_retrying_the_one_below_lifts_the_block(app):
    await settle(app)
    await app.stop(1)
    await settle(app)
    await app.retry(1)
    assert [paths(await settle(app, number)) for number in (1, 2)] == [("one",), ("two",)]


async def test_it_starts_from_the_branch_if_the_one_below_has_landed(app, project):
    await accept(app)
    commit(project, {"later": "x"})
    await app.submit("cat one later > both", on=1)
    assert (await accept(app, 3)).phase == "ended/succeeded"


async def test_two_below_it_that_conflict_are_waited_for(app):
    await app.submit("echo other > one")
    await app.submit("cp one four", on=[1, 3])
    assert "conflicts" in (await settle(app, 4)).waiting_for
    await app.stop(3)
    await settle(app)
    await app.resume(4)
    assert paths(await settle(app, 4)) == ("four",)


async def test_what_cannot_be_built_on_is_refused(open_app, project):
    app = await open_app(boxed=in_a_worktree(sandbox=True), free=in_a_worktree(), plain=script())
    await app.submit("first", executor="boxed")
    for executor, cause in {"free": "needs one too", "plain": "worktree"}.items():
        with refused("invalid_input", cause):
            await app.submit("second", executor=executor, on=1)
    with refused("not_found"):
        await app.submit("second", executor="boxed", on=9)


async def test_accepting_one_attempt_stops_the_others(open_app, project):
    app = await open_app(one=in_a_worktree(runs("echo 1 > a.txt")), two=in_a_worktree(runs("seq 2 4 > a.txt")))
    made = await app.attempts("job", executors=["one", "two"], times=2, key="k")
    assert [(it.executor, it.attempts) for it in made] == [
        (name, [1, 2, 3, 4]) for name in ("one", "one", "two", "two")
    ]
    assert all(it.repeated for it in await app.attempts("job", executors=["one", "two"], times=2, key="k"))
    await settle(app)
    compared = await app.compare(2)
    assert [(it.attention, it.lines, it.evidence.conflicts_with) for it in compared[1:3]] == [
        ("2.1", 2, ()),
        ("3.1", 4, ()),
    ]
    assert "+4" in compared[2].diff
    await app.approve("3.1")
    with refused("already_resolved"):
        await app.approve("1.1")
    await settle(app)
    assert [it.phase[6:] for it in await app.ls(all=True)] == ["cancelled", "cancelled", "succeeded", "cancelled"]
    assert (project / "a.txt").read_text() == "2\n3\n4\n"


async def test_attempts_that_would_share_a_folder_are_refused(open_app):
    app = await open_app(agent=script(Ready(), workspace="project"))
    with refused("invalid_input", "project itself"):
        await app.attempts("job", times=2)
    with refused("invalid_input", "between 1 and 10"):
        await app.attempts("job", times=11)


async def test_kept_work_below_it_that_conflicts_goes_to_its_executor(open_app):
    app = await open_app(agent=in_a_worktree(as_told, on_accept="keep"))
    await app.submit("echo 1 > one")
    await app.submit("echo other > one")
    await app.submit("cp one three", on=[1, 2])
    for number in (1, 2):
        await accept(app, number)
    ticket = await app.show(3)
    assert ticket.phase == "person/review" and git(ticket.workspace, "grep", "-h", "", "one") == "resolved"


@pytest.mark.parametrize("how", ["base", "executor"])
async def test_it_does_not_land_if_the_one_below_went_elsewhere(open_app, project, how):
    app = await open_app(agent=in_a_worktree(as_told), keeps=in_a_worktree(as_told, on_accept="keep"))
    git(project.folder, "branch", "release")
    await app.submit("echo 1 > one", executor="agent")
    await app.submit("cp one two", on=1, executor="agent")
    await accept(app, 2)
    await (app.edit(1, base="release") if how == "base" else app.retry(1, executor="keeps"))
    await accept(app, 1)
    assert not (project / "two").exists() and "was not merged into main" in (await app.show(2)).attentions[0].prompt
    await app.resume(2)
    assert (await settle(app, 2)).phase == "ended/succeeded" and not (project / "one").exists()


async def test_a_dependency_that_has_landed_is_no_part_of_its_review(app, project):
    await app.submit("echo 3 > three")
    await app.submit("cat one three > four", on=1, after=3)
    await accept(app, 3)
    assert paths(await app.show(4)) == ("four",)
    await app.reject("1.1", note="echo 2 > one")
    assert paths(await settle(app, 4)) == ("four",)
    for number in (4, 1):
        await accept(app, number)
    assert (project / "four").read_text() == "1\n3\n"


async def test_the_kept_work_of_a_dependency_survives_a_rebuild(open_app):
    app = await open_app(agent=in_a_worktree(as_told, on_accept="keep"))
    await app.submit("echo 1 > one")
    await app.submit("echo 2 > two")
    await app.submit("echo 3 > three", on=1, after=2)
    await accept(app, 2)
    await app.reject("1.1", note="echo again > one")
    assert git((await settle(app, 3)).workspace, "grep", "-h", "", "one", "two").split() == ["again", "2"]


async def test_conflict_markers_are_still_found_after_a_second_rebuild(open_app):
    app = await open_app(agent=in_a_worktree(as_told), fixed=in_a_worktree(runs("echo 3 > one"), Ready()))
    await app.submit("echo 1 > one", executor="agent")
    await app.submit("job", on=1, executor="fixed")
    for note in ("echo 2 > one", "echo x > more"):
        await app.reject((await settle(app)).attentions[0].id, note=note)
    assert "conflicts" in failures(await settle(app, 2))


async def test_a_chain_of_ten_follows_a_conflict_in_the_queue_with_no_second_review(app, project):
    for number in range(3, 11):
        await app.submit(f"echo {number} > file-{number}", on=number - 1)
    await settle(app)
    for number in range(2, 11):
        await app.approve(f"{number}.1")
    await app.approve("1.1")
    commit(project, {"one": "the user's\n"})
    await app.reject((await settle(app)).attentions[0].id, note="echo 1 > one")
    await accept(app)
    assert not await app.ls() and len(git(project.folder, "ls-files", "file-*").split()) == 8


async def test_of_two_attempts_that_are_approved_at_once_one_lands(database, open_app, project):
    app, other = await open_app(agent=in_a_worktree(runs("touch $BIDE_TICKET"))), await open_app(agent=script())
    await app.attempts("job", times=2)
    await settle(app)
    replies = await asyncio.gather(app.approve("1.1"), other.approve("2.1"), return_exceptions=True)
    assert [reply.code for reply in replies if isinstance(reply, Exception)] == ["already_resolved"]
    await settle(app)
    assert (project / "1").exists() != (project / "2").exists()
