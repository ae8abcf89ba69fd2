"""Driving an `Orchestrator` in the test's own process."""

from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta

import anyio

from bide import Executor
from support.project import PATIENCE


class Clock:
    """Real time, plus however far the test has moved it."""

    def __init__(self):
        self._ahead = timedelta()

    def __call__(self):
        return datetime.now(UTC) + self._ahead

    def advance(self, **by):
        self._ahead += timedelta(**by)


class Script(Executor):
    """Each turn takes the next step: a report, or an async function of the turn that returns one."""

    kind: str = "script"
    steps: list
    seen: list
    """The inputs of each turn."""

    async def run(self, turn):
        self.seen.append([item.model_dump(mode="json", exclude_none=True) for item in turn.inputs])
        step = self.steps[min(len(self.seen), len(self.steps)) - 1]
        return await step(turn) if callable(step) else step


def script(*steps, **settings):
    """The last step is repeated."""
    return Script(steps=list(steps), seen=[], **settings)


async def settle(app, ticket=1):
    await app.run(until_idle=True)
    return await app.show(ticket)


async def start(open_app, flow):
    """Submit one ticket to the flow, and run it as far as it goes."""
    app = await open_app(flow=flow)
    await app.submit("job")
    await settle(app)
    return app


@asynccontextmanager
async def running(app):
    """A scheduler beside the body of the `with`."""
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(app.run)
        yield
        tasks.cancel_scope.cancel()


async def eventually(condition, patience=PATIENCE):
    """`condition` may be async. Returns what it gave."""
    with anyio.fail_after(patience):
        while True:
            found = condition()
            if found := (await found if hasattr(found, "__await__") else found):
                return found
            await anyio.sleep(0.01)


async def in_phase(app, ticket, phase):
    async def reached():
        shown = await app.show(ticket)
        return shown if shown.phase == phase else None

    return await eventually(reached)


def service_of(app):
    """What the front ends use, for a test of one of those."""
    return app._service


def store_of(app):
    return app._service._project.store


async def sync(app):
    """Run until idle as often as it takes for the sources to work twice in a row."""
    clean_runs = 0
    with anyio.fail_after(PATIENCE):
        while clean_runs < 2:
            await app.run(until_idle=True)
            clean_runs = 0 if await service_of(app).sources.problems() else clean_runs + 1
