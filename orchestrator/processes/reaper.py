"""The one way in which bide ends a process: together with all that it started, and never by name.

A process belongs with another if it descends from it or shares its session. A turn's processes also carry a
variable in their environment, which finds those that have left both their parent and their session.
"""

import hashlib
import os
import signal
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path

import anyio
import psutil
from anyio.abc import Process

_GRACE = 1.0
"""The seconds between SIGTERM and SIGKILL."""
_GIVE_UP = 30.0
_CANNOT_BE_READ = (psutil.Error, OSError, SystemError)
"""On macOS, psutil raises SystemError for the environment of some processes."""
IsMarked = Callable[[psutil.Process], bool]


async def end_helper(process: Process) -> None:
    """End a process that bide started in a session of its own, outside any turn, unless it has exited by itself."""
    with anyio.CancelScope(shield=True):
        if process.returncode is None:
            await anyio.to_thread.run_sync(_end, {process.pid}, lambda _: False)
        await process.aclose()


class Reaper:
    """Ends the processes of one turn. It works from a file and the process table, so it serves after a crash too."""

    def __init__(self, data: Path, ticket: int, turn: int) -> None:
        # The turn is in the variable's name and not in its value, so that a nested bide cannot replace it.
        self.variable = f"BIDE_TURN_{hashlib.sha256(f'{data}/{ticket}/{turn}'.encode()).hexdigest()[:16]}"
        self._file = data / "turns" / f"{ticket}.{turn}"

    def remember(self, pid: int) -> None:
        """Write the process down, so that it is found even if it clears or overwrites its environment."""
        with suppress(*_CANNOT_BE_READ):
            self._file.parent.mkdir(exist_ok=True)
            with self._file.open("a") as file:
                file.write(f"{pid} {psutil.Process(pid).create_time()}\n")

    def end_one(self, mark: str, pid: int) -> None:
        """End the process that was given this value of the variable, and all that came from it."""
        _end({pid}, lambda process: process.environ().get(self.variable) == mark)

    def end_all(self) -> None:
        sessions = set()
        with suppress(FileNotFoundError):
            for line in self._file.read_text().splitlines():
                with suppress(*_CANNOT_BE_READ, ValueError):
                    pid, born = line.split()
                    # The id may have passed to another process since.
                    if abs(psutil.Process(int(pid)).create_time() - float(born)) < 1:
                        sessions.add(int(pid))
        _end(sessions, lambda process: self.variable in process.environ())
        self.forget()

    def forget(self) -> None:
        self._file.unlink(missing_ok=True)


def _end(sessions: set[int], is_marked: IsMarked) -> None:
    """Signal every process that is found, and look again until none is left."""
    started, signalled = time.monotonic(), set[psutil.Process]()
    while found := _find(sessions, is_marked, signalled):
        waited = time.monotonic() - started
        for process in found:
            if waited > _GRACE or process not in signalled:
                with suppress(psutil.Error):
                    process.send_signal(signal.SIGKILL if waited > _GRACE else signal.SIGTERM)
        signalled |= found
        if waited > _GIVE_UP:  # It is another user's, or is stuck in the kernel.
            return
        time.sleep(0.02)


def _find(sessions: set[int], is_marked: IsMarked, known: Collection[psutil.Process]) -> set[psutil.Process]:
    """Return the living processes that belong together. Their sessions are added to `sessions`."""
    own_session = os.getsid(0)
    session_of: dict[psutil.Process, int] = {}
    found = set()
    for pid in psutil.pids():
        with suppress(*_CANNOT_BE_READ):
            session = os.getsid(pid)
            if session in (own_session, 0):
                continue
            process = psutil.Process(pid)
            session_of[process] = session
            if process in known or session in sessions or is_marked(process):
                found.add(process)
    # Usually nothing is left, and then there is no need to read more about every process.
    parent_of = _parents_of_the_living(session_of) if found else {}
    found &= parent_of.keys()
    added = set(found)
    while added:
        sessions.update(session_of[process] for process in added)
        parents = {process.pid for process in added}
        related = {process for process in parent_of if session_of[process] in sessions or parent_of[process] in parents}
        added = related - found
        found |= added
    return found


def _parents_of_the_living(processes: Collection[psutil.Process]) -> dict[psutil.Process, int]:
    parents = {}
    for process in processes:
        with suppress(*_CANNOT_BE_READ), process.oneshot():
            if process.status() != psutil.STATUS_ZOMBIE:
                parents[process] = process.ppid()
    return parents
