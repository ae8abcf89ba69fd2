"""Round trips on PostgreSQL, with one scheduler and with three. It starts a server as the tests do."""

import os
import subprocess
import sys
import tempfile
from collections import defaultdict
from contextlib import closing
from pathlib import Path

from benchmarks.__main__ import ROUNDS, row, spread, trips
from support.postgres import Postgres


def rate(schedulers: int, at_a_time: int, folder: Path) -> float:
    """The process that submits and answers is one of the schedulers, with a slot for each trip. The others have 32."""
    command = [sys.executable, "-m", "benchmarks.project", str(folder)]
    others = []
    try:
        for _ in range(schedulers - 1):
            others.append(subprocess.Popen(command, stdout=subprocess.PIPE))
            assert others[-1].stdout and others[-1].stdout.readline()
        return trips("bide", at_a_time, folder)
    finally:
        for other in others:
            other.terminate()
            other.communicate()


def main(scratch: Path) -> None:
    rates = defaultdict[tuple[int, int], list[float]](list)
    with closing(Postgres(durable=True)) as server:
        for _ in range(ROUNDS):
            for schedulers in (1, 3):
                for at_a_time in (1, 32):
                    os.environ["BIDE_DATABASE"] = server.new_database()
                    rates[schedulers, at_a_time].append(
                        rate(schedulers, at_a_time, Path(tempfile.mkdtemp(dir=scratch)))
                    )
    row("Round trips a second", "One at a time", "32 at a time")
    row("---", "---", "---")
    for schedulers, name in ((1, "One scheduler"), (3, "Three schedulers")):
        row(name, spread(rates[schedulers, 1]), spread(rates[schedulers, 32]))


if __name__ == "__main__":
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
