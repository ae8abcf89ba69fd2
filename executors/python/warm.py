"""The warm process, which has imported what every flow needs and forks a child for each turn.

It never imports a user's code, so each child reads the flow as it is then. Its standard input is a socket. A request
on that is a JSON object that comes with four pipes: the child's three streams, and one on which the
child's id is written, and later its exit status. Once the scheduler has closed its input, it exits with its last child.
"""

import atexit
import ctypes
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
from contextlib import suppress
from typing import NoReturn

PLACEHOLDER = "BIDE_ROOM_FOR_A_MARK"
"""The warm process is started with this variable, so that each child has room to write its own in its place."""
ROOM = 64
LONGEST_REQUEST = 100_000
_BUFFERED_FILES = {io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom}


def fork_on_request() -> None:
    """Return only in a child, which then has its own streams, session, folder, variables and arguments."""
    requests, wakeup, woken = socket.socket(fileno=os.dup(0)), *socket.socketpair()
    wakeup.setblocking(False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    signal.set_wakeup_fd(wakeup.fileno(), warn_on_full_buffer=False)
    getenv = ctypes.CDLL(None).getenv
    getenv.restype = ctypes.c_void_p
    placeholder = getenv(PLACEHOLDER.encode()) - len(PLACEHOLDER) - 1
    # A collection in a child would otherwise touch, and so copy, all of this process's memory.
    gc.freeze()
    reports: dict[int, int] = {}
    while True:
        readable, _, _ = select.select([requests, woken], [], [])
        if woken in readable:
            woken.recv(4096)
            _report_exits(reports, waitpid_options=os.WNOHANG)
        if requests in readable:
            request, descriptors, _, _ = socket.recv_fds(requests, LONGEST_REQUEST, 4)
            if not request:
                _report_exits(reports, waitpid_options=0)
                os._exit(0)
            *streams, report = descriptors
            if (pid := os.fork()) == 0:
                break
            reports[pid] = report
            for stream in streams:
                os.close(stream)
    signal.set_wakeup_fd(-1)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
    for descriptor in (*streams, *reports.values(), requests.detach(), wakeup.detach(), woken.detach()):
        os.close(descriptor)
    fields = json.loads(request)
    _leave_the_warm_process(placeholder, fields["variables"], fields["mark"])
    # Until now the reaper could not have told this process from the warm one.
    _write(report, f"id {os.getpid()}")
    os.close(report)
    os.chdir(fields["folder"])
    sys.argv[1:] = fields["arguments"]
    importlib.invalidate_caches()


def exit_quickly() -> NoReturn:
    """Exit as `multiprocessing` does. Taking every module apart would cost more than all the rest of a turn."""
    threading._shutdown()  # type: ignore[attr-defined]
    atexit._run_exitfuncs()
    # These are only the objects that this child has made.
    for file in [sys.stderr, *(it for it in gc.get_objects() if type(it) in _BUFFERED_FILES)]:
        with suppress(OSError, ValueError):
            file.flush()
    os._exit(0)


def _leave_the_warm_process(placeholder: int, variables: dict[str, str], mark: str) -> None:
    os.setsid()
    del os.environ[PLACEHOLDER]
    os.environ.update(variables)
    # Other processes see the variables that a process started with, and the reaper looks there for the turn's mark.
    written = f"{mark}={variables[mark]}\0".encode()
    ctypes.memmove(placeholder, written, len(written))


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
