"""Finds and ends a turn's processes, wherever they have gone, and never by name.

A process is the turn's if it carries the turn's variable in its environment, is one that the turn
started, or shares a session with or descends from one of those.
"""

import hashlib
import os
import signal
import time
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

import psutil

_GRACE = 1.0
_GIVE_UP = 30.0


class Reaper:
    """Works from what is on disk and in the process table, so that it serves after a crash too."""

    def __init__(self, data: Path, ticket: int, turn: int) -> None:
        # In the name, not the value, so that a bide run by an executor cannot replace it.
        self.variable = f"BIDE_TURN_{hashlib.sha256(f'{data}/{ticket}/{turn}'.encode()).hexdigest()[:16]}"
        self._file = data / "turns" / f"{ticket}.{turn}"

    def remember(self, pid: int) -> None:
        """For a process that clears or overwrites its environment."""
        with suppress(psutil.Error, OSError):
            self._file.parent.mkdir(exist_ok=True)
            with self._file.open("a") as file:
                file.write(f"{pid} {psutil.Process(pid).create_time()}\n")

    def end_one(self, mark: str, pid: int) -> None:
        """End the process that was given this value of the variable, and all that came from it."""
        self._end(mark, {pid})

    def end_all(self) -> None:
        sessions = set()
        with suppress(FileNotFoundError):
            for line in self._file.read_text().splitlines():
                with suppress(psutil.Error, ValueError):
                    pid, born = line.split()
                    if abs(psutil.Process(int(pid)).create_time() - float(born)) < 1:
                        sessions.add(int(pid))
        self._end(None, sessions)
        self.forget()

    def forget(self) -> None:
        self._file.unlink(missing_ok=True)

    def _end(self, mark: str | None, sessions: set[int]) -> None:
        started, asked = time.monotonic(), set[psutil.Process]()
        while found := self._find(mark, sessions, asked):
            waited = time.monotonic() - started
            for process in found:
                if waited > _GRACE or process not in asked:
                    with suppress(psutil.Error):
                        process.send_signal(signal.SIGKILL if waited > _GRACE else signal.SIGTERM)
            asked |= found
            if waited > _GIVE_UP:  # Another user's, or stuck in the kernel.
                return
            time.sleep(0.02)

    def _find(self, mark: str | None, sessions: set[int], known: Collection[psutil.Process]) -> set[psutil.Process]:
        own_session = os.getsid(0)
        table: dict[psutil.Process, tuple[int, int]] = {}
        found = set()
        for pid in psutil.pids():
            with suppress(psutil.Error, OSError):
                process, session = psutil.Process(pid), os.getsid(pid)
                if session in (own_session, 0) or process.status() == psutil.STATUS_ZOMBIE:
                    continue
                table[process] = session, process.ppid()
                if process in known or session in sessions or self._is_marked(process, mark):
                    found.add(process)
        added = found
        while added:
            sessions.update(table[process][0] for process in added)
            parents = {process.pid for process in added}
            added = {p for p, (s, parent) in table.items() if s in sessions or parent in parents} - found
            found |= added
        return found

    def _is_marked(self, process: psutil.Process, mark: str | None) -> bool:
        value = process.environ().get(self.variable)
        return value is not None and mark in (None, value)
