"""An approval covers one exact action, once."""

import pytest

from bide import Action, Ask, Failed, Ready
from support.embedded import in_phase, running, script, settle
from support.steps import DEPLOY, Held, act, refused

NO_PRODUCTION = '[[rule]]\nname = "no"\non = "action"\nargs.target = "%s"\nrefuse = true\nreason = "Not there."'


async def waiting_on(open_app, *steps, **settings):
    app = await open_app(worker=script(*steps, **settings))
    await app.submit("job")
    assert (await settle(app)).attentions[0].action == DEPLOY
    return app


async def test_an_approval_is_spent_once(open_app):
    outcomes = []

    async def twice(turn):
        outcomes.extend([(await turn.gate(DEPLOY)).outcome for _ in range(2)])

    app = await waiting_on(open_app, act(DEPLOY, []), twice)
    await app.approve("1.1")
    assert ((await settle(app)).attentions[0].id, outcomes) == ("1.2", ["proceed", "suspend"])


async def test_an_approval_covers_no_other_action(open_app):
    other = Action(tool="deploy", args=DEPLOY.args | {"replicas": 200})
    app = await waiting_on(open_app, act(DEPLOY, ran := []), act(other, ran))
    await app.approve("1.1")
    assert ((await settle(app)).attentions[0].action, ran) == (other, [])


async def test_edits_keep_their_types_and_rules_still_refuse_them(open_app, project):
    project.write("policy.toml", NO_PRODUCTION % "production")
    app = await waiting_on(open_app, act(DEPLOY, ran := []))
    for edit, cause in [
        ({"replicas": "3"}, "a number"),
        ({"zone": 1}, "zone"),
        ({"target": "production"}, "Not there"),
    ]:
        with refused("invalid_answer", cause):
            await app.approve("1.1", edit=edit)
    await app.approve("1.1", edit={"replicas": 3})
    await settle(app)
    assert ran == [{"target": "staging", "replicas": 3}]


async def test_a_rule_added_after_the_approval_still_refuses(open_app, project):
    app = await waiting_on(open_app, act(DEPLOY, ran := []))
    await app.approve("1.1")
    project.write("policy.toml", NO_PRODUCTION % "staging")
    assert ((await settle(app)).result, ran) == ("Not there.", [])


async def test_a_rejected_action_is_refused_with_no_new_card_until_repeats_trip_a_limit(open_app):
    async def insist(turn):
        while (await turn.gate(DEPLOY)).outcome == "refuse":
            pass

    app = await waiting_on(open_app, insist)
    await app.reject("1.1", note="no")
    (limit,) = (await settle(app)).attentions
    assert (limit.id, limit.on) == ("1.2", "limit")
    assert "limits.repeats" in limit.prompt
    await app.say(1, "you may ask again")
    assert (await settle(app)).attentions[0].action == DEPLOY


@pytest.mark.parametrize(("between", "runs"), [(Ask(prompt="?"), 0), (Failed(error="503", transient=True), 1)])
async def test_an_unused_approval_lapses_at_any_report_but_failed(open_app, between, runs):
    app = await waiting_on(open_app, act(DEPLOY, ran := []), between, act(DEPLOY, ran))
    await app.approve("1.1")
    if (await settle(app)).phase == "person/answer":
        await app.answer("1.2", "ok")
        await settle(app)
    assert len(ran) == runs


async def test_an_action_cut_off_midway_is_not_repeated_silently(open_app, project):
    project.write("policy.toml", '[defaults.action]\nstrength = "none"')
    held = Held()

    async def start(turn):
        await turn.gate(DEPLOY)
        return await held(turn)

    app = await open_app(worker=script(start, act(DEPLOY, ran := [])))
    await app.submit("job")
    async with running(app):
        await held.entered.wait()
        await app.retry(1)
        assert ((await app.wait(1)).attentions[0].rule, ran) == ("guard:cut-off", [])
        await app.approve("1.1")
        await app.wait(1)
    assert len(ran) == 1


async def test_a_lingering_request_frees_its_slot_and_goes_on_in_the_same_turn(open_app):
    worker = script(act(DEPLOY, ran := []), linger="1h")
    app = await open_app(slots=1, worker=worker, other=script(Ready()))
    await app.submit("job", executor="worker")
    await app.submit("next", executor="other")
    async with running(app):
        await in_phase(app, 2, "person/review")
        await app.approve("1.1")
        await in_phase(app, 1, "person/review")
    assert (len(worker.seen), len(ran)) == (1, 1)
