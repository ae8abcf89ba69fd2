"""Measures what the sandbox adds to a turn, by running the same command in a worktree with and without it."""

import statistics
import subprocess
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import anyio

from benchmarks.project import running
from bide import Orchestrator

TURNS, FILES = 40, 1000
COMMANDS = {"changes nothing": "exit 1", "commits": "git commit -q --allow-empty -m More; exit 1"}
"""Each fails, so that resuming the ticket is exactly one more turn."""


def make_project(folder: Path) -> None:
    for number in range(FILES):
        (file := folder / f"part{number // 20}" / f"{number}.txt").parent.mkdir(exist_ok=True)
        file.write_text(f"{number}\n")
    setup = (
        "git init -q && git config user.name b && git config user.email b@localhost && git add . && git commit -qm b"
    )
    subprocess.run(setup, shell=True, cwd=folder, check=True)
    tables = [
        f'[executors."{name} {sandbox}"]\nkind = "shell"\ncommand = ["sh", "-c", "{line}"]\n'
        f'workspace = "worktree"\nsandbox = {sandbox}\n'
        for name, line in COMMANDS.items()
        for sandbox in ("false", "true")
    ]
    (folder / "bide.toml").write_text("\n".join(tables))


async def measure(folder: Path) -> None:
    times = defaultdict[str, list[float]](list)
    async with Orchestrator.open(folder) as app, running(app):
        names = [f"{name} {sandbox}" for name in COMMANDS for sandbox in ("false", "true")]
        tickets = {name: await app.wait((await app.submit("Turns", executor=name)).id) for name in names}
        # Git reads again every file that is as new as its index, which would slow some of the four by chance.
        await anyio.sleep(1)
        for ticket in tickets.values():
            await anyio.run_process(["git", "status"], cwd=ticket.workspace)
        for _ in range(TURNS):
            for name, ticket in tickets.items():
                began = time.perf_counter()
                await app.resume(ticket.id)
                assert "exited with status 1" in (await app.wait(ticket.id)).attentions[0].prompt
                times[name].append(1000 * (time.perf_counter() - began))
    print("| A turn that | No sandbox | Sandbox | Added |\n| --- | --- | --- | --- |")
    for name in COMMANDS:
        without, within = (statistics.median(times[f"{name} {sandbox}"]) for sandbox in ("false", "true"))
        print(f"| {name} | {without:.0f} ms | {within:.0f} ms | {within - without:.0f} ms |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        make_project(Path(scratch))
        anyio.run(measure, Path(scratch))
