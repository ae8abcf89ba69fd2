"""Timeouts around a flow's calls, which run out once and are then replayed."""

import asyncio
import threading
import time

import anyio
import pytest

from support.embedded import settle, start


async def with_wait_for(call, seconds):
    return await asyncio.wait_for(call, seconds)


async def with_timeout(call, seconds):
    async with asyncio.timeout(seconds):
        return await call


async def with_fail_after(call, seconds):
    with anyio.fail_after(seconds):
        return await call


async def with_wait(call, seconds):
    done, pending = await asyncio.wait([asyncio.create_task(call)], timeout=seconds)
    if pending:
        pending.pop().cancel()
        raise TimeoutError
    return done.pop().result()


WAYS = [with_wait, with_wait_for, with_timeout, with_fail_after]


async def or_late(call):
    try:
        return await call
    except TimeoutError:
        return "late"


@pytest.mark.parametrize("within", WAYS)
async def test_a_step_that_timed_out_does_so_again_without_running_or_waiting(open_app, within):
    seconds, ran = [0.02, 100_000], []

    async def forever():
        ran.append(1)
        await asyncio.Event().wait()

    async def flow(job):
        return [await or_late(within(job.step("slow", forever), seconds.pop(0))), await job.ask("Well?")]

    app = await start(open_app, flow)
    await app.answer("1.1", "yes")
    assert ((await settle(app)).result, ran) == (["late", "yes"], [1])


@pytest.mark.parametrize("within", WAYS)
@pytest.mark.parametrize("where", ["alone", "under gather", "in a branch", "outside any step"])
async def test_a_timeout_that_is_not_caught_gives_the_step_another_try_at_a_retry(open_app, within, where):
    is_down = threading.Event()
    is_down.set()

    async def slow():
        await asyncio.sleep(600 if is_down.is_set() else 0)
        return "done"

    async def work(job):
        if where == "under gather":
            return (await asyncio.gather(job.step("slow", slow), job.step("quick", list)))[0]
        return await (slow() if where == "outside any step" else job.step("slow", slow))

    async def flow(job):
        limited = within(work(job), 0.1 if is_down.is_set() else 600)
        return await (asyncio.create_task(limited) if where == "in a branch" else limited)

    app = await start(open_app, flow)
    prompt = (await app.inbox())[0].prompt
    assert "TimeoutError" in prompt and "--fresh" not in prompt
    if where != "outside any step" and within is not with_wait:
        assert "The time ran out in step('slow')" in prompt
    is_down.clear()
    await app.resume(1)
    assert (await settle(app)).result == "done"


@pytest.mark.parametrize("within", [*WAYS, None])
@pytest.mark.parametrize("is_answered", [True, False])
async def test_a_question_with_a_timeout(open_app, clock, within, is_answered):
    async def flow(job):
        asking = within(job.ask("Why?"), 3600) if within else job.ask("Why?", timeout=3600)
        return [await or_late(asking), await job.ask("Next?")]

    await start(open_app, flow)
    clock.advance(minutes=50)
    app = await open_app(flow=flow)
    (card,) = (await settle(app)).attentions
    assert (card.id, card.strength, card.deadline) == ("1.1", "hard", None)
    if is_answered:
        await app.answer("1.1", "because")
    clock.advance(minutes=11)
    assert [it.prompt for it in (await settle(app)).attentions] == ["Next?"]
    assert ("withdrawn" in [event.type for event in await app.log(1)]) != is_answered
    await app.answer("1.2", "more")
    assert (await settle(app)).result == ["because" if is_answered else "late", "more"]


async def test_one_timeout_around_several_waits_keeps_its_first_deadline(open_app, clock):
    async def both(job):
        return [await job.ask("First?"), await job.receive()]

    app = await start(open_app, lambda job: or_late(with_timeout(both(job), 3600)))
    clock.advance(minutes=40)
    await app.answer("1.1", "one")
    assert (await settle(app)).phase == "idle"
    clock.advance(minutes=21)
    assert (await settle(app)).result == "late"


async def test_a_timeout_in_another_branch_does_not_withdraw_the_question(open_app, clock):
    async def branch(job):
        await job.step("a", asyncio.sleep, 0.01)
        return await asyncio.wait_for(job.step("b", str, "b"), 60)

    async def flow(job):
        return await asyncio.gather(job.ask("Why?"), branch(job))

    app = await start(open_app, flow)
    clock.advance(hours=1)
    await settle(app)
    await app.answer("1.1", "because")
    assert (await settle(app)).result == ["because", "b"]


async def test_a_timeout_on_something_that_a_message_would_end_wakes_an_idle_ticket(open_app, clock):
    async def flow(job):
        listening = asyncio.create_task(job.receive())
        await job.step("first", list)
        heard = await or_late(asyncio.wait_for(asyncio.shield(listening), 3600))
        return [heard, await job.ask("Well?")]

    app = await start(open_app, flow)
    clock.advance(minutes=59)
    assert (await settle(app)).phase == "idle"
    clock.advance(minutes=2)
    await settle(app)
    await app.answer("1.1", "yes")
    assert (await settle(app)).result == ["late", "yes"]


async def test_a_pause_keeps_a_question_from_being_withdrawn(open_app, clock):
    app = await start(open_app, lambda job: job.ask("Why?", timeout="1h"))
    await app.pause(1)
    clock.advance(hours=2)
    await settle(app)
    await app.answer("1.1", "because")
    assert (await settle(app)).result == "because"


@pytest.mark.parametrize("slow_turn", [1, 2])
@pytest.mark.parametrize("depth", [1, 2])
async def test_a_timeout_that_runs_out_before_its_step_begins_on_one_turn_only(open_app, slow_turn, depth):
    turns = []

    async def flow(job):
        turns.append(1)
        if len(turns) == slow_turn:
            # This holds up the event loop between the pass that sets the timer and the one that begins the step.
            asyncio.get_running_loop().call_soon(time.sleep, 0.3)
        call = job.step("slow", asyncio.sleep, 600)
        for _ in range(depth):
            call = asyncio.wait_for(call, 600)
        return [await or_late(asyncio.wait_for(call, 0.2)), await job.ask("Well?"), await job.ask("Next?")]

    app = await start(open_app, flow)
    await app.answer("1.1", "yes")
    assert [card.prompt for card in (await settle(app)).attentions] == ["Next?"]
    await app.answer("1.2", "more")
    assert (await settle(app)).result == ["late", "yes", "more"]
