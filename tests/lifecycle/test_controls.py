"""Submit, pause, resume, stop and retry."""

import anyio

from bide import Ask, Ready
from support.embedded import running, script, settle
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


async def test_retry_runs_an_ended_ticket_again_with_its_state_and_unread_inputs(open_app):
    app = await open_app(worker=(worker := script(Ask(prompt="?", state={"kept": 1}), Ready())))
    await app.submit("job")
    await settle(app)
    await app.say(1, "fyi", bot="ci")
    await app.stop(1)
    await app.retry(1)
    ticket = await settle(app)
    assert (ticket.phase, ticket.state, texts(worker.seen[1])) == ("person/review", {"kept": 1}, ["fyi"])


async def test_resume_on_a_question_says_what_to_type_instead(open_app):
    app = await open_app(worker=script(Ask(prompt="?")))
    await app.submit("job")
    await settle(app)
    with refused("invalid_input", "bide answer 1.1"):
        await app.resume(1)
