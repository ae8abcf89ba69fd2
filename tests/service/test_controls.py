"""Submitting and steering, on a real store and scheduler."""

import anyio

from bide import Ask, Failed, LaunchError, Ready, Waiting
from support.embedded import in_phase, running, script, settle
from support.steps import Held, refused, texts


async def test_the_same_key_returns_the_first_ticket(open_app):
    app = await open_app(worker=script(Ready()))
    tickets = [await app.submit(title, key="nightly") for title in ("first", "second")]
    assert [(ticket.id, ticket.title) for ticket in tickets] == [(1, "first")] * 2


async def test_a_bad_submission_names_its_cause_and_adds_nothing(open_app):
    app = await open_app(worker=script(Ready()))
    deep = {}
    for _ in range(100):
        deep = {"in": deep}
    for options, code, cause in [
        ({"executor": "wroker"}, "invalid_input", "Did you mean 'worker'"),
        ({"body": "x" * 3_000_000}, "too_large", "body"),
        ({"data": deep}, "too_large", "nested"),
        ({"data": {"x": float("nan")}}, "invalid_input", "not JSON"),
        ({"labels": [" "]}, "invalid_input", "labels"),
    ]:
        with refused(code, cause):
            await app.submit("job", **options)
    assert await app.ls(all=True) == []


async def test_pause_cancels_the_turn_and_resume_goes_on_from_its_checkpoint(open_app):
    held = Held()

    async def work(turn):
        await turn.checkpoint({"done": 5})
        return await held(turn)

    async def finish(turn):
        return Ready(result=turn.state)

    app = await open_app(worker=script(work, finish))
    await app.submit("job")
    async with running(app):
        await held.entered.wait()
        assert (await app.pause(1)).phase == "person/blocked"
        await app.resume(1)
        assert (await app.wait(1)).result == {"done": 5}


async def test_a_stale_turn_can_write_nothing(open_app):
    held, returned = Held(), []

    async def stubborn(turn):
        with anyio.CancelScope(shield=True), anyio.move_on_after(0.5):
            await held(turn)
            await turn.checkpoint({"stale": True})
            returned.append(True)
        return Ready(state={"stale": True})

    app = await open_app(worker=script(stubborn))
    await app.submit("job")
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(settle, app)
        await held.entered.wait()
        await app.stop(1)
        held.go.set()
    ticket = await app.show(1)
    assert (ticket.phase, ticket.state, returned) == ("ended/cancelled", {}, [])


async def test_a_hard_wait_outlasts_thirty_days_and_a_restart(open_app, clock):
    app = await open_app(worker=(worker := script(Ask(prompt="Name?"))))
    await app.submit("job")
    before = await settle(app)
    clock.advance(days=30)
    assert await settle(await open_app(worker=worker)) == before
    assert (before.attentions[0].strength, before.attentions[0].rule, len(worker.seen)) == ("hard", "default", 1)


async def test_a_transient_failure_is_retried_with_back_off_and_then_reaches_a_person(open_app):
    app = await open_app(worker=(worker := script(Failed(error="503", transient=True), retries=2)))
    await app.submit("job")
    assert ((await settle(app)).phase, len(worker.seen)) == ("person/failed", 3)
    verdicts = [event.data["verdict"] for event in await app.log(1) if event.type == "judged"]
    assert [verdict["delay"] for verdict in verdicts if "delay" in verdict] == ["1.000s", "2.000s"]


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
