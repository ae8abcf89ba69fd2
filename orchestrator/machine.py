"""What this machine has, and has left: cores, memory, disk, open files and processes."""

import os
import re
import resource
import subprocess
import sys
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import psutil
from rich.filesize import decimal

from orchestrator.folders import Folders

MEMORY_FOR_AN_AGENT = 500_000_000
_MOST_OPEN_FILES = (65_536, 10_240)
"""The second is the most that macOS may give, though it reports no limit."""
_CONTROL_GROUPS = Path("/sys/fs/cgroup")
_LISTENING = "0A"


def usual_heavy_slots() -> int:
    """Most builds and test runners use several cores each. With only one slot, a slow check would stop all others."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max((cores or 1) // 2, 2)


def raise_the_limit_on_open_files() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    for most in _MOST_OPEN_FILES:
        wanted = most if hard == resource.RLIM_INFINITY else min(most, hard)
        with suppress(ValueError, OSError):
            if soft != resource.RLIM_INFINITY and soft < wanted:
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
            return


def spare_memory() -> int:
    """Return the bytes that are free beyond a margin, which is negative when memory is short."""
    memory = psutil.virtual_memory()
    amounts = [(memory.available, memory.total), *_memory_of_control_groups()]
    return int(min(free - min(MEMORY_FOR_AN_AGENT, total // 10) for free, total in amounts))


def _memory_of_control_groups() -> list[tuple[int, int]]:
    """Return what is free, and the total, under each limit that a container or a service has."""
    amounts = []
    with suppress(OSError):
        own = Path(Path("/proc/self/cgroup").read_text().rpartition("0::/")[2].strip())
        for group in (_CONTROL_GROUPS / path for path in (own, *own.parents)):
            with suppress(OSError, ValueError):
                most, used = (int((group / name).read_text()) for name in ("memory.max", "memory.current"))
                figures = dict(map(str.split, (group / "memory.stat").read_text().splitlines()))
                cached = sum(int(figures.get(name, 0)) for name in ("inactive_file", "active_file"))
                amounts.append((most - used + cached, most))
    return amounts


@dataclass(frozen=True)
class Disk:
    """The file system that a folder is on, as it is at one moment. The amounts are in bytes."""

    folder: Path
    free: int
    total: int

    @classmethod
    def of(cls, folder: Path) -> Self:
        status = os.statvfs(folder)
        return cls(folder, status.f_bavail * status.f_frsize, status.f_blocks * status.f_frsize)

    @property
    def low_mark(self) -> int:
        """With less than this free, a ticket that is filling the disk is stopped."""
        return min(1_000_000_000, self.total // 10)

    @property
    def reserve(self) -> int:
        """What a scheduler sets aside, so that it can still write after a ticket has filled the rest."""
        return min(64_000_000, self.total // 10)

    @property
    def is_full(self) -> bool:
        return self.free < self.reserve // 4


def disks_of(folders: Folders) -> list[Disk]:
    by_device = {}
    for folder in (folders.work, folders.data):
        with suppress(OSError):
            by_device[folder.stat().st_dev] = Disk.of(folder)
    return list(by_device.values())


def shortage(folders: Folders) -> str | None:
    """Say why no turn that needs a workspace may start now, if that is so."""
    for disk in disks_of(folders):
        if disk.is_full:
            return f"the disk that has {disk.folder} is full, with {decimal(disk.free)} free"
    return "memory is short" if spare_memory() < 0 else None


def processes_under(started: Mapping[int, Collection[int]]) -> dict[int, list[psutil.Process]]:
    """Given the ids of the processes that each ticket has started, return those processes and their descendants."""
    children, by_id = defaultdict[int, list[psutil.Process]](list), {}
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            children[process.ppid()].append(process)
            by_id[process.pid] = process
    found = {ticket: [by_id[pid] for pid in pids if pid in by_id] for ticket, pids in started.items()}
    for processes in found.values():
        for process in processes:
            processes += children.pop(process.pid, ())
    return found


def listening_ports() -> set[int]:
    """Return the TCP ports on which this machine has servers."""
    if sys.platform == "darwin":
        # There psutil would need to be root.
        listed = subprocess.run(
            ["/usr/sbin/netstat", "-anp", "tcp"], capture_output=True, text=True, check=False
        ).stdout
        return {int(port) for port in re.findall(r"(?m)\.(\d+)\s+\*\.\*\s+LISTEN", listed)}
    return {it.laddr.port for it in psutil.net_connections("tcp") if it.status == psutil.CONN_LISTEN and it.laddr}


def ports_of(processes: Sequence[psutil.Process]) -> set[int]:
    """Return the TCP ports on which those processes listen, even if they have a network of their own."""
    ports = set[int]()
    for process in processes:
        with suppress(psutil.Error, OSError):
            if sys.platform != "linux":
                ports |= {it.laddr.port for it in process.net_connections("tcp") if it.status == psutil.CONN_LISTEN}
                continue
            # psutil would look for its sockets in this process's network.
            folder = Path("/proc", str(process.pid))
            own = {os.path.basename(os.path.realpath(link)) for link in (folder / "fd").iterdir()}
            rows = [row.split() for table in (folder / "net").glob("tcp*") for row in table.read_text().splitlines()]
            listening = [row for row in rows if row[3] == _LISTENING and f"socket:[{row[9]}]" in own]
            ports |= {int(row[1].rpartition(":")[2], 16) for row in listening}
    return ports
