"""Measures how soon 50 open pages have a change, among 10,000 tickets that all wait for a person.

Each page is a client that makes the requests of `live.js`. The server is `bide serve`, in a process of its own.
"""

import asyncio
import re
import statistics
import sys
import tempfile
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

import anyio
import httpx2

from bide import Blocked, Executor, Turn
from orchestrator.service.service import Service
from orchestrator.service.tickets import Submission
from schemas.actors import Actor, Sender

TICKETS, CHANGES = 10_000, 10
PAGES = ["/"] * 15 + ["/board"] * 15 + ["/tickets"] * 10 + [f"/tickets/{TICKETS}"] * 10
ME = Actor("person", "benchmark")


class Stuck(Executor):
    async def run(self, turn: Turn) -> Blocked:
        return Blocked(reason="It waits.")


@asynccontextmanager
async def served(folder: Path) -> AsyncIterator[str]:
    """Run `bide serve` in a process of its own, and yield its address."""
    command = [str(Path(sys.executable).with_name("bide")), "serve", "--port", "0", "--no-scheduler"]
    server = await asyncio.create_subprocess_exec(*command, cwd=folder, stdout=asyncio.subprocess.PIPE)
    assert server.stdout is not None
    try:
        yield (await server.stdout.readline()).decode().split()[-1]
    finally:
        server.terminate()
        await server.wait()


def version_of(response: httpx2.Response) -> str:
    return re.findall(r'data-version="([^"]+)"', response.text)[0]


async def next_version(client: httpx2.AsyncClient, path: str, version: str) -> str:
    headers = {"Bide-Version": version, "Bide-Wait": "1"}
    return version_of(await client.get(path, headers=headers))


async def measure(folder: Path) -> None:
    (folder / "bide.toml").touch()
    async with Service.open(folder, {"stuck": Stuck(kind="stuck", workspace="project")}) as service:
        await service.tickets.submit_many([Submission({"title": f"Ticket {n}"}) for n in range(TICKETS)], ME)
        await service.admin.run(ME, [], slots=64, until_idle=True)
        _, token = await service.tokens.add(ME, "benchmark", False)
        headers, times = {"Authorization": f"Bearer {token}"}, []
        async with (
            served(folder) as url,
            httpx2.AsyncClient(base_url=url, headers=headers, timeout=60, trust_env=False) as client,
        ):
            versions = [version_of(await client.get(path)) for path in PAGES]
            for _ in range(CHANGES):
                waiting = asyncio.gather(*map(next_version, [client] * len(PAGES), PAGES, versions))
                await asyncio.sleep(1)
                began = time.perf_counter()
                await service.replies.note(Sender(ME), TICKETS, "Something new.")
                versions = await waiting
                times.append(time.perf_counter() - began)
    print(
        f"The last of {len(PAGES)} pages has it after {statistics.median(times):.2f} s, and at most {max(times):.2f}."
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        anyio.run(measure, Path(scratch))
