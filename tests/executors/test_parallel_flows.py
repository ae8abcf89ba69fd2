"""Flows whose calls run side by side."""

import asyncio
import gc

import anyio
import pytest

from bide import Transient
from support.embedded import eventually, running, settle, start


class Steps:
    """Steps that finish in the given order, and only if all of them are running at once."""

    def __init__(self, *order):
        self.order, self.started, self.finished = list(order), [], []

    async def run(self, name):
        self.started.append(name)
        await eventually(lambda: len(self.started) >= len(self.order) and self.order[len(self.finished)] == name)
        self.finished.append(name)
        return name.upper()


async def with_gather(*calls):
    return await asyncio.gather(*(call() for call in calls))


async def with_a_task_group(*calls):
    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(call()) for call in calls]
    return [task.result() for task in tasks]


async def with_anyio(*calls):
    results = [None] * len(calls)

    async def keep(at):
        results[at] = await calls[at]()

    async with anyio.create_task_group() as group:
        for at in range(len(calls)):
            group.start_soon(keep, at)
    return results


together = pytest.mark.parametrize("together", [with_gather, with_a_task_group, with_anyio])


@together
async def test_branches_with_the_same_names_get_their_own_results_in_the_same_order(open_app, together):
    steps, orders = Steps("c", "a", "b"), []

    async def flow(job):
        orders.append(order := [])

        async def branch(name):
            fetched = await job.step("fetch", steps.run, name)
            order.append(name)
            return await job.step("save", lambda: f"saved {fetched}")

        results = await together(*(lambda name=name: branch(name) for name in "abc"))
        await job.ask("Go on?")
        return results

    app = await start(open_app, flow)
    await app.answer("1.1", "yes")
    assert (await settle(app)).result == ["saved A", "saved B", "saved C"]
    assert (orders, steps.started) == ([["c", "a", "b"]] * 2, ["a", "b", "c"])


@together
async def test_steps_in_flight_are_kept_before_a_wait_and_questions_come_one_at_a_time(open_app, together):
    steps = Steps("b", "a")

    async def flow(job):
        return await together(
            lambda: job.ask("First?"),
            lambda: job.step("a", steps.run, "a"),
            lambda: job.ask("Second?"),
            lambda: job.step("b", steps.run, "b"),
        )

    app = await start(open_app, flow)
    assert ([it.prompt for it in await app.inbox()], steps.finished) == (["First?"], ["b", "a"])
    await app.answer("1.1", "one")
    await settle(app)
    await app.answer("1.2", "two")
    assert ((await settle(app)).result, steps.started) == (["one", "A", "two", "B"], ["a", "b"])


async def test_actions_side_by_side_are_asked_about_together_and_run_once(open_app):
    ran = []

    async def flow(job):
        acts = [job.act("pay", {"to": name}, ran.append) for name in "ab"]
        return await asyncio.gather(*acts, job.ask("Why?"), return_exceptions=True) and ran

    app = await start(open_app, flow)
    assert [it.kind for it in await app.inbox()] == ["approval", "approval", "question"]
    await app.reject("1.1")
    await app.approve("1.2")
    await app.answer("1.3", "because")
    assert (await settle(app)).result == [{"to": "b"}]


async def test_a_step_that_finishes_beside_an_action_does_not_hide_that_the_action_was_cut_off(open_app, unasked):
    began, saved = [], asyncio.Event()

    async def pay(args):
        began.append(args)
        await asyncio.Event().wait()

    async def beside(job):
        await job.step("look", eventually, lambda: began)
        saved.set()

    async def flow(job):
        await asyncio.gather(job.act("pay", {}, pay), beside(job))

    app = await open_app(flow=flow)
    await app.submit("job")
    async with running(app):
        await saved.wait()
    assert ((await settle(app)).attentions[0].may_have_run, len(began)) == (True, 1)


