"""The `bide` program. It hands the command to a warm process if one is there (`warm.py`), and otherwise runs it.

Every command pays for what this file imports, so that is as little as possible.
"""

import json
import os
import resource
import signal
import socket
import struct
import sys
import zlib
from contextlib import suppress

RUN_IT_COLD = 99
"""The status with which a fork says that it has done nothing, because the command needs its terminal."""
_READ_AS_PYTHON_STARTS = ("PYTHON", "PYDANTIC", "LANG", "LC_", "LD_", "TZ")
_PASSED_ON = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGCONT, signal.SIGTSTP)


def starting_variables() -> dict[str, str]:
    """Return the environment variables that are read only as Python starts, so that a fork cannot change them.

    The warm process is started with these and no others, which keeps the scheduler's secrets out of it.
    """
    return {name: value for name, value in sorted(os.environ.items()) if name.startswith(_READ_AS_PYTHON_STARTS)}


def address() -> str:
    """Return the name of the socket. It is not a file, and a sandbox's own network cannot reach it."""
    alike = ascii([sys.prefix, __file__, starting_variables(), os.getgid(), os.getgroups()])
    return f"\0bide-commands-{os.getuid()}-{zlib.crc32(alike.encode()):08x}"


def is_one_of_ours(connection: socket.socket) -> bool:
    """Say whether the other end is this user's, and sees the same files and processes."""
    pid, user, _ = struct.unpack("3i", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    views = ("ns/mnt", "ns/user", "ns/pid", "root")
    return user == os.getuid() and all(os.path.samefile(f"/proc/{pid}/{it}", f"/proc/self/{it}") for it in views)


def _send(connection: socket.socket, inherited: list[int], report: int) -> None:
    os.umask(umask := os.umask(0))
    limits = [getattr(resource, name) for name in dir(resource) if name.startswith("RLIMIT_")]
    request = {
        "arguments": sys.argv[1:],
        "variables": dict(os.environ),
        "folder": os.getcwd(),
        "descriptors": inherited,
        "umask": umask,
        "limits": [(limit, resource.getrlimit(limit)) for limit in limits],
        "ignored": [number for number in _PASSED_ON if signal.getsignal(number) == signal.SIG_IGN],
    }
    socket.send_fds(connection, [json.dumps(request).encode()], [*inherited, report])


def _run_in_a_fork() -> int | None:
    """Have the warm process run the command. Return its exit status, or None if nothing has been done.

    Two lines come back on the `report` pipe: `id PID` before the fork begins the command, and `status NUMBER` once it
    has exited. A negative number is the signal that killed it.
    """
    names = os.listdir("/proc/self/fd")
    inherited = [int(name) for name in names if os.path.lexists(f"/proc/self/fd/{name}")]
    reading, writing = os.pipe()
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as connection, open(reading) as report:
        try:
            connection.settimeout(1)
            connection.connect(address())
            # The warm process greets only a client that it will serve, and at once.
            if inherited[:3] != [0, 1, 2] or not is_one_of_ours(connection) or not connection.recv(1):
                return None
            _send(connection, inherited, writing)
        except OSError:
            return None
        finally:
            os.close(writing)
        if not (started := report.readline()).startswith("id"):
            return None

        def pass_on(number: int, _: object) -> None:
            # The fork has no terminal, so only SIGSTOP would stop it.
            with suppress(ProcessLookupError):
                os.killpg(int(started.split()[1]), signal.SIGSTOP if number == signal.SIGTSTP else number)
            if number == signal.SIGTSTP:
                os.kill(os.getpid(), signal.SIGSTOP)

        handlers = {number: signal.signal(number, pass_on) for number in _PASSED_ON}
        ended = report.readline()
        for number, handler in handlers.items():
            signal.signal(number, handler)
    if not ended:
        sys.exit("The process that ran this command was killed. See whether it took effect, before you repeat it.")
    status = int(ended.split()[1])
    return None if status == RUN_IT_COLD else status


def main() -> None:
    # On macOS, the system's libraries can crash a process that was forked and has not called exec.
    status = _run_in_a_fork() if sys.platform == "linux" and os.path.isdir("/proc/self/fd") else None
    if status is None:
        from orchestrator.ui.cli.main import main

        return main()
    if status < 0:
        if -status != signal.SIGKILL:
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    sys.exit(status)
