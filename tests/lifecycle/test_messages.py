"""The message table."""

import pytest

from bide import Ask, Blocked, Failed, LaunchError, Ready, Waiting
from support.embedded import in_phase, running, script, settle
from support.steps import COLOUR, DEPLOY, Held, act, refused, texts

WAITS = {
    "person/blocked": Blocked(reason="no key"),
    "person/failed": Failed(error="boom"),
    "person/review": Ready(),
    "person/answer": Ask(prompt="Colour?", form=COLOUR),
}


@pytest.mark.parametrize("phase", WAITS)
async def test_a_persons_message_releases_the_ticket_in_place(open_app, phase):
    worker = script(WAITS[phase].model_copy(update={"state": {"kept": 1}}), Waiting())
    app = await open_app(worker=worker)
    await app.submit("job")
    assert (await settle(app)).phase == phase
    assert (await app.say(1, "go on", by="ops")).attentions == []
    assert (await settle(app)).state == {"kept": 1}
    assert worker.seen == [[], [{"type": "message", "text": "go on", "by": "ops", "human": True}]]


@pytest.mark.parametrize("phase", WAITS)
async def test_a_machines_message_and_a_note_release_nothing(open_app, phase):
    worker = script(WAITS[phase], Waiting())
    app = await open_app(worker=worker)
    await app.submit("job")
    await settle(app)
    await app.say(1, "build is green", bot="ci")
    await app.note(1, "looking into it")
    assert ((await settle(app)).phase, len(worker.seen)) == (phase, 1)
    await app.say(1, "go on")
    await settle(app)
    assert texts(worker.seen[1]) == ["build is green", "go on"]


async def test_a_message_answers_a_plain_question(open_app):
    worker = script(Ask(prompt="Name?"), Waiting())
    app = await open_app(worker=worker)
    await app.submit("job")
    await settle(app)
    await app.say(1, "orders")
    await settle(app)
    assert worker.seen[1] == [{"type": "answer", "attention": "1.1", "values": {"text": "orders"}}]


async def test_a_message_never_approves(open_app):
    app = await open_app(worker=script(act(DEPLOY, ran := [])))
    await app.submit("job")
    await settle(app)
    await app.say(1, "yes")
    assert [attention.id for attention in (await settle(app)).attentions] == ["1.2"]
    assert ran == []
    with refused("already_resolved", "withdrawn"):
        await app.approve("1.1")


async def test_at_a_submit_approval_a_message_is_only_stored(open_app, project):
    project.write("policy.toml", '[defaults.submit]\nstrength = "hard"')
    app = await open_app(worker=(worker := script(Waiting())))
    await app.submit("job")
    await settle(app)
    await app.say(1, "be careful")
    await app.retry(1)
    assert [attention.id for attention in (await settle(app)).attentions] == ["1.1"]
    await app.approve("1.1")
    await settle(app)
    assert [texts(inputs) for inputs in worker.seen] == [["be careful"]]


@pytest.mark.parametrize("bot", [None, "ci"])
async def test_any_message_wakes_an_idle_ticket(open_app, bot):
    app = await open_app(worker=script(Waiting(), Ready()))
    await app.submit("job")
    assert (await settle(app)).phase == "idle"
    await app.say(1, "now", bot=bot)
    assert (await settle(app)).phase == "person/review"


async def test_an_ended_ticket_refuses_messages_and_points_to_retry(open_app):
    app = await open_app(worker=script(Ready()))
    await app.submit("job")
    await app.stop(1)
    for bot in (None, "ci"):
        with refused("ticket_ended", "bide retry 1"):
            await app.say(1, "hello", bot=bot)


async def test_the_same_key_adds_one_message(open_app):
    app = await open_app(worker=(worker := script(Waiting())))
    await app.submit("job")
    for _ in range(3):
        await app.say(1, "green", bot="ci", key="build-7")
    await settle(app)
    assert texts(worker.seen[0]) == ["green"]


@pytest.mark.parametrize("report", [Blocked(reason="stuck"), Failed(error="boom"), Ready(), Waiting()])
async def test_a_report_made_without_reading_a_persons_message_is_not_judged(open_app, report):
    worker = script(held := Held(report), Ask(prompt="second turn"))
    app = await open_app(worker=worker)
    await app.submit("job")
    async with running(app):
        await held.entered.wait()
        await app.say(1, "use the other key")
        held.go.set()
        ticket = await app.wait(1)
    assert [(attention.id, attention.prompt) for attention in ticket.attentions] == [("1.1", "second turn")]
    assert texts(worker.seen[1]) == ["use the other key"]


async def test_a_message_unread_at_a_question_travels_with_the_reply(open_app):
    worker = script(held := Held(Ask(prompt="Colour?", form=COLOUR)), Ready())
    app = await open_app(worker=worker)
    await app.submit("job")
    async with running(app):
        await held.entered.wait()
        await app.say(1, "hurry")
        held.go.set()
        assert (await app.wait(1)).unread == 1
        await app.answer("1.1", {"colour": "red"})
        await app.wait(1)
    assert [item["type"] for item in worker.seen[1]] == ["message", "answer"]


async def test_inputs_are_given_again_until_a_checkpoint_or_report_stores_them_as_read(open_app):
    async def crash(turn):
        raise RuntimeError("lost")

    async def checkpoint_and_crash(turn):
        await turn.checkpoint()
        raise RuntimeError("lost")

    worker = script(crash, checkpoint_and_crash, Ready())
    app = await open_app(worker=worker)
    await app.submit("job")
    for text in ("one", "two", "three"):
        await app.say(1, text)
        await settle(app)
    assert [texts(inputs) for inputs in worker.seen] == [["one"], ["one", "two"], ["three"]]


async def test_one_delivery_attention_stays_open_until_a_launch_succeeds(open_app, clock):
    async def missing(turn):
        raise LaunchError("no such program")

    worker = script(Ask(prompt="Name?"), missing, missing, missing, Waiting())
    app = await open_app(worker=worker)
    await app.submit("job")
    await settle(app)
    await app.answer("1.1", "orders")
    (first,) = (await settle(app)).attentions
    assert (first.kind, first.prompt) == ("delivery", "no such program")
    clock.advance(seconds=3)
    (second,) = (await settle(app)).attentions
    assert (second.id, len(worker.seen)) == (first.id, 3)
    assert round((second.deadline - clock()).total_seconds()) in (3, 4)
    await app.say(1, "try now")
    await settle(app)
    clock.advance(seconds=9)
    async with running(app):
        assert (await in_phase(app, 1, "idle")).attentions == []
    assert [item["type"] for item in worker.seen[-1]] == ["answer", "message"]
