from pathlib import Path

import pytest

from bide import Ready
from support.embedded import script, settle
from support.repository import commit, in_a_worktree, writes
from support.steps import refused


@pytest.fixture
async def app(open_app):
    app = await open_app(first=script(Ready(result=7)), second=(second := script(Ready())))
    await app.submit("first", executor="first")
    await app.submit("second", executor="second", after=1)
    app.seen = second.seen
    return app


async def test_it_is_idle_until_they_succeed_and_gets_their_results(app):
    await app.say(2, "No hurry")
    assert (await settle(app, 2)).waiting_for == "ticket 1" and (await app.show(2)).phase == "idle"
    await app.approve("1.1")
    assert (await settle(app, 2)).phase == "person/review"
    assert app.seen[0][1] == {"type": "dependency", "ticket": 1, "phase": "ended/succeeded", "result": 7}
    assert (await app.submit("late", executor="second", after=[1, 1])).phase == "working/queued"


async def test_a_cancelled_dependency_blocks_it_until_a_person_waives_that(app, project):
    project.write("policy.toml", '[defaults.blocked]\nstrength = "none"')
    await app.stop(1)
    assert "ticket 1 is ended/cancelled" in (await settle(app, 2)).attentions[0].prompt
    await app.say(2, "Do without")
    assert (await settle(app, 2)).phase == "person/review"
    assert app.seen[0][0]["phase"] == "ended/cancelled"


async def test_retrying_the_dependency_takes_the_block_away(app):
    await app.stop(1)
    await settle(app)
    await app.retry(1)
    assert (await app.show(2)).phase == "idle"
    await app.approve((await settle(app)).attentions[0].id)
    assert (await settle(app, 2)).phase == "person/review"


@pytest.mark.parametrize("number", [3, 0, 10**20])
async def test_a_ticket_that_does_not_exist_cannot_be_waited_for(app, number):
    with refused("not_found"):
        await app.submit("third", executor="second", after=[1, number])
    assert len(await app.ls()) == 2


@pytest.mark.parametrize(
    ("theirs", "its_own", "reviewed"),
    [("keep", "keep", "z"), ("merge", "merge", "z"), ("squash", "merge", "z"), ("keep", "merge", "xyz")],
)
async def test_it_starts_from_their_work_and_its_review_has_all_that_would_land(
    project, open_app, theirs, its_own, reviewed
):
    commit(project, {"a": ""})
    project.write("policy.toml", '[[rule]]\non = "ready"\nexecutor = "dep"\nstrength = "none"')
    dep = in_a_worktree(writes({"x": "1"}), writes({"y": "2"}), on_accept=theirs)
    app = await open_app(dep=dep, last=in_a_worktree(writes({"z": "3"}), on_accept=its_own))
    for _ in "xy":
        await app.submit("dep", executor="dep")
    await app.submit("last", executor="last", after=[1, 2])
    ticket = await settle(app, 3)
    assert {path.name for path in Path(ticket.workspace).iterdir()} == {".git", "a", "x", "y", "z"}
    assert ticket.attentions[0].work.changes.paths == tuple(reviewed)


async def test_a_ticket_that_starts_over_is_told_of_its_dependencies_as_before(open_app):
    runs = []

    async def flow(job):
        runs.append(job.ticket.id)
        return [[other.ticket, other.result] for other in job.dependencies] or f"run {len(runs)}"

    app = await open_app(flow=flow)
    await app.submit("first")
    await app.submit("second", after=1)
    for ticket in (1, 2):
        await app.approve((await settle(app, ticket)).attentions[0].id)
    await app.approve((await app.fork("2.1")).attentions[0].id)
    for ticket in (1, 2, 3):
        await app.retry(ticket)
    assert [(await settle(app, ticket)).result for ticket in (2, 3)] == [[[1, "run 1"]]] * 2