async def test_a_retry_repeats_only_the_branch_that_failed(open_app):
    calls = []

    async def fetch(name):
        calls.append(name)
        if calls == ["a"]:
            raise OSError("down")
        await asyncio.sleep(0.02)
        return name

    async def flow(job):
        places = asyncio.Semaphore(2)

        async def branch(name):
            async with places:
                fetched = await asyncio.wait_for(job.step("fetch", fetch, name), 60)
                return await asyncio.wait_for(job.step("save", str.upper, fetched), 60)

        results = await asyncio.gather(*map(branch, "abcd"), return_exceptions=True)
        for error in results:
            if isinstance(error, Exception):
                raise error
        return results

    app = await start(open_app, flow)
    await app.resume(1)
    assert ((await settle(app)).result, calls) == (list("ABCD"), list("abcda"))


@together
async def test_after_a_failure_in_a_group_the_card_has_its_cause_and_a_retry_finishes(open_app, clock, together):
    failures = [Transient("busy"), ValueError("no such row")]

    async def flaky():
        if failures:
            raise failures.pop()

    async def flow(job):
        return await together(lambda: job.step("slow", asyncio.sleep, 0.05, "slow"), lambda: job.step("f", flaky))

    app = await start(open_app, flow)
    assert (await app.inbox())[0].prompt.startswith("ValueError: no such row (test_parallel_flows.py")
    await app.resume(1)
    await settle(app)
    clock.advance(hours=1)
    assert (await settle(app)).result == ["slow", None]


@pytest.fixture
def unasked(project):
    project.write("policy.toml", '[defaults.action]\nstrength = "none"')


def fails_once():
    errors = [OSError("down")]

    def fail(*_):
        if errors:
            raise errors.pop()

    return fail


async def test_an_action_that_finished_as_its_sibling_failed_is_not_repeated(open_app, unasked):
    paid, fail = [], fails_once()

    async def flow(job):
        await asyncio.gather(job.act("a", {}, fail), job.act("pay", {}, paid.append), job.step("s", paid.append, "s"))

    app = await start(open_app, flow)
    await app.resume(1)
    await app.approve((await settle(app)).attentions[0].id)
    assert ((await settle(app)).phase, paid) == ("person/review", ["s", {}])


async def test_a_failure_that_the_flow_sees_late_costs_it_no_answer_and_no_action(open_app, unasked, caplog):
    paid, fail = [], fails_once()

    async def flow(job):
        aside = asyncio.create_task(job.step("aside", fail))
        await job.act("pay", {"to": await job.ask("Whom?")}, paid.append)
        await aside

    app = await start(open_app, flow)
    await app.answer("1.1", "them")
    await settle(app)
    await app.resume(1)
    assert ((await settle(app)).phase, paid) == ("person/review", [{"to": "them"}])
    gc.collect()
    assert "never retrieved" not in caplog.text


@pytest.mark.parametrize("at_a_time", [2, 9])
async def test_branches_that_start_in_another_order_keep_their_own_results(open_app, at_a_time):
    order, fetched = list(range(6)), []

    def fetch(item, log):
        log.append(item)
        return item * 10

    async def flow(job):
        places = asyncio.Semaphore(at_a_time)

        async def branch(item):
            async with places:
                page = await job.step("fetch", fetch, item, fetched)
                return item, page, await job.ask(f"Publish {page}?")

        order.reverse()
        return sorted(await asyncio.gather(*map(branch, order)))

    app = await start(open_app, flow)
    while (card := (await settle(app)).attentions[0]).kind == "question":
        await app.answer(card.id, card.prompt)
    assert (await app.show(1)).result == [[item, item * 10, f"Publish {item * 10}?"] for item in range(6)]
    assert sorted(fetched) == list(range(6))


async def test_a_retry_of_a_pool_of_workers_repeats_only_the_item_that_failed(open_app):
    ran, fail = [], fails_once()

    async def work(item):
        ran.append(item["n"])
        fail()
        await asyncio.sleep(0.01)
        return item["n"]

    async def flow(job):
        items, results = iter(range(6)), {}

        async def worker():
            for item in items:
                results[item] = await job.step("work", work, {"n": item})

        await asyncio.gather(worker(), worker())
        return [results[item] for item in range(6)]

    app = await start(open_app, flow)
    await app.resume(1)
    assert ((await settle(app)).result, sorted(ran)) == ([0, 1, 2, 3, 4, 5], [0, 0, 1, 2, 3, 4, 5])


