"""Which schedulers are alive on this host. Each holds a file lock, which the kernel drops when it dies."""

import fcntl
import os
import secrets
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from orchestrator.files import replace_text


def host(data: Path) -> str:
    """Return this host's name, and make one up the first time.

    The name lasts as long as the workspaces do, and tells two checkouts on one machine apart.
    """
    file, link = data / "host-name", data / "host"
    if not file.exists():
        draft = data / f".host-name.{secrets.token_hex(8)}"
        made_up = f"{socket.gethostname().partition('.')[0]}-{secrets.token_hex(3)}"
        replace_text(draft, os.readlink(link) if link.is_symlink() else made_up)
        # If two processes do this at once, the first one's name stands.
        with suppress(FileExistsError):
            os.link(draft, file)
        draft.unlink()
    # Format 0003 had the name in a link to nothing, which stops the tools that follow links.
    if link.is_symlink():
        link.unlink(missing_ok=True)
    return file.read_text()


def forget_host(data: Path) -> None:
    """Have a copy of a project make up a name of its own."""
    (data / "host-name").unlink(missing_ok=True)


@contextmanager
def present(data: Path, scheduler: str) -> Iterator[None]:
    """Hold the scheduler's file lock until the block ends, to show that it is alive."""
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
    """Return the process id of each scheduler that is alive on this host, by the scheduler's id."""
    alive = {}
    for path in (data / "schedulers").glob("*"):
        with suppress(FileNotFoundError), path.open() as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                alive[path.name] = file.read()
    return alive


def forget(data: Path, scheduler: str) -> None:
    """Delete the lock file that a dead scheduler left behind."""
    (data / "schedulers" / scheduler).unlink(missing_ok=True)
