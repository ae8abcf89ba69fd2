"""The macOS sandbox: a Seatbelt profile that denies everything but what is listed."""

import hashlib
import json
import os
import socket
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path

from orchestrator.files import remove_folder
from orchestrator.machine import listening_ports
from orchestrator.sandbox.confinement import Confinement, Launch, SandboxError
from orchestrator.sandbox.untrusted import UntrustedFolder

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
  (global-name "com.apple.cfprefsd.daemon")
  (global-name "com.apple.cfprefsd.agent")
  (local-name "com.apple.cfprefsd.agent")
  (global-name "com.apple.SecurityServer")
  (global-name "com.apple.trustd.agent"))
(allow user-preference-read)
(allow file-read-metadata (vnode-type DIRECTORY) (vnode-type SYMLINK))
(allow file-read* (literal "/") (literal "/dev/random") (literal "/dev/urandom"))
(allow file-read* file-write* (require-all (regex #"^/dev/ttys[0-9]+") (extension "com.apple.sandbox.pty")))
(allow file-read* file-write* (literal "/dev/tty"))
(allow file-ioctl (literal "/dev/tty") (regex #"^/dev/ttys[0-9]+"))
(allow network-bind network-inbound (local ip "localhost:*"))
(allow network-outbound (remote ip "localhost:*"))
(allow file-read* file-write* file-ioctl
  (literal "/dev/null") (literal "/dev/zero") (literal "/dev/ptmx") (literal "/dev/dtracehelper") (subpath "/dev/fd"))
(allow system-socket (socket-domain AF_UNIX))"""
_READ, _WRITE = "file-read-data file-read-metadata file-read-xattr", "file-write*"
"""A rule that names an operation beats one with a wildcard, even a later one. So all rules name the same ones."""
_MKTEMP = """\
#!/bin/sh
# Apple's mktemp would use /var/folders, whatever TMPDIR says.
options= name=tmp
while [ $# != 0 ]; do
    case $1 in
        -t) name=$2; shift ;;
        -dt) options="$options -d" name=$2; shift ;;
        -[dqu] | -[dqu][dqu]) options="$options $1" ;;
        *) exec /usr/bin/mktemp $options "$@" ;;
    esac
    shift
done
exec /usr/bin/mktemp $options "$TMPDIR/$name.XXXXXXXX"
"""
_NO_NETWORK = '(deny network-outbound (remote ip "localhost:*"))\n'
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
        rules = profile(confinement, ports, listening_ports()) + ("" if ports else _NO_NETWORK)
        return [_PROGRAM, "-p", rules, *command]

    def launch(self, confinement: Confinement, command: Sequence[str], local_ports: Sequence[int]) -> Launch:
        listener = socket.create_server(("127.0.0.1", 0))
        port = listener.getsockname()[1]
        return Launch(self.wrap(confinement, command, [port, *local_ports]), port, listeners={port: listener})

    def temporary_folder(self, sandbox_folder: Path) -> Path:
        """Its path is short, because that of a socket in it can have only 104 bytes."""
        folder = Path(os.path.realpath("/tmp"), f"bide-{hashlib.sha256(os.fsencode(sandbox_folder)).hexdigest()[:12]}")
        folder.mkdir(mode=0o700, exist_ok=True)
        if folder.is_symlink() or folder.stat().st_uid != os.getuid():
            raise SandboxError(f"{folder} belongs to another user. Have it removed.")
        return folder

    def variables(self, confinement: Confinement, given: Mapping[str, str]) -> dict[str, str]:
        folder = confinement.temporary
        UntrustedFolder(folder).write("bin/mktemp", _MKTEMP.encode(), mode=0o700)
        return {
            **dict.fromkeys(("TMPDIR", "CLAUDE_CODE_TMPDIR"), str(folder)),
            "TMPPREFIX": f"{folder}/zsh",
            "xcrun_db": f"{folder}/xcrun_db",
            "SSL_CERT_FILE": given.get("SSL_CERT_FILE", "/etc/ssl/cert.pem"),
            "PATH": f"{folder}/bin:{given.get('PATH', os.defpath)}",
        }

    def clear_up(self, sandbox_folder: Path) -> None:
        remove_folder(self.temporary_folder(sandbox_folder))

    def remedy(self, output: str) -> str:
        return "Seatbelt cannot start inside another sandbox. Run the scheduler from an ordinary terminal."


def profile(confinement: Confinement, ports: Sequence[int], servers: Collection[int]) -> str:
    """Return the text of the profile. Of the rules for one operation that match, Seatbelt obeys the last.

    The sandbox shares this machine's loopback. Of the `servers` that listen there now, only `ports` can be reached.
    """
    closed = [f'(deny network-outbound (remote ip "localhost:{port}"))' for port in sorted({*servers} - {*ports})]
    return "\n".join([_BASICS, *_files(confinement), *closed, *_network(confinement), ""])


def _files(confinement: Confinement) -> Iterator[str]:
    for path, access in confinement.rules:
        place = f"(subpath {_quoted(path)})"
        if access == "write":
            yield f"(allow {_READ} file-map-executable {_WRITE} file-write-unlink {place})"
            # Or it could be replaced with a link, which bide would follow from outside.
            yield f"(deny file-write-unlink (literal {_quoted(path)}))"
        elif access == "read":
            yield f"(allow {_READ} file-map-executable {place})"
            yield f"(deny {_WRITE} file-write-unlink {place})"
        else:
            yield f"(deny {_READ} {_WRITE} file-write-unlink {place})"
            yield f"(allow file-read-metadata (require-all {place} (vnode-type DIRECTORY)))"
    if confinement.git:
        # The workspace's real `.git` file names this folder for now, so the user's own git may come here too.
        git_folder = confinement.git.folder.resolve()
        for path in (confinement.git.dot_git.parent.resolve() / ".git", *(git_folder / name for name in _RUN_BY_GIT)):
            yield f"(deny {_WRITE} file-write-unlink (subpath {_quoted(path)}))"


def _network(confinement: Confinement) -> Iterator[str]:
    for folder in (confinement.folder.resolve(), confinement.temporary.resolve()):
        yield f"(allow network-bind (local unix-socket (subpath {_quoted(folder)})))"
        yield f"(allow network-outbound (remote unix-socket (subpath {_quoted(folder)})))"
    for path in confinement.sockets:
        yield f"(allow network-outbound (remote unix-socket (literal {_quoted(path.resolve())})))"


def _quoted(path: Path) -> str:
    return json.dumps(str(path), ensure_ascii=False)
