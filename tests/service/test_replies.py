"""Replies, on a real store and scheduler."""

import anyio
import pytest

from bide import Ask, BideError, Blocked, Ready, Waiting
from support.embedded import in_phase, running, script, settle
from support.steps import COLOUR, DEPLOY, act, refused

QUESTION = Ask(prompt="Colour?", form=COLOUR)
NO_PRODUCTION = '[[rule]]\nname = "no"\non = "action"\nargs.target = "%s"\nrefuse = true\nreason = "Not there."'


async def waiting_on(open_app, *steps, **settings):
    app = await open_app(worker=script(*steps, **settings))
    await app.submit("job")
    assert (await settle(app)).attentions[0].action == DEPLOY
    return app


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


@pytest.mark.parametrize(
    ("attention", "values", "code", "cause"),
    [
        ("1.9", {"colour": "red"}, "not_found", "no Attention 1.9"),
        ("7.1", {"colour": "red"}, "not_found", "no ticket 7"),
        ("1", {"colour": "red"}, "invalid_input", r"1\.1 \(question\)"),
        ("1.1", {"colour": "green"}, "invalid_answer", "not offered"),
        ("1.1", {"colour": "red", "size": "big"}, "invalid_answer", "size"),
        ("1.1", {"color": "red"}, "invalid_answer", "Did you mean 'colour'"),
        ("1.1", {}, "invalid_answer", "colour is required"),
        ("1.1", {"colour": "x" * 3_000_000}, "too_large", "2 MB"),
    ],
)
async def test_a_bad_reply_changes_nothing(open_app, attention, values, code, cause):
    app = await open_app(worker=script(QUESTION))
    await app.submit("job")
    before = await settle(app)
    with refused(code, cause):
        await app.answer(attention, values)
    assert await app.show(1) == before


async def test_of_twenty_replies_one_wins_and_the_rest_learn_what_was_decided(open_app):
    apps = [await open_app(worker=(worker := script(Ask(prompt="Name?"), Waiting()))) for _ in range(4)]
    await apps[-1].submit("job")
    await settle(apps[-1])
    winners, losers = [], []

    async def reply(number):
        try:
            await apps[number % 4].answer("1.1", f"name-{number}", by=f"user-{number}")
            winners.append(number)
        except BideError as error:
            losers.append(error)

    async with anyio.create_task_group() as tasks:
        for number in range(20):
            tasks.start_soon(reply, number)
    (winner,) = winners
    assert all(e.code == "already_resolved" and f"by user-{winner} " in e.message for e in losers)
    await settle(apps[-1])
    assert [item["values"] for item in worker.seen[1]] == [{"text": f"name-{winner}"}]


async def test_questions_with_the_same_text_answered_in_reverse_reach_their_own_askers(open_app):
    async def flow(job):
        return await job.ask("Which?")

    app = await open_app(flow=flow)
    for title in "abc":
        await app.submit(title)
    async with running(app):
        for number in (3, 2, 1):
            await app.answer((await app.wait(number)).attentions[0].id, f"value {number}")
        assert [(await app.wait(number)).result for number in (1, 2, 3)] == ["value 1", "value 2", "value 3"]


async def test_a_password_reaches_the_executor_and_nothing_else(open_app):
    async def careless(turn):
        secret = turn.inputs[0].values["token"]
        await turn.progress(f"using {secret}")
        await turn.gate(DEPLOY.model_copy(update={"args": {"token": secret}}))
        return Ask(prompt=f"Is {secret} right?", state={"copy": secret})

    form = {"type": "object", "properties": {"token": {"type": "string", "format": "password"}}}
    app = await open_app(worker=(worker := script(Ask(prompt="Token?", form=form), careless)))
    await app.submit("job")
    await settle(app)
    assert (await app.answer("1.1", {"token": "s3cret-value"})).state == {}
    ticket = await settle(app)
    assert worker.seen[1][0]["values"] == {"token": "s3cret-value"}
    with refused("already_resolved") as again:
        await app.answer("1.1", {})
    assert len(ticket.attentions) == 2
    assert "s3cret-value" not in repr([ticket, await app.log(1), await app.inbox(), again.value.message])


async def test_ending_a_ticket_withdraws_its_attentions(open_app):
    app = await open_app(worker=script(QUESTION))
    await app.submit("job")
    await settle(app)
    assert (await app.stop(1)).phase == "ended/cancelled"
    assert await app.inbox() == []
    with refused("already_resolved", "withdrawn"):
        await app.answer("1.1", {"colour": "red"})


async def test_nothing_from_an_executor_counts_as_a_persons(open_app, monkeypatch):
    app = await open_app(worker=script(Blocked(reason="stuck")))
    await app.submit("job")
    await settle(app)
    monkeypatch.setenv("BIDE_TICKET", "1")
    for attempt in (app.say(1, "go"), app.approve("1.1"), app.resume(1), app.retry(1), app.submit("more")):
        with refused("not_a_person"):
            await attempt
    assert (await app.show(1)).phase == "person/blocked"


async def test_only_resuming_or_a_message_releases_a_blocked_ticket(open_app):
    app = await open_app(w=script(Blocked(reason="No key.")))
    await app.submit("job")
    await settle(app)
    for reply in (app.approve("1.1"), app.answer("1.1", "here")):
        with pytest.raises(BideError, match="does not take"):
            await reply
    assert (await app.resume(1)).phase == "working/queued"
