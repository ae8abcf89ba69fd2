"""The Linux sandbox: new namespaces, with an empty root into which the allowed paths are mounted."""

import os
import shutil
import socket
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import anyio

from executors.interpreter import BARE_PYTHON
from orchestrator.files import replace_text
from orchestrator.git_folders import line_in
from orchestrator.sandbox.confinement import Confinement, Launch, SandboxError, is_within
from orchestrator.sandbox.toolchains import of_program

_PROXY_PORT = 61080
"""It is above the range from which Linux gives out ports, so nothing inside is likely to want it."""
_ENTRY = Path(__file__).with_name("entry.py")
_ISOLATION = ("--unshare-all", "--unshare-user", "--die-with-parent", "--new-session", "--cap-drop", "ALL")
_ONLY_FOR_ROOT = ("/etc/shadow", "/etc/shadow-", "/etc/gshadow", "/etc/gshadow-", "/etc/ssh", "/etc/ssl/private")
_ORDINARY_ID = "1000"
_TMP = Path("/tmp")
_INSTALL = "Install bubblewrap with your package manager, such as: sudo apt-get install bubblewrap"


class Bubblewrap:
    name = "bubblewrap"
    caveat = ""
    folders = tuple(
        Path(name)
        for name in (
            *("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/etc", "/opt", "/sys"),
            *("/nix/store", "/gnu/store", "/var/lib/ca-certificates", "/var/cache/fontconfig"),
        )
    )
    can_mount = True
    holds_the_command = True

    def wrap(self, confinement: Confinement, command: Sequence[str]) -> list[str]:
        program = shutil.which("bwrap")
        if program is None:
            raise SandboxError(f"bwrap is not on the PATH. {_INSTALL}")
        is_root = os.geteuid() == 0
        if is_root:
            confinement = replace(confinement, hidden=[*confinement.hidden, *map(Path, _ONLY_FOR_ROOT)])
        return [
            *confinement.enter,
            os.path.abspath(program),
            *_ISOLATION,
            *_mounts(confinement),
            *(_as_an_ordinary_user(confinement) if is_root else ("--uid", str(os.getuid()), "--gid", str(os.getgid()))),
            *("--remount-ro", "/", "--chdir", str(confinement.folder), "--", *command),
        ]

    def launch(self, confinement: Confinement, command: Sequence[str], local_ports: Sequence[int]) -> Launch:
        ports = list(dict.fromkeys([_PROXY_PORT, *local_ports]))
        confinement = replace(confinement, readable=[*confinement.readable, _ENTRY, *of_program(BARE_PYTHON)])
        wrapped = self.wrap(confinement, [str(BARE_PYTHON), "-I", "-S", str(_ENTRY)])
        ours, theirs = socket.socketpair()
        wrapped += [str(theirs.fileno()), ",".join(map(str, ports)), str(confinement.most_threads or 0), *command]
        return _Launch(wrapped, _PROXY_PORT, (theirs.fileno(),), ports=ports, ours=ours, theirs=theirs)

    def temporary_folder(self, sandbox_folder: Path) -> Path:
        return sandbox_folder / "tmp"

    def variables(self, confinement: Confinement, given: Mapping[str, str]) -> dict[str, str]:
        return {"TMPDIR": str(_TMP)}

    def clear_up(self, sandbox_folder: Path) -> None:
        """It leaves nothing."""

    def remedy(self, output: str) -> str:
        if "Can't mount proc" in output:
            return "This container hides parts of /proc. Start it with `--security-opt systempaths=unconfined`."
        if not any(words in output for words in ("namespace", "uid map", "RTM_NEW", "Operation not permitted")):
            return "Correct that."
        return (
            "This machine does not let bubblewrap make user namespaces. On Ubuntu 24.04 or later, install "
            "apparmor-profiles and enable its bwrap-userns-restrict profile. Elsewhere, check the sysctl settings "
            "kernel.unprivileged_userns_clone and user.max_user_namespaces. A container must be allowed them too."
        )


