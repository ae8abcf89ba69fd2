"""Times everyday work through the command line, HTTP and Python, in a project of the usual size and a large one."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Awaitable, Callable
from itertools import count
from pathlib import Path

import anyio
import httpx2
import psutil

from bide import Orchestrator

BIDE = str(Path(sys.executable).with_name("bide"))
ROUNDS = 9
CONFIG = """
[executors.job]
kind = "shell"
command = ["sh", "-c", "seq 200 > file-$BIDE_TICKET"]
workspace = "worktree"
on_accept = "merge"
"""


async def median(work: Callable[[], Awaitable[object]]) -> str:
    times = []
    for _ in range(ROUNDS):
        began = time.perf_counter()
        await work()
        times.append(time.perf_counter() - began)
    return f"{1000 * statistics.median(times):.0f}"


def make_project(folder: Path, tickets: int) -> str:
    """Leave that many reviews open, and return a token."""
    folder.mkdir()
    (folder / "bide.toml").write_text(CONFIG)
    (folder / "policy.toml").write_text('[defaults.ready]\nstrength = "hard"')
    git = "git init -q -b main; git config user.name b; git config user.email b@b; git add .; git commit -qm Start"
    rows = "title\n" + "".join(f"Change {number}\n" for number in range(tickets))
    script = f"{git}; {BIDE} submit --from -; {BIDE} run --until-idle --slots 8; {BIDE} token add bench"
    done = subprocess.run(script, shell=True, cwd=folder, input=rows, capture_output=True, text=True, check=True)
    return done.stdout.split()[-1]


async def measure(folder: Path, tickets: int) -> dict[str, list[str]]:
    token, numbers, rows = make_project(folder, tickets), count(1), {}
    async with await anyio.open_process([BIDE, "serve", "--port", "0"], cwd=folder) as server:
        assert server.stdout is not None
        url = (await server.stdout.receive()).decode().split()[2]
        await anyio.sleep(5)
        async with (
            httpx2.AsyncClient(base_url=url, headers={"Authorization": f"Bearer {token}"}, trust_env=False) as client,
            Orchestrator.open(folder) as app,
        ):

            async def run(*words: str, **env: str) -> None:
                await anyio.run_process([BIDE, *words], cwd=folder, env=os.environ | env)

            async def get(path: str) -> None:
                (await client.get(f"/api/{path}")).raise_for_status()

            ways = {
                "ls": (["ls"], "tickets?limit=200", lambda: app.ls(limit=200)),
                "inbox": (["inbox"], "attentions?limit=200", lambda: app.inbox(limit=200)),
                "show": (["show", "1"], "tickets/1", lambda: app.show(1)),
                "queue": (["queue"], "queue", app.queue),
            }
            for name, (words, path, call) in ways.items():
                # A variable that Python reads as it starts keeps a command from the warm process.
                rows[name] = [
                    await median(lambda: run(*words, LC_BIDE_COLD="1")),  # noqa: B023
                    await median(lambda: run(*words)),  # noqa: B023
                    await median(lambda: get(path)),  # noqa: B023
                    await median(call),
                ]
            rows["approve"] = [
                await median(lambda: run("approve", f"{next(numbers)}.1", LC_BIDE_COLD="1")),
                await median(lambda: run("approve", f"{next(numbers)}.1")),
                await median(lambda: client.post(f"/api/attentions/{next(numbers)}.1/approve")),
                await median(lambda: app.approve(f"{next(numbers)}.1")),
            ]
        server.terminate()
    return rows


def long_import(folder: Path) -> None:
    folder.mkdir()
    (folder / "bide.toml").write_text('[executors.job]\nkind = "shell"\ncommand = ["true"]')
    rows = "".join(f"Fix thing {n},Some words about problem {n},k{n},web\n" for n in range(100_000))
    (folder / "rows.csv").write_text(f"title,body,key,team\n{rows}")
    began, most = time.perf_counter(), 0
    with psutil.Popen([BIDE, "submit", "--from", "rows.csv"], cwd=folder, stdout=-3, stderr=-3) as process:
        while process.poll() is None:
            most = max(most, process.memory_info().rss)
            time.sleep(0.1)
    print(f"An import of 100,000 rows: {time.perf_counter() - began:.0f} s and {most / 1e6:.0f} MB")


async def main(scratch: Path) -> None:
    small, large = [await measure(scratch / str(tickets), tickets) for tickets in (50, 500)]
    print("| ms | Command, cold | Command, warm | HTTP | Python |\n| --- | --- | --- | --- | --- |")
    for name in small:
        print(f"| `{name}` |", " | ".join(f"{a}, {b}" for a, b in zip(small[name], large[name], strict=True)), "|")
    print(
        "`import sqlmodel`:", await median(lambda: anyio.run_process([sys.executable, "-c", "import sqlmodel"])), "ms"
    )
    long_import(scratch / "import")


if __name__ == "__main__":
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    with tempfile.TemporaryDirectory() as folder:
        os.environ["XDG_STATE_HOME"] = folder
        anyio.run(main, Path(folder))
