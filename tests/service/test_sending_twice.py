"""A command that comes twice, or late."""

import pytest

from bide import Ask, Blocked, Ready, Waiting
from support.embedded import script, settle
from support.steps import DEPLOY, act, refused

SENDS = {
    "answer": (Ask(prompt="?"), lambda app, **how: app.answer("1.1", "yes", **how)),
    "approve": (act(DEPLOY, []), lambda app, **how: app.approve("1.1", edit={"replicas": 3}, **how)),
    "reject": (Ready(), lambda app, **how: app.reject("1.1", **how)),
    "say": (Waiting(), lambda app, **how: app.say(1, "go", **how)),
    "note": (Waiting(), lambda app, **how: app.note(1, "hm", **how)),
    "pause": (Waiting(), lambda app, **how: app.pause(1, **how)),
    "resume": (Blocked(reason="x"), lambda app, **how: app.resume(1, **how)),
    "stop": (Waiting(), lambda app, **how: app.stop(1, **how)),
    "retry": (Ready(), lambda app, **how: app.retry(1, **how)),
}


@pytest.mark.parametrize("name", SENDS)
async def test_with_a_key_it_applies_once_and_says_so(open_app, name):
    step, send = SENDS[name]
    app = await open_app(worker=script(step))
    await app.submit("job")
    seen = (await settle(app)).events
    first = await send(app, key="once", seen=seen)
    second = await send(app, key="once", seen=seen)
    assert (first.repeated, second.repeated) == (False, True)
    assert first.events > seen and second == first and second.model_dump() == first.model_dump()


async def test_a_key_does_not_carry_over_to_another_reply(open_app):
    app = await open_app(worker=script(Ready()))
    await app.submit("job")
    await settle(app)
    await app.reject("1.1", key="k")
    with refused("already_resolved"):
        await app.approve("1.1", key="k")
    await settle(app)
    assert (await app.reject("1.2", key="k")).phase == "working/queued"


async def test_a_late_sender_is_told_what_has_happened_and_can_then_go_ahead(open_app):
    app = await open_app(worker=script(Blocked(reason="stuck"), Ask(prompt="Drop the table?")))
    await app.submit("job")
    seen = (await settle(app)).events
    await app.resume(1, by="another")
    before = await settle(app)
    with refused("out_of_date", r"(?s)already released by another.*1\.2 \(question\) has opened: Drop") as caught:
        await app.say(1, "yes", seen=seen, key="k")
    assert await app.show(1) == before
    assert (await app.say(1, "no", seen=caught.value.seen, key="k")).state == {"text": "no"}
