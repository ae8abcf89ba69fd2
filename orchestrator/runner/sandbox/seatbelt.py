"""The macOS sandbox: a Seatbelt profile that denies everything but what is listed."""

import json
import os
import socket
from collections.abc import Iterator, Sequence
from pathlib import Path

from orchestrator.runner.sandbox.confinement import Confinement, Launch, SandboxError

_PROGRAM = "/usr/bin/sandbox-exec"
_BASICS = """\
(version 1)
(deny default)
(allow process-exec process-fork)
(allow signal process-info* (target same-sandbox))
(allow sysctl-read)
(deny sysctl-read (sysctl-name-prefix "kern.procargs"))
(allow ipc-posix-sem ipc-posix-shm pseudo-tty)
(allow mach-lookup
  (global-name "com.apple.system.opendirectoryd.libinfo")
  (global-name "com.apple.system.opendirectoryd.membership")
  (global-name "com.apple.system.notification_center")
  (global-name "com.apple.bsd.dirhelper")
  (global-name "com.apple.trustd.agent"))
(allow file-read-metadata)
(allow file-read* (literal "/") (literal "/dev/random") (literal "/dev/urandom"))
(allow file-read* file-write* file-ioctl
  (literal "/dev/null") (literal "/dev/zero") (literal "/dev/ptmx") (literal "/dev/dtracehelper") (subpath "/dev/fd"))
(allow system-socket (socket-domain AF_UNIX))"""
_RUN_BY_GIT = ("config", "config.worktree", "commondir", "hooks")


class Seatbelt:
    name = "Seatbelt"
    caveat = (
        "bide's tests have never run its macOS sandbox, only read its profile. "
        "If it gets in an agent's way, set sandbox = false in bide.toml."
    )
    folders = tuple(
        Path(name)
        for name in (
            *(
                "/usr",
                "/bin",
                "/sbin",
                "/opt",
                "/etc",
                "/Applications",
                "/nix/store",
                "/var/select",
                "/var/db/timezone",
            ),
            # Not all of /System, which has the user's own files again under /System/Volumes/Data.
            *("/System/Library", "/System/Cryptexes", "/System/Volumes/Preboot/Cryptexes", "/var/db/dyld"),
            *("/Library/Apple", "/Library/Developer", "/Library/Frameworks", "/Library/Java"),
        )
    )
    can_mount = False
    holds_the_command = False

    def wrap(self, confinement: Confinement, command: Sequence[str], ports: Sequence[int] = ()) -> list[str]:
        if not os.path.exists(_PROGRAM):
            raise SandboxError(f"{_PROGRAM} is missing, though it comes with macOS. Repair the system.")
        return [_PROGRAM, "-p", profile(confinement, ports), *command]

    def launch(self, confinement: Confinement, command: Sequence[str], local_ports: Sequence[int]) -> Launch:
        listener = socket.create_server(("127.0.0.1", 0))
        port = listener.getsockname()[1]
        return Launch(self.wrap(confinement, command, [port, *local_ports]), port, listeners={port: listener})

    def remedy(self, output: str) -> str:
        return "Seatbelt cannot start inside another sandbox. Run the scheduler from an ordinary terminal."


def profile(confinement: Confinement, ports: Sequence[int]) -> str:
    """The text of the profile. Of the rules that match, Seatbelt obeys the last."""
    return "\n".join([_BASICS, *_files(confinement), *_network(confinement, ports), ""])


def _files(confinement: Confinement) -> Iterator[str]:
    for path, access in confinement.rules:
        place = f"(subpath {_quoted(path)})"
        if access == "write":
            yield f"(allow file-read* file-write* {place})"
            # Or it could be replaced with a link, which bide would follow from outside.
            yield f"(deny file-write-unlink (literal {_quoted(path)}))"
        elif access == "read":
            yield f"(allow file-read* {place})"
            yield f"(deny file-write* {place})"
        else:
            yield f"(deny file-read-data file-write* {place})"
    if confinement.git:
        # The workspace's real `.git` file names this folder for now, so the user's own git may come here too.
        git_folder = confinement.git.folder.resolve()
        for path in (confinement.git.dot_git.parent.resolve() / ".git", *(git_folder / name for name in _RUN_BY_GIT)):
            yield f"(deny file-write* (subpath {_quoted(path)}))"


def _network(confinement: Confinement, ports: Sequence[int]) -> Iterator[str]:
    for port in ports:
        yield f'(allow network-outbound (remote ip "localhost:{port}"))'
    for folder in (confinement.folder.resolve(), confinement.temporary.resolve()):
        yield f"(allow network-bind (local unix-socket (subpath {_quoted(folder)})))"
        yield f"(allow network-outbound (remote unix-socket (subpath {_quoted(folder)})))"
    for path in confinement.sockets:
        yield f"(allow network-outbound (remote unix-socket (literal {_quoted(path.resolve())})))"


def _quoted(path: Path) -> str:
    return json.dumps(str(path), ensure_ascii=False)
