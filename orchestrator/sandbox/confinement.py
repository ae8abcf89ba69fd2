"""What one process may touch, and the interface to the operating system that enforces it."""

import os
import socket
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Literal, Protocol

from orchestrator.folders import DATA
from orchestrator.workspace.git.commands import Git

Access = Literal["hidden", "read", "write"]
Steps = tuple[str, ...]
"""A path as its parts, which are much quicker to compare."""
_MOST_LINKS = 40


class SandboxError(Exception):
    """The sandbox cannot start. The message has the remedy."""


@dataclass(frozen=True)
class LentGit:
    dot_git: Path
    """The `.git` file of the worktree."""
    folder: Path
    """The git folder that it names while the process runs."""


@dataclass(frozen=True)
class Confinement:
    """Whatever is not listed is hidden. Where listed paths lie inside each other, the innermost decides."""

    folder: Path
    """Where the process starts."""
    temporary: Path
    writable: Sequence[Path]
    readable: Sequence[Path]
    hidden: Sequence[Path] = ()
    sockets: Sequence[Path] = ()
    """Sockets of bide's that it may connect to."""
    git: LentGit | None = None
    enter: Sequence[str] = ()
    """The command that enters the namespaces in which its overlays are mounted, if it has any."""
    also_linked: Mapping[Path, Path] = field(default_factory=dict)
    also_mounted: Mapping[Path, Path] = field(default_factory=dict)
    """These two are further paths, in hidden folders, and the writable folder that each is to lead to."""
    most_threads: int | None = None

    @cached_property
    def _resolved(self) -> tuple[dict[Steps, Access], dict[Path, str]]:
        access: dict[Steps, Access] = {follow(path)[0].parts: "hidden" for path in self.hidden if os.path.exists(path)}
        links: dict[Path, str] = {}
        writable = {path: follow(path) for path in (*self.writable, self.temporary)}
        readable = {
            path: follow(path) for path in dict.fromkeys([*self.readable, *self.sockets]) if os.path.exists(path)
        }
        changeable = [real for real, _ in writable.values()]
        for path, (real, passed) in (readable | writable).items():
            # A link that a confined process could have made must not bring its target into the sandbox.
            if not any(is_within(link, changeable) for link in passed):
                access[real.parts] = "write" if path in writable else "read"
                links |= passed
        return access, links

    @cached_property
    def rules(self) -> list[tuple[Path, Access]]:
        """The real paths at which the access changes, outermost first."""
        access = self._resolved[0]
        return [(Path(*steps), access[steps]) for steps in sorted(access) if access[steps] != _at(steps[:-1], access)]

    @property
    def links(self) -> Mapping[Path, str]:
        """The links on the way to the listed paths, each with what it points to."""
        return self._resolved[1]

    def access_to(self, path: Path) -> Access:
        return _at(path.parts, self._resolved[0])


def _at(steps: Steps, access: Mapping[Steps, Access]) -> Access:
    while steps and steps not in access:
        steps = steps[:-1]
    return access.get(steps, "hidden")


def is_within(path: Path, folders: Iterable[Path]) -> bool:
    return any(path.parts[: len(folder.parts)] == folder.parts for folder in folders)


def follow(path: Path) -> tuple[Path, dict[Path, str]]:
    """Where an absolute path leads, and the links that it passes through."""
    real, remaining, passed = "/", list(reversed(path.parts[1:])), dict[Path, str]()
    followed = 0
    while remaining:
        name = remaining.pop()
        step = os.path.dirname(real) if name == ".." else real if name in ("", ".") else f"{real.rstrip('/')}/{name}"
        if os.path.islink(step) and followed < _MOST_LINKS:
            followed += 1
            target = passed[Path(step)] = os.readlink(step)
            remaining += reversed(target.split("/"))
            real = "/" if target.startswith("/") else real
        else:
            real = step
    return Path(real), passed


@dataclass
class Launch:
    """A command that is ready to be started in a sandbox, with a way out through the proxy."""

    command: list[str]
    proxy_port: int
    descriptors: tuple[int, ...] = ()
    """Open files that the command must inherit."""
    listeners: dict[int, socket.socket] = field(default_factory=dict)

    async def started(self) -> Mapping[int, socket.socket] | None:
        """Call this once the command runs. Returns the sockets on which its connections arrive, by their ports.

        Returns None if the sandbox did not come up.
        """
        return self.listeners

    def abandon(self) -> None:
        """Call this instead if the command could not be run."""
        for listener in self.listeners.values():
            listener.close()


class System(Protocol):
    """An operating system's way to confine a process."""

    name: str
    caveat: str
    """What `init` and `doctor` should warn of, if anything."""
    folders: tuple[Path, ...]
    """The system's own files, which every sandbox can read."""
    can_mount: bool
    """Whether it can show one file in the place of another. If so, the private temporary folder is `/tmp`."""
    holds_the_command: bool
    """Whether a launched command waits in its sandbox until `Launch.started` is called."""

    def wrap(self, confinement: Confinement, command: Sequence[str]) -> list[str]:
        """The command, confined and with no network at all. Raises SandboxError if that cannot be done here."""

    def launch(self, confinement: Confinement, command: Sequence[str], local_ports: Sequence[int]) -> Launch:
        """The same, but able to reach the proxy, and those ports of this machine."""

    def temporary_folder(self, sandbox_folder: Path) -> Path:
        """Return the folder that a sandbox has for its temporary files."""

    def variables(self, confinement: Confinement, given: Mapping[str, str]) -> dict[str, str]:
        """Return the variables that make this system's programs use that folder, and find their certificates."""

    def clear_up(self, sandbox_folder: Path) -> None:
        """Remove what a sandbox has left outside its own folder, once its processes are gone."""

    def remedy(self, output: str) -> str:
        """What a person can do about a sandbox that printed this and did not start."""


async def visible_files(project: Path, home: Path) -> tuple[list[Path], list[Path]]:
    """Returns the paths that are readable, and those inside them that are hidden because git ignores them.

    The top level is listed name by name, so that a `.env` which is saved there later does not appear.
    """
    if is_within(home, [project]):
        return [], []
    # With no ceiling, since the project may be a folder inside a repository.
    git = Git(project, {"GIT_CEILING_DIRECTORIES": ""})
    ignored = set[str]()
    if any(os.path.lexists(folder / ".git") for folder in (project, *project.parents)):
        listed = await git.names("ls-files", "--others", "--ignored", "--exclude-standard", "--directory")
        ignored = {name.rstrip("/") for name in listed}
    if "." in ignored:
        return [], []
    # A link is left out, since it would bring its target in with it.
    top = [path for path in project.iterdir() if path.name not in (DATA, ".git", *ignored) and not path.is_symlink()]
    return top, [project / name for name in ignored if "/" in name and not (project / name).is_symlink()]
