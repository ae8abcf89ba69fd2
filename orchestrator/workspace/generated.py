"""Tells a workspace's own work from the files that `copy`, `prepare` and the checks made, or that can be made again."""

import json
import os
import re
from collections.abc import AsyncIterator, Container, Iterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import asdict, dataclass
from fnmatch import translate
from itertools import islice
from pathlib import Path

import anyio

from orchestrator.files import replace_text
from orchestrator.folders import DATA
from orchestrator.workspace.git.commands import Git
from orchestrator.workspace.location import Location

_CACHE_NAMES = (
    *("__pycache__", "*.pyc", ".*_cache", "*.egg-info", ".hypothesis", ".coverage", ".tox", ".nox", ".venv"),
    *("node_modules", ".next", ".turbo", ".parcel-cache", ".eslintcache", "*.tsbuildinfo"),
    *(".gradle", "*.class", "*.o", ".DS_Store"),
)
_IS_A_CACHE = re.compile("|".join(map(translate, _CACHE_NAMES)))
_IS_BUILT = re.compile(
    r"(^|/)(dist|_?build|out|target|obj|coverage|htmlcov|test-results|playwright-report|\.(nuxt|output|svelte-kit|vite|cache))"
    r"(/|$)|\.(so|a|dylib|map|whl)$"
)
_SIGNS_OF_A_CACHE = ("CACHEDIR.TAG", "pyvenv.cfg")
_MOST_FILES_OF_WORK = 1000
"""How many names `_Mark.work` may hold. A file beyond those counts as generated once a check has touched it."""
Period = tuple[int, int]
"""A start and an end, in nanoseconds by the file system's clock."""


@dataclass(frozen=True)
class _Mark:
    done_in: str | None = None
    """The folder that was prepared to the end, if one was."""
    periods: Sequence[Period] = ()
    work: Sequence[str] = ()
    """Files that were work when a period began. They still are, even if a formatter or a `chmod` has touched them."""


class Preparation:
    """Remembers when a workspace was prepared or checked. A file that changed at another time is somebody's work."""

    def __init__(self, location: Location) -> None:
        self._location, self._file = location, location.beside("prepared")

    def mark_as_not_done(self) -> None:
        """Have `copy` and `prepare` run again. No file is removed, and those that they made still count as theirs."""
        if self._file.exists():
            self._update(done_in=None)

    def read(self) -> _Mark:
        if not self._file.exists():
            return _Mark()
        stored = json.loads(self._file.read_text())
        if isinstance(stored, list):
            # Format 0001 has only names, and the time of the file itself. Its workspaces were all in the checkout.
            done_in = self._location.project / DATA / "workspaces" / self._location.name
            return _Mark(done_in=str(done_in), periods=((0, self._file.stat().st_mtime_ns + 1),))
        return _Mark(**stored)

    def _update(self, **changes: object) -> None:
        replace_text(self._file, json.dumps(asdict(self.read()) | changes))

    @property
    def is_done(self) -> bool:
        """A workspace that has been moved is prepared again, since what `prepare` installs often names its path."""
        return self.read().done_in == str(self._location.root)

    @property
    def was_done_elsewhere(self) -> bool:
        return self.read().done_in not in (None, str(self._location.root))

    @asynccontextmanager
    async def attempt(self, git: Git | None) -> AsyncIterator[None]:
        """Wrap `copy` and `prepare`. `git` is that of the worktree, if the workspace is one."""
        self.mark_as_not_done()
        async with self.building(git):
            yield
        self._update(done_in=str(self._location.root))

    @asynccontextmanager
    async def building(self, git: Git | None) -> AsyncIterator[None]:
        """Wrap a command whose new files could be made again, such as a check."""
        work = await _unsaved_files(self._location, git, _MOST_FILES_OF_WORK)
        start = await self._next_tick()
        try:
            yield
        finally:
            with anyio.CancelScope(shield=True):
                periods = [*self.read().periods, (start, await self._next_tick())]
            self._update(periods=periods, work=work)

    async def _next_tick(self) -> int:
        """Return a time that is later than that of every file so far. A file system's clock moves in steps."""
        probe = self._location.beside("clock")
        probe.touch()
        first = probe.stat().st_ctime_ns
        while (now := probe.stat().st_ctime_ns) == first:
            await anyio.sleep(0.002)
            probe.touch()
        probe.unlink()
        return now

    def forget(self) -> None:
        self._file.unlink(missing_ok=True)


async def unsaved_work(location: Location, git: Git | None, most: int, with_builds: bool = True) -> list[str]:
    """Return the first so many files that no snapshot has, and that nothing would make again.

    `git` is that of the worktree, or of a submodule in it. A plain directory has none, and no snapshots. Without
    `with_builds`, what is named like the output of a build is left out, though that is no proof that it is not work.
    """
    return [name.encode(errors="replace").decode() for name in await _unsaved_files(location, git, most, with_builds)]


async def _unsaved_files(location: Location, git: Git | None, most: int, with_builds: bool = True) -> list[str]:
    top = git.folder if git else location.root
    if git is None:
        names = sorted(os.listdir(top))
    else:
        listed = await git.names("ls-files", "--others", "--ignored", "--exclude-standard", "--directory")
        names = [name.rstrip("/") for name in listed]
    names = [name for name in names if with_builds or not _IS_BUILT.search(name)]
    mark = Preparation(location).read()
    known = {os.path.normpath(location.folder / name) for name in mark.work}

    def find() -> list[str]:
        found: dict[str, None] = {}
        for name in names:
            if not any(_is_a_cache(top / above) for above in Path(name).parents[:-1]):
                files = islice(_written(top / name, mark.periods, known), most - len(found))
                found |= {os.path.relpath(path, location.folder): None for path in files}
        return list(found)

    return await anyio.to_thread.run_sync(find)


def _is_a_cache(path: Path) -> bool:
    return bool(_IS_A_CACHE.match(path.name)) or any(os.path.exists(path / sign) for sign in _SIGNS_OF_A_CACHE)


def _written(path: Path, periods: Sequence[Period], known: Container[str]) -> Iterator[Path]:
    if not os.path.lexists(path) or _is_a_cache(path):
        return
    if path.is_dir() and not path.is_symlink():
        if not os.access(path, os.R_OK | os.X_OK):
            yield path
            return
        for name in sorted(os.listdir(path)):
            yield from _written(path / name, periods, known)
    # A program can set a file's time of modification, as `cp -p` and `tar` do, but not its time of change.
    elif str(path) in known or not any(start <= path.lstat().st_ctime_ns < end for start, end in periods):
        yield path