@dataclass(kw_only=True)
class _Launch(Launch):
    """The listening sockets are made inside the sandbox, by `entry.py`, and arrive over a pair of sockets."""

    ports: list[int]
    ours: socket.socket
    theirs: socket.socket

    async def started(self) -> Mapping[int, socket.socket] | None:
        self.theirs.close()
        with self.ours:
            await anyio.wait_readable(self.ours)
            _, descriptors, _, _ = socket.recv_fds(self.ours, 1, len(self.ports))
            if descriptors:
                with suppress(ConnectionError):
                    self.ours.send(b".")
        listeners = [socket.socket(fileno=descriptor) for descriptor in descriptors]
        return dict(zip(self.ports, listeners, strict=True)) if listeners else None

    def abandon(self) -> None:
        self.ours.close()
        self.theirs.close()


def _mounts(confinement: Confinement) -> Iterator[str]:
    yield from ("--proc", "/proc", "--dev", "/dev", "--bind", str(confinement.temporary), str(_TMP))
    rules = confinement.rules
    links = {link: target for link, target in confinement.links.items() if confinement.access_to(link) == "hidden"}
    links |= {link: str(target) for link, target in confinement.also_linked.items()}
    empty_folders = _scaffolds(confinement, [*(path for path, _ in rules), *links, *confinement.also_mounted])
    for folder in empty_folders:
        yield from ("--tmpfs", str(folder))
    for path, access in rules:
        if access != "hidden":
            yield from ("--bind" if access == "write" else "--ro-bind", str(path), str(path))
        elif path.is_dir():
            empty_folders.append(path)
            yield from ("--tmpfs", str(path))
        else:
            yield from ("--ro-bind", os.devnull, str(path))
    for place, folder in confinement.also_mounted.items():
        yield from ("--bind", str(folder), str(place))
    for link, target in links.items():
        yield from ("--symlink", target, str(link))
    for path in _host_sockets(confinement):
        yield from ("--ro-bind", os.devnull, str(path))
    if confinement.git:
        yield from ("--ro-bind", str(confinement.git.folder.with_name("git-pointer")), str(confinement.git.dot_git))
    # Otherwise a write to a hidden place would seem to succeed, and be lost.
    for folder in empty_folders:
        yield from ("--remount-ro", str(folder))


def _scaffolds(confinement: Confinement, paths: Sequence[Path]) -> list[Path]:
    """The folders in /tmp that only lead to other mounts.

    Each is an empty file system of its own. Without that, the way to a mount would be made in the private
    temporary folder, where an earlier process could have left a link to lead it elsewhere.
    """
    inside = [path for path in paths if is_within(path, [_TMP]) and path != _TMP]
    for name in {path.parts[2] for path in inside}:
        if (confinement.temporary / name).is_symlink():
            (confinement.temporary / name).unlink()
    tops = {_TMP / path.parts[2] for path in inside if len(path.parts) > 3}
    return sorted(top for top in tops if confinement.access_to(top) == "hidden")


def _host_sockets(confinement: Confinement) -> Iterator[Path]:
    """Other programs' sockets in the visible folders. A read-only mount does not stop a connection."""
    rows = Path("/proc/net/unix").read_text(errors="surrogateescape").splitlines()
    names = {columns[7] for row in rows[1:] if len(columns := row.split(None, 7)) == 8 and columns[7].startswith("/")}
    for path in {Path(os.path.realpath(name)) for name in names} - {path.resolve() for path in confinement.sockets}:
        # One that is listed by its own name was asked for.
        is_listed = any(path == listed for listed, _ in confinement.rules)
        if not is_listed and confinement.access_to(path) != "hidden" and path.is_socket():
            yield path


def _as_an_ordinary_user(confinement: Confinement) -> Iterator[str]:
    """Root without its powers breaks tar, and cannot start a sandbox of its own as Codex does."""
    yield from ("--uid", _ORDINARY_ID, "--gid", _ORDINARY_ID)
    own = confinement.temporary.parent
    entries = {"passwd": f"{_ORDINARY_ID}:{_ORDINARY_ID}::{own / 'home'}:/bin/sh", "group": f"{_ORDINARY_ID}:"}
    for name, entry in entries.items():
        if line_in(own / name) != f"sandbox:x:{entry}":
            replace_text(own / name, f"sandbox:x:{entry}\n{Path('/etc', name).read_text()}")
        yield from ("--ro-bind", str(own / name), os.path.realpath(f"/etc/{name}"))
