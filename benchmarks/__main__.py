"""Prints the tables of docs/speed.md. An argument replaces the 100,000 waiting tickets, for a quicker run."""

import os
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import anyio

from benchmarks import scale
from benchmarks.trips import CONTENDERS

ROUNDS, SECONDS = 5, 3


def trips(contender: str, at_a_time: int, folder: Path) -> float:
    command = [sys.executable, "-m", "benchmarks.trips", contender, str(at_a_time), str(SECONDS), str(folder)]
    return float(subprocess.check_output(command))


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def spread(samples: list[float]) -> str:
    return f"{statistics.median(samples):.1f} ({min(samples):.1f} to {max(samples):.1f})"


def beside_the_peers(scratch: Path) -> None:
    rates = defaultdict[tuple[str, int], list[float]](list)
    for _ in range(ROUNDS):
        for at_a_time in (1, 32):
            for contender in CONTENDERS:
                rates[contender, at_a_time].append(trips(contender, at_a_time, Path(tempfile.mkdtemp(dir=scratch))))
    row("Round trips a second", "One at a time", "32 at a time")
    row("---", "---", "---")
    for contender in CONTENDERS:
        row(contender, spread(rates[contender, 1]), spread(rates[contender, 32]))
    inside, child = (1000 / statistics.median(rates[name, 1]) for name in ("bide", "bide, child process"))
    print(f"\nA round trip has two turns, so one launch costs {(child - inside) / 2:.0f} ms.\n")


def as_it_grows(scratch: Path, count: int) -> None:
    few, many = scratch / "few", scratch / "many"
    anyio.run(scale.fill, few, 1000)
    anyio.run(scale.fill, many, count)
    row("Tickets waiting", "1,000", f"{count:,}")
    row("---", "---", "---")
    row(
        "`bide run` at rest",
        *("{:.0f} MB, {:.2f}% of a core".format(*anyio.run(scale.at_rest, it)) for it in (few, many)),
    )
    rates = [[trips("bide", 32, folder) for folder in (few, many)] for _ in range(ROUNDS)]
    row("Round trips a second, 32 at a time", *(spread(list(samples)) for samples in zip(*rates, strict=True)))
    for name, times in anyio.run(scale.commands, few, many).items():
        row(name, *(f"{time:.2f} ms" for time in times))


def the_rest(scratch: Path) -> None:
    print(f"\nFrom an answer to the executor running: {anyio.run(scale.wake_up, scratch / 'waking'):.1f} ms")
    new, old = anyio.run(scale.long_history, scratch / "history")
    print(f"`say`: {new:.2f} ms on a new ticket, {old:.2f} ms after 10,000 events ({old / new:.2f} times)")


if __name__ == "__main__":
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # Or every start would compile its imports.
    with tempfile.TemporaryDirectory() as folder:
        beside_the_peers(Path(folder))
        as_it_grows(Path(folder), int(sys.argv[1]) if sys.argv[1:] else 100_000)
        the_rest(Path(folder))
