"""Which schedulers are alive on this host. Each holds a file lock, which the kernel drops when it dies."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def present(data: Path, scheduler: str) -> Iterator[None]:
    path = data / "schedulers" / scheduler
    path.parent.mkdir(exist_ok=True)
    with path.open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        file.write(str(os.getpid()))
        file.flush()
        try:
            yield
        finally:
            path.unlink(missing_ok=True)


def running(data: Path) -> dict[str, str]:
    """The process id of each scheduler that is alive here."""
    alive = {}
    for path in (data / "schedulers").glob("*"):
        with suppress(FileNotFoundError), path.open() as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                alive[path.name] = file.read()
    return alive


def forget(data: Path, scheduler: str) -> None:
    (data / "schedulers" / scheduler).unlink(missing_ok=True)
