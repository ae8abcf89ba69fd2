"""A random flow gives the same result with no waits, and with a wait, a kill or a change of Python at every point."""

import asyncio
import itertools
import json
import shutil
import tempfile
from pathlib import Path

import pytest
import uvloop
from hypothesis import given, settings
from hypothesis import strategies as st

from bide import Orchestrator
from support import random_flows
from support.agents import require
from support.embedded import running, settle
from support.random_flows import ARGUMENTS, GROUPS, LEAVES, Run

delays = st.sampled_from([0, 0.001, 0.004, 0.01])
leaves = st.tuples(st.sampled_from(LEAVES), st.sampled_from("ab"), delays, st.sampled_from(sorted(ARGUMENTS)))
programs = st.recursive(
    leaves, lambda inner: st.tuples(st.sampled_from(GROUPS), st.lists(inner, max_size=3)), max_leaves=8
)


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
                    assert card.kind in ("question", "review"), (program, how, card.prompt)
                    if card.kind == "question":
                        await app.answer(card.id, card.prompt)
    assert not +run.repeated
    return ticket.result


@pytest.mark.parametrize("run", [asyncio.run, uvloop.run])
@settings(max_examples=max(settings().max_examples // 5, 20))
@given(programs)
def test_waits_and_kills_change_nothing(run, program):
    results = [run(result_of(program, how)) for how in (None, "wait", "kill")]
    assert results == [random_flows.expected(program)] * 3


IN_A_CHILD = """
from random_flows import Run

async def run(job):
    async def at_a_point(job, point):
        await job.ask(point)

    return await Run(job.ticket.data["program"], at_a_point).flow(job)
"""


@pytest.mark.suite("trials")
@settings(max_examples=max(settings().max_examples // 20, 5))
@given(
    st.tuples(st.sampled_from(GROUPS), st.lists(programs, min_size=2, max_size=2)).filter(lambda it: len(str(it)) < 300)
)
def test_a_change_of_python_at_every_wait_changes_nothing(program):
    newer = Path(__file__).parents[2] / ".venv/newer/bin/python"
    require(newer.exists(), "a second Python", "make test-newer-python")

    async def run(folder):
        (folder / "flow.py").write_text(IN_A_CHILD)
        shutil.copy(random_flows.__file__, folder)
        for turn, python in enumerate(itertools.cycle(["", f"python = {json.dumps(str(newer))}"])):
            (folder / "bide.toml").write_text(f'[executors.f]\nkind = "python"\ntarget = "flow.py:run"\n{python}')
            async with Orchestrator.open(folder) as app:
                if not turn:
                    await app.submit("job", data={"program": json.loads(json.dumps(program))})
                (card,) = (await settle(app)).attentions
                if card.kind == "review":
                    return card.work.result
                assert card.kind == "question", card.prompt
                await app.answer(card.id, "yes")

    with tempfile.TemporaryDirectory() as folder:
        assert asyncio.run(run(Path(folder))) == random_flows.expected(program)
