"""What each strength does to a ticket, and what time does to a wait."""

from datetime import timedelta

import pytest

from bide import Ask, Blocked, Failed, Ready, Waiting
from support.embedded import script, settle
from support.steps import COLOUR, DEPLOY, act, refused


def rule(project, on, outcome):
    project.write("policy.toml", f'[[rule]]\nname = "mine"\non = "{on}"\n{outcome}')


def soft(then):
    return f'strength = "soft"\ntimeout = "4h"\non_timeout = "{then}"'


@pytest.mark.parametrize(
    ("on", "report", "outcome", "phase"),
    [
        ("ready", Ready(), 'strength = "none"', "ended/succeeded"),
        ("ready", Ready(), 'strength = "notify"', "ended/succeeded"),
        ("ready", Ready(), 'strength = "stop"', "ended/cancelled"),
        ("ready", Ready(), "refuse = true", "idle"),
        ("failed", Failed(error="x"), 'strength = "stop"', "ended/failed"),
        ("blocked", Blocked(reason="x"), 'strength = "none"', "idle"),
        ("question", Ask(prompt="?"), "refuse = true", "idle"),
        ("question", Ask(prompt="?", form=COLOUR | {"required": []}), 'strength = "none"', "idle"),
        ("question", Ask(prompt="?", form=COLOUR), 'strength = "none"', "person/answer"),
        ("submit", Ready(), "refuse = true", "ended/cancelled"),
    ],
)
async def test_a_verdict_decides_what_becomes_of_a_report(open_app, project, on, report, outcome, phase):
    rule(project, on, outcome)
    app = await open_app(worker=script(report, Waiting()))
    await app.submit("job")
    assert (await settle(app)).phase == phase
    assert any(event.type == "notified" for event in await app.log(1)) == ("notify" in outcome)


async def test_a_hard_wait_outlasts_thirty_days_and_a_restart(open_app, clock):
    app = await open_app(worker=(worker := script(Ask(prompt="Name?"))))
    await app.submit("job")
    before = await settle(app)
    clock.advance(days=30)
    assert await settle(await open_app(worker=worker)) == before
    assert (before.attentions[0].strength, before.attentions[0].rule, len(worker.seen)) == ("hard", "default", 1)


async def test_silence_is_not_consent(open_app, project, clock):
    rule(project, "action", 'strength = "soft"\ntimeout = "4h"')
    app = await open_app(worker=script(act(DEPLOY, ran := [])))
    await app.submit("job")
    await settle(app)
    clock.advance(hours=5)
    assert (await settle(app)).phase == "person/blocked"
    with refused("expired", "bide resume 1"):
        await app.approve("1.1")
    await app.resume(1)
    assert ([attention.id for attention in (await settle(app)).attentions], ran) == (["1.3"], [])


@pytest.mark.parametrize(("then", "runs"), [("proceed", 1), ("refuse", 0)])
async def test_time_decides_only_where_a_rule_says_so_and_history_names_the_rule(open_app, project, clock, then, runs):
    rule(project, "action", soft(then))
    app = await open_app(worker=script(act(DEPLOY, ran := [])))
    await app.submit("job")
    await settle(app)
    clock.advance(hours=3)
    assert (await settle(app)).phase == "person/answer"
    clock.advance(hours=2)
    assert ((await settle(app)).phase, len(ran)) == ("person/review", runs)
    assert [event.by for event in await app.log(1) if event.type in ("approved", "rejected")] == ["rule mine"]


async def test_a_late_reply_counts_until_the_timer_has_fired(open_app, project, clock):
    rule(project, "ready", soft("expire"))
    app = await open_app(worker=script(Ready()))
    await app.submit("job")
    await settle(app)
    clock.advance(hours=5)
    assert (await app.approve("1.1")).phase == "ended/succeeded"


@pytest.mark.parametrize(("later", "phase"), [("refuse = true", "idle"), ('strength = "hard"', "person/review")])
async def test_the_policy_is_asked_again_before_a_timeout_proceeds(open_app, project, clock, later, phase):
    rule(project, "ready", soft("proceed"))
    app = await open_app(worker=script(Ready(), Waiting()))
    await app.submit("job")
    await settle(app)
    rule(project, "ready", later)
    clock.advance(hours=5)
    assert (await settle(app)).phase == phase


async def test_pausing_a_wait_only_removes_its_deadline(open_app, project, clock):
    rule(project, "ready", soft("proceed"))
    app = await open_app(worker=script(Ready()))
    await app.submit("job")
    await settle(app)
    await app.pause(1)
    clock.advance(days=9)
    assert [(a.id, a.deadline) for a in (await settle(app)).attentions] == [("1.1", None)]


async def test_a_fourth_unattended_setback_in_a_row_reaches_a_person(open_app, project):
    rule(project, "blocked", 'strength = "none"')
    app = await open_app(worker=(worker := script(Blocked(reason="stuck"))))
    await app.submit("job")
    assert ((await settle(app)).attentions[0].rule, len(worker.seen)) == ("guard:in-a-row", 4)


async def test_a_transient_failure_is_retried_with_back_off_and_then_reaches_a_person(open_app):
    app = await open_app(worker=(worker := script(Failed(error="503", transient=True), retries=2)))
    await app.submit("job")
    assert ((await settle(app)).phase, len(worker.seen)) == ("person/failed", 3)
    verdicts = [event.data["verdict"] for event in await app.log(1) if event.type == "judged"]
    assert [verdict["delay"] for verdict in verdicts if "delay" in verdict] == ["1.000s", "2.000s"]


async def test_an_idle_ticket_wakes_at_its_time(open_app, clock):
    app = await open_app(worker=script(Waiting(until=clock() + timedelta(days=1)), Ready()))
    await app.submit("job")
    assert (await settle(app)).phase == "idle"
    clock.advance(days=1, seconds=1)
    assert (await settle(app)).phase == "person/review"


async def test_a_submit_approval_that_expired_is_asked_for_afresh(project, open_app, clock):
    project.write("policy.toml", '[defaults.submit]\nstrength = "soft"\ntimeout = "1h"')
    app = await open_app(worker=script(Ready()))
    await app.submit("job")
    await settle(app)
    clock.advance(hours=2)
    assert (await settle(app)).phase == "person/blocked"
    await app.resume(1)
    assert [attention.on for attention in (await settle(app)).attentions] == ["submit"]
