import pytest

from bide import Ask, Ready
from support.embedded import settle
from support.repository import commit, in_a_worktree, writes

PASS = Ready(result={"passed": True})


@pytest.fixture
def start(project, open_app):
    async def start(*reviews, command="true"):
        commit(project, {"a": ""})
        project.write("bide.toml", f'checks.eyes.executor = "reviewer"\nchecks.tests.command = ["{command}"]')
        project.write("policy.toml", '[defaults.ready]\nstrength = "hard"')
        author = in_a_worktree(writes({"a": "new\n"}), checks=["eyes", "tests"])
        app = await open_app(slots=1, author=author, reviewer=in_a_worktree(*reviews, checks=["eyes"]))
        await app.submit("job", executor="author")
        return app, author, await settle(app)

    return start


async def test_findings_go_back_and_a_pass_is_on_the_card(start, project):
    async def object_to_it(turn):
        assert "+new" in turn.ticket.data["diff"] and (turn.workspace / "a").read_text() == "new\n"
        return await writes({"scribble": ""}, Ready(result={"passed": False, "findings": ["Too short"]}))(turn)

    app, author, ticket = await start(object_to_it, PASS)
    assert "Too short" in author.seen[1][0]["reason"] and len(await app.inbox()) == 1
    work = ticket.attentions[0].work
    assert [(check.name, check.passed) for check in work.checks] == [("tests", True), ("eyes", True)]
    await app.approve(ticket.attentions[0].id)
    assert (await settle(app)).phase == "ended/succeeded" and not (project / "scribble").exists()


@pytest.mark.parametrize("result", [None, "Looks good", {"passed": "true"}, {"passed": 1}, [True]])
async def test_anything_else_is_not_a_pass(start, result):
    _, _, ticket = await start(Ready(summary="Approved!", result=result))
    assert [check.passed for check in ticket.attentions[0].work.checks] == [True, False]


async def test_work_that_fails_its_tests_costs_no_review(start):
    app, _, _ = await start(PASS, command="false")
    assert len(await app.ls(all=True)) == 1


async def test_a_message_takes_the_work_back_from_its_reviewer(start):
    app, _, ticket = await start(Ask(prompt="?"), PASS)
    assert ticket.waiting_for == "a review by ticket 2"
    await app.say(1, "One more thing")
    assert ((await settle(app)).phase, (await app.show(2)).phase) == ("person/review", "ended/cancelled")
