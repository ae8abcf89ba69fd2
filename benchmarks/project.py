"""A project to measure. As a program, it is the scheduler of the folder that it is given."""

import sys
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
    executors = {"inside": flows.trip, "stamp": flows.stamp, "filler": flows.ask}
    return Orchestrator.open(folder, executors=executors, slots=slots)


@asynccontextmanager
async def running(app: Orchestrator) -> AsyncIterator[None]:
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(app.run)
        yield
        tasks.cancel_scope.cancel()


async def _schedule(folder: Path) -> None:
    async with opened(folder) as app:
        print("The scheduler is starting.", flush=True)
        await app.run()


if __name__ == "__main__":
    anyio.run(_schedule, Path(sys.argv[1]))
