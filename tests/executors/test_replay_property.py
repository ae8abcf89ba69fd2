"""A random flow gives the same result with no waits, and with a wait or a kill at every point."""

import asyncio
import itertools
import tempfile
from collections import Counter

from hypothesis import given, settings
from hypothesis import strategies as st

from bide import Orchestrator
from support.embedded import running

names, delays = st.sampled_from("ab"), st.sampled_from([0, 0.001, 0.004, 0.01])
leaves = st.tuples(st.sampled_from(["value", "error", "timeout", "wait_for", "race"]), names, delays)
programs = st.recursive(
    leaves,
    lambda inner: st.tuples(st.sampled_from(["sequence", "gather", "group", "pool"]), st.lists(inner, max_size=3)),
    max_leaves=8,
)


class Failure(Exception):
    def __init__(self, *, place):
        self.place = place


class Run:
    """One ticket's way through a program. `at_a_point` is awaited before and after each leaf."""

    def __init__(self, program, at_a_point):
        self.program, self.at_a_point = program, at_a_point
        self.traces, self.seen, self.repeated = [], set(), Counter()

    async def flow(self, job):
        self.traces.append([])
        return await self.evaluate(job, self.program, "top")

    async def work(self, place, delay, fails=False):
        self.repeated[place] += place in self.seen
        await asyncio.sleep(delay)
        if fails:
            raise Failure(place=place)
        return place

    async def evaluate(self, job, node, place):
        if len(node) == 3:
            await self.at_a_point(job, f"before {place}")
            result = await self.leaf(job, place, *node)
            self.seen.add(place)
            self.traces[-1].append(result)
            await self.at_a_point(job, f"after {place}")
            return result
        kind, places = node[0], asyncio.Semaphore({"sequence": 1, "pool": 2}.get(node[0], 9))

        async def part(at):
            async with places:
                return await self.evaluate(job, node[1][at], f"{place}/{at}")

        parts = range(len(node[1]))
        if kind == "sequence":
            return [await part(at) for at in parts]
        if kind != "group":
            return await asyncio.gather(*map(part, parts))
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(part(at)) for at in parts]
        return [task.result() for task in tasks]

    async def leaf(self, job, place, kind, name, delay):
        try:
            if kind == "timeout":
                async with asyncio.timeout(delay + 0.001):
                    await job.step(name, self.work, place, 600)
            if kind == "wait_for":
                await asyncio.wait_for(job.step(name, self.work, place, 600), delay + 0.001)
            if kind == "race":
                tasks = [asyncio.create_task(job.step(name, self.work, place, it)) for it in (600, delay)]
                try:
                    return await next(asyncio.as_completed(tasks))
                finally:
                    tasks[0].cancel()
            return await job.step(name, self.work, place, delay, kind == "error")
        except Failure as failure:
            return f"failed at {failure.place}"
        except TimeoutError:
            return f"late at {place}"

    def check_that_each_turn_repeated_the_last(self):
        for earlier, later in itertools.pairwise(self.traces):
            shorter = min(len(earlier), len(later))
            assert earlier[:shorter] == later[:shorter]
        assert not +self.repeated


async def result_of(program, how):
    passed, killed = set(), asyncio.Event()

    async def at_a_point(job, point):
        if how == "wait":
            assert await job.ask(point) == point
        if how == "kill" and point not in passed:
            passed.add(point)
            killed.set()

    run = Run(program, at_a_point)
    with tempfile.TemporaryDirectory() as folder:
        with open(f"{folder}/bide.toml", "w") as config:
            config.write("[limits]\nturns = 1000\n")
        async with Orchestrator.open(folder, executors={"flow": run.flow}) as app:
            ticket = await app.submit("job")
            while ticket.phase != "person/review":
                async with running(app):
                    endings = [asyncio.create_task(it) for it in (app.wait(1), killed.wait())]
                    await asyncio.wait(endings, return_when=asyncio.FIRST_COMPLETED)
                    for ending in endings:
                        ending.cancel()
                killed.clear()
                ticket = await app.show(1)
                for card in ticket.attentions:
                    assert card.kind in ("question", "review"), card.prompt
                    if card.kind == "question":
                        await app.answer(card.id, card.prompt)
    run.check_that_each_turn_repeated_the_last()
    return ticket.result


@settings(max_examples=max(settings().max_examples // 4, 25))
@given(programs)
def test_waits_and_kills_change_nothing(program):
    undisturbed, with_waits, with_kills = (asyncio.run(result_of(program, how)) for how in (None, "wait", "kill"))
    assert undisturbed == with_waits == with_kills
