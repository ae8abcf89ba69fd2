"""What stays the same as a project grows, and how soon things start."""

import statistics
import subprocess
import sys
import time
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path

import anyio
import psutil

from benchmarks.project import opened, running
from bide import Orchestrator

BIDE = str(Path(sys.executable).with_name("bide"))


async def medians(times: int, *calls: Callable[[int], Awaitable[object]]) -> list[float]:
    """In milliseconds. The calls take turns, so that a slow moment of the machine's falls on all of them."""
    taken = [list[float]() for _ in calls]
    for number in range(times):
        for call, samples in zip(calls, taken, strict=True):
            started = time.perf_counter()
            await call(number)
            samples.append(1000 * (time.perf_counter() - started))
    return [statistics.median(samples) for samples in taken]


async def fill(folder: Path, count: int) -> None:
    """With tickets that have each run, and wait at a question."""
    async with opened(folder, 128) as app, running(app):

        async def add(share: int) -> None:
            for _ in range(share):
                await app.wait((await app.submit("waiting", executor="filler")).id)

        async with anyio.create_task_group() as tasks:
            for _ in range(125):
                tasks.start_soon(add, count // 125)


async def commands(few: Path, many: Path) -> dict[str, list[float]]:
    async with opened(few) as small, opened(many) as large:

        async def both(call: Callable[[Orchestrator, int], Awaitable[object]]) -> list[float]:
            return await medians(200, partial(call, small), partial(call, large))

        return {
            "`show`": await both(lambda app, number: app.show(number + 1)),
            "`inbox`, 50 of them": await both(lambda app, _: app.inbox(limit=50)),
            "`answer`": await both(lambda app, number: app.answer(f"{number + 1}.1", {"text": "a"})),
        }


async def at_rest(folder: Path) -> tuple[float, float]:
    """`bide run`'s megabytes, and its percentage of a core."""
    with subprocess.Popen([BIDE, "run"], cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        await anyio.sleep(8)
        scheduler = psutil.Process(process.pid)
        figures = scheduler.memory_info().rss / 1e6, scheduler.cpu_percent(20)
        process.terminate()
    return figures


async def long_history(folder: Path) -> list[float]:
    async with opened(folder) as app:
        new, old = [(await app.submit("job", executor="inside")).id for _ in range(2)]
        async with anyio.create_task_group() as tasks:
            for _ in range(10_000):
                tasks.start_soon(app.note, old, "a note")
        return await medians(200, lambda _: app.say(new, "text"), lambda _: app.say(old, "text"))


async def wake_up(folder: Path) -> float:
    """From just before an answer's commit, in another process than the scheduler's."""
    async with opened(folder) as app:
        with subprocess.Popen(
            [sys.executable, "-m", "benchmarks.project", folder], stdout=subprocess.DEVNULL
        ) as scheduler:
            delays = []
            for _ in range(50):
                ticket = await app.wait((await app.submit("job", executor="stamp")).id)
                await anyio.sleep(0.1)
                before = time.time()
                await app.answer(ticket.attentions[0].id, {"text": "a"})
                delays.append(1000 * ((await app.wait(ticket.id)).result - before))
            scheduler.terminate()
    return statistics.median(delays)