async def test_a_branch_that_listens_does_not_hold_up_one_that_works_or_sleeps(open_app):
    async def flow(job):
        listening = asyncio.create_task(job.receive())
        for name in "abc":
            await job.step(name, list)
        await asyncio.sleep(0.05)
        return [await job.ask("Well?"), await listening]

    app = await start(open_app, flow)
    await app.answer("1.1", "yes")
    await app.say(1, "green", bot="ci")
    assert (await settle(app)).result == ["yes", "green"]


async def test_a_race_has_the_same_winner_on_every_turn_and_its_losing_question_is_never_asked(open_app):
    async def flow(job):
        calls = [job.step("never", asyncio.Event().wait), job.ask("Hurry?"), job.step("soon", asyncio.sleep, 0.02, 1)]
        done, pending = await asyncio.wait(map(asyncio.create_task, calls), return_when=asyncio.FIRST_COMPLETED)
        for task in pending:
            task.cancel()
        return [done.pop().result(), await job.ask("Well?")]

    app = await start(open_app, flow)
    await app.answer("1.1", "good")
    assert (await settle(app)).result == [1, "good"]


async def test_children_are_spawned_and_joined_side_by_side(open_app, project):
    project.write("policy.toml", '[defaults.ready]\nstrength = "none"')

    async def flow(job):
        async def delegate(title):
            return (await job.join(await job.spawn(title))).result

        return await asyncio.gather(*map(delegate, "abc")) if job.ticket.id == 1 else job.ticket.title

    app = await start(open_app, flow)
    assert ((await app.show(1)).result, len(await app.ls(all=True))) == (["a", "b", "c"], 4)


async def test_a_changed_branch_is_noticed_before_any_new_step_runs(open_app):
    ran = []

    def flow_with(name):
        async def flow(job):
            await asyncio.gather(job.step("a", list), job.step(name, ran.append, name))
            await job.ask("Well?")

        return flow

    await (await start(open_app, flow_with("old"))).answer("1.1", "yes")
    (card,) = (await settle(await open_app(flow=flow_with("new")))).attentions
    assert "has step('old') where the flow now calls step('new')" in card.prompt
    assert ran == ["old"]


async def test_results_too_large_for_one_checkpoint_are_all_kept(open_app):
    async def flow(job):
        texts = await asyncio.gather(*(job.step(name, lambda: "x" * 6_000_000) for name in "abcd"))
        return [await job.ask("Well?"), sum(map(len, texts))]

    app = await start(open_app, flow)
    await app.answer("1.1", "yes")
    assert (await settle(app)).result == ["yes", 24_000_000]


async def test_no_task_of_a_flow_outlives_a_stop(open_app):
    ended = []

    async def forever():
        try:
            ended.append(False)
            await asyncio.Event().wait()
        finally:
            ended[ended.index(False)] = True

    async def flow(job):
        aside = asyncio.create_task(job.step("aside", forever))
        await job.step("own", forever)
        await aside

    app = await open_app(flow=flow)
    await app.submit("job")
    async with running(app):
        await eventually(lambda: len(ended) == 2)
        await app.stop(1)
        await eventually(lambda: ended == [True, True])
    assert (await app.show(1)).phase == "ended/cancelled"


async def test_it_works_in_a_child_process_too(open_app, project):
    project.write("bide.toml", '[executors.f]\nkind = "python"\ntarget = "flow.py:run"')
    project.write(
        "flow.py",
        """
import asyncio

async def run(job):
    met = asyncio.Barrier(2)
    slow = asyncio.wait_for(job.step("slow", asyncio.sleep, 600), 0.05)
    results = await asyncio.gather(job.step("m", met.wait), job.ask("Well?"), job.step("n", met.wait), slow,
                                   return_exceptions=True)
    return [repr(result) for result in results]
""",
    )
    app = await open_app()
    await app.submit("job")
    await settle(app)
    await app.answer("1.1", "yes")
    assert (await settle(app)).result == ["0", "'yes'", "1", "TimeoutError()"]
