"""A project to measure."""

from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from pathlib import Path

import anyio

from benchmarks import flows
from bide import Orchestrator


def opened(folder: Path, slots: int = 32) -> AbstractAsyncContextManager[Orchestrator]:
    folder.mkdir(exist_ok=True)
    if not (folder / "bide.toml").exists():
        (folder / "bide.toml").write_text(f'[executors.child]\nkind = "python"\ntarget = "{flows.__file__}:trip"\n')
        (folder / "policy.toml").write_text('[defaults.ready]\nstrength = "none"\n')
    return Orchestrator.open(folder, executors={"inside": flows.trip, "stamp": flows.stamp}, slots=slots)


@asynccontextmanager
async def running(app: Orchestrator) -> AsyncIterator[None]:
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(app.run)
        yield
        tasks.cancel_scope.cancel()
