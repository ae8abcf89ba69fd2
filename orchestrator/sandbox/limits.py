"""A sandbox's limits on processes and memory.

The scheduler measures them, so that the ticket which broke one can be told so. On Linux the kernel also has a limit on
threads, which holds until the scheduler's next look.
"""

import os
import re
import resource
import sys
from collections.abc import Sequence
from contextlib import suppress

import psutil
from rich.filesize import decimal

from executors.sandbox import SandboxSettings

_THREADS_FOR_A_PROCESS = 8
_FIRST_LINUX_THAT_COUNTS_A_SANDBOX_ALONE = (5, 14)
_OF_THE_SANDBOX_ITSELF = ("bwrap",)


def most_threads(settings: SandboxSettings) -> int | None:
    """Return the kernel's limit, which leaves at least half of what the user may have to everything else."""
    version = tuple(map(int, re.findall(r"\d+", os.uname().release)[:2]))
    if sys.platform != "linux" or version < _FIRST_LINUX_THAT_COUNTS_A_SANDBOX_ALONE:
        return None
    wanted, users = settings.processes * _THREADS_FOR_A_PROCESS + 64, resource.getrlimit(resource.RLIMIT_NPROC)[0]
    return wanted if users == resource.RLIM_INFINITY else min(wanted, users // 2)


def broken_limit(processes: Sequence[psutil.Process], settings: SandboxSettings, executor: str) -> str | None:
    """Say which limit the processes of one turn have broken, if any."""
    count = threads = resident = 0
    for process in processes:
        with suppress(psutil.Error), process.oneshot():
            count += process.name() not in _OF_THE_SANDBOX_ITSELF
            threads += process.num_threads()
            resident += process.memory_info().rss
    where = f"under [executors.{executor}] in bide.toml, or tell it what to do differently"
    if count > settings.processes:
        return (
            f"It ran {count:,} processes at once, and may have {settings.processes:,}. Raise sandbox.processes {where}."
        )
    if threads >= (most_threads(settings) or sys.maxsize):
        advice = f"Raise `ulimit -u` and sandbox.processes {where}"
        return f"It ran {threads:,} processes and threads at once, which is the most that it may have. {advice}."
    most_memory = settings.memory or psutil.virtual_memory().total // 2
    if resident > most_memory and (used := sum(map(_own_share_of_memory, processes))) > most_memory:
        return f"It used {decimal(used)} of memory, and may have {decimal(most_memory)}. Raise sandbox.memory {where}."
    return None


def _own_share_of_memory(process: psutil.Process) -> int:
    """This is slower to read than the resident size, which counts shared pages once for each process."""
    with suppress(psutil.Error):
        memory = process.memory_full_info()
        return int(getattr(memory, "pss", memory.uss))
    return 0
