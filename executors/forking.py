"""A warm process, which has done its slow imports and forks a child for each request. Flows and commands each have one.

A request is a JSON object that comes with file descriptors: those that the child is to have, and last a pipe on which
the child's id is written, and later its exit status. Once its standard input has been closed, the warm process takes
no more requests, and exits with its last child.
"""

import atexit
import fcntl
import gc
import importlib
import io
import json
import os
import select
import signal
import socket
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NoReturn

LONGEST_REQUEST, MOST_DESCRIPTORS = 100_000, 64
_BUFFERED_FILES = {io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom}
Request = tuple[dict[str, Any], list[int]]


def receive(connection: socket.socket) -> Request | None:
    message, descriptors, _, _ = socket.recv_fds(connection, LONGEST_REQUEST, MOST_DESCRIPTORS)
    return (json.loads(message), descriptors) if message else None


def fork_on_request(
    source: socket.socket,
    take: Callable[[socket.socket], Request | None],
    settle_in: Callable[[dict[str, Any]], None],
) -> dict[str, Any]:
    """Return only in a child, which then has the request's `descriptors`, `folder`, `variables` and `arguments`.

    `take` is called whenever `source` can be read. If it closes that, no more requests are taken. The child calls
    `settle_in` before it makes its id known.
    """
    wakeup, woken = socket.socketpair()
    wakeup.setblocking(False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    signal.set_wakeup_fd(wakeup.fileno(), warn_on_full_buffer=False)
    # A collection in a child would otherwise touch, and so copy, all of this process's memory.
    gc.freeze()
    reports: dict[int, int] = {}
    while True:
        readable, _, _ = select.select([source.fileno(), woken.fileno(), 0], [], [])
        if woken.fileno() in readable:
            woken.recv(4096)
            _report_exits(reports, waitpid_options=os.WNOHANG)
        request = take(source) if source.fileno() in readable else None
        if request:
            fields, (*given, report) = request
            if (pid := os.fork()) == 0:
                break
            reports[pid] = report
            for descriptor in given:
                os.close(descriptor)
        elif 0 in readable or source.fileno() < 0:
            source.close()
            _report_exits(reports, waitpid_options=0)
            os._exit(0)
    signal.set_wakeup_fd(-1)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    for descriptor in (*reports.values(), source.detach(), wakeup.detach(), woken.detach()):
        os.close(descriptor)
    os.setsid()
    # They are first moved out of the way, since one may have the number that another is to get.
    *given, report = (_moved_above(max(fields["descriptors"]), descriptor) for descriptor in (*given, report))
    for number, descriptor in zip(fields["descriptors"], given, strict=True):
        os.dup2(descriptor, number)
        os.close(descriptor)
    os.environ.update(fields["variables"])
    settle_in(fields)
    _write(report, f"id {os.getpid()}")
    os.close(report)
    os.chdir(fields["folder"])
    sys.argv[1:] = fields["arguments"]
    importlib.invalidate_caches()
    return fields


def _moved_above(number: int, descriptor: int) -> int:
    moved = fcntl.fcntl(descriptor, fcntl.F_DUPFD, number + 1)
    os.close(descriptor)
    return moved


def exit_quickly(status: int = 0) -> NoReturn:
    """Exit as `multiprocessing` does. Taking every module apart would cost more than all the rest of the work."""
    threading._shutdown()  # type: ignore[attr-defined]
    atexit._run_exitfuncs()
    # These are only the objects that this child has made.
    for file in [sys.stderr, *(it for it in gc.get_objects() if type(it) in _BUFFERED_FILES)]:
        with suppress(OSError, ValueError):
            file.flush()
    os._exit(status)


def _report_exits(reports: dict[int, int], waitpid_options: int) -> None:
    while reports:
        pid, status = os.waitpid(-1, waitpid_options)
        if not pid:
            return
        _write(reports[pid], f"status {os.waitstatus_to_exitcode(status)}")
        os.close(reports.pop(pid))


def _write(report: int, line: str) -> None:
    with suppress(OSError):
        os.write(report, f"{line}\n".encode())
