"""Says what the sandbox stopped, and which key would allow it.

The proxy knows what it refuses. The kernel tells bide nothing, so a stopped file is found in the error that the
program printed.
"""

import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from orchestrator.folders import DATA
from orchestrator.sandbox.confinement import Confinement
from orchestrator.workspace.location import Location

_MOST_NOTES = 20
_COULD_NOT_WRITE = re.compile(r"(?i)read-only file system|EROFS|cannot (create|touch|make)|directory nonexistent")
_COULD_NOT_REACH = re.compile(
    r"(?i)no such file|ENOENT|does not exist|not found|permission denied|operation not permitted|can(no|')t (open|cd)"
)
_PATH = re.compile(r"(?<![\w:/.~-])(?:/|\.\./)[^\s'\"`‘’:,;)]+")
_NO_ROUTE = re.compile(r"(?i)could not resolve host|failure in name resolution|network is unreachable|EAI_AGAIN")
_IS_A_MOUNT = re.compile(r"(?i)(node_modules|venv)\W.*resource busy|EBUSY.*node_modules")
_NO_SERVER = re.compile(r"(?i)refused|failed to connect|couldn't connect")
_LOCAL_PORT = re.compile(r"(?:localhost|127\.0\.0\.1)\W{1,4}(?:port\W)?(\d{2,5})\b")


class Notes:
    """Each note goes to the log at once, and is kept until the executor asks for it. None is repeated in a turn."""

    def __init__(self, executor: str, log: Callable[[str], None], location: Location, users_home: Path) -> None:
        self._executor, self._log = executor, log
        self._location, self._users_home = location, users_home
        self._made: set[str] = set()
        self._untold: list[str] = []

    def key(self, name: str, value: str) -> str:
        return (
            f'A person can allow it with sandbox.{name} = ["{value}"] under [executors.{self._executor}] in bide.toml.'
        )

    def add(self, note: str) -> None:
        if note not in self._made and len(self._made) < _MOST_NOTES:
            self._made.add(note)
            self._untold.append(note)
            self._log(note)

    def take(self) -> str:
        untold, self._untold = self._untold, []
        return "\n".join(untold)

    def read_errors(self, output: str, confinement: Confinement) -> None:
        for line in output[-20_000:].splitlines():
            for note in self._about(line[:1000], confinement):
                self.add(note)

    def _about(self, line: str, confinement: Confinement) -> Iterator[str]:
        is_a_write = _COULD_NOT_WRITE.search(line) is not None
        if is_a_write or _COULD_NOT_REACH.search(line):
            for named in _PATH.findall(line)[-1:]:
                yield from self._about_file(Path(os.path.normpath(confinement.folder / named)), is_a_write, confinement)
        if confinement.enter and _IS_A_MOUNT.search(line):
            yield "A folder of dependencies can be emptied, but not removed or renamed. Install into it as it is."
        if _NO_ROUTE.search(line):
            yield (
                "The sandbox has no network but bide's proxy. Only programs that obey HTTPS_PROXY get out, so ssh and "
                "ping do not, and no key changes that."
            )
        if _NO_SERVER.search(line) and (port := _LOCAL_PORT.search(line)):
            server = f"localhost:{port[1]}"
            yield f"If the server at {server} runs outside, the sandbox hides it. {self.key('network', server)}"

    def _about_file(self, path: Path, is_a_write: bool, confinement: Confinement) -> Iterator[str]:
        for private_home in (self._location.home_folder, *confinement.also_mounted):
            if path.is_relative_to(private_home):
                path = self._users_home / path.relative_to(private_home)
        if not (os.path.exists(path) or (is_a_write and os.path.exists(path.parent))) or "\0" in str(path):
            return
        access = confinement.access_to(Path(os.path.realpath(path)))
        if access == "write" or (access == "read" and not is_a_write) or path.parts[1:2] in (("dev",), ("proc",)):
            return
        stopped = f"The sandbox stopped a write to {path}." if is_a_write else f"The sandbox hides {path}."
        if {DATA, ".git"}.intersection(path.parts) or path.is_relative_to(self._location.folders.work):
            yield f"{stopped} It belongs to bide or to git, and stays out of reach."
        else:
            place = path if os.path.exists(path) else path.parent
            yield f"{stopped} {self.key('write' if is_a_write else 'read', str(place))}"
