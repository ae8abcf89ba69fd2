"""Limits block a ticket that runs away, and checks keep failing work from passing."""

import anyio
import pytest

from bide import Action, Ready, Waiting
from support.embedded import script, settle


async def loops(turn):
    return Waiting(until=turn.now())


async def burns_tokens(turn):
    while True:
        await turn.usage(tokens=400)
        await turn.checkpoint()


async def burns_money(turn):
    await turn.usage(cost=2)
    return Ready()


async def acts_forever(turn):
    while True:
        await turn.gate(Action(tool="read", args={"path": "notes"}))


async def chatters(turn):
    while True:
        await turn.checkpoint()
        await anyio.sleep(0.05)


async def hangs(turn):
    await anyio.sleep_forever()


@pytest.mark.parametrize(
    ("limit", "step"),
    [
        ("turns = 3", loops),
        ("tokens = 1000", burns_tokens),
        ("cost = 1", burns_money),
        ("actions = 5", acts_forever),
        ('time = "300ms"', chatters),
        ('silence = "300ms"', hangs),
    ],
)
async def test_a_limit_blocks_the_ticket_and_a_reply_grants_the_allowance_again(project, open_app, limit, step):
    project.write("bide.toml", f"[limits]\n{limit}")
    project.write("policy.toml", '[defaults.limit]\nstrength = "none"')
    app = await open_app(worker=(worker := script(step)))
    await app.submit("job")
    (attention,) = (await settle(app)).attentions
    assert (attention.kind, attention.on) == ("blocked", "limit")
    assert f"limits.{limit.split()[0]}" in attention.prompt
    turns = len(worker.seen)
    await app.say(1, "go on")
    assert ((await settle(app)).attentions[0].id, len(worker.seen)) == ("1.2", 2 * turns)


async def test_an_executors_own_limit_replaces_the_projects(project, open_app):
    project.write("bide.toml", "[limits]\nturns = 2")
    app = await open_app(worker=(worker := script(loops, limits={"turns": 4})))
    await app.submit("job")
    await settle(app)
    assert len(worker.seen) == 4


async def test_failing_work_goes_back_three_times_and_no_rule_accepts_it(project, open_app):
    project.write("bide.toml", '[checks.tests]\ncommand = ["sh", "-c", "echo 2 failed; test -e fixed"]')
    project.write("policy.toml", '[defaults.ready]\nstrength = "none"')
    app = await open_app(worker=(worker := script(Ready(), checks=["tests"])))
    await app.submit("job")
    ticket = await settle(app)
    (review,) = ticket.attentions
    assert (review.rule, review.work.checks[0].passed) == ("guard:failing-checks", False)
    assert ["2 failed" in inputs[0]["reason"] for inputs in worker.seen[1:]] == [True] * 3
    (project.work / "workspaces/1/fixed").touch()
    await app.reject(review.id, note="try again")
    assert (await settle(app)).phase == "ended/succeeded"


@pytest.mark.parametrize(
    ("check", "cause"), [('["sleep", "600"]\ntimeout = "50ms"', "time limit"), ('["no-such-program"]', "not found")]
)
async def test_a_check_that_hangs_or_cannot_start_fails(project, open_app, check, cause):
    project.write("bide.toml", f"[checks.tests]\ncommand = {check}")
    app = await open_app(worker=script(Ready(), checks=["tests"]))
    await app.submit("job")
    (result,) = (await settle(app)).attentions[0].work.checks
    assert not result.passed
    assert cause in result.output
