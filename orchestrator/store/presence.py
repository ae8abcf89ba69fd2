"""Which schedulers are alive on this host. Each holds a file lock, which the kernel drops when it dies."""

import fcntl
import os
import secrets
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


def host(data: Path) -> str:
    """A name that lasts as long as the workspaces do, and tells two checkouts on one machine apart."""
    link = data / "host"
    if not link.is_symlink():
        with suppress(FileExistsError):  # A link, because it is made whole or not at all.
            link.symlink_to(f"{socket.gethostname().partition('.')[0]}-{secrets.token_hex(3)}")
    return os.readlink(link)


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
