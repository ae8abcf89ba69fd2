"""Tells a workspace's own work from the files that `copy`, `prepare` and the checks made, or that can be made again."""

import json
import os
import re
from collections.abc import AsyncIterator, Iterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from fnmatch import translate
from itertools import islice
from pathlib import Path

import anyio

from orchestrator.files import replace_text
from orchestrator.workspace.git import Git
from orchestrator.workspace.location import Location

_CACHE_NAMES = (
    *("__pycache__", "*.pyc", ".*_cache", "*.egg-info", ".hypothesis", ".coverage", ".tox", ".nox", ".venv"),
    *("node_modules", ".next", ".turbo", ".parcel-cache", ".eslintcache", "*.tsbuildinfo"),
    *(".gradle", "*.class", "*.o", ".DS_Store"),
)
_IS_A_CACHE = re.compile("|".join(map(translate, _CACHE_NAMES)))
_SIGNS_OF_A_CACHE = ("CACHEDIR.TAG", "pyvenv.cfg")
Period = tuple[int, int]
"""A start and an end, in nanoseconds by the file system's clock."""


class Preparation:
    """Remembers when a workspace was prepared or checked. A file that changed at another time is somebody's work."""

    def __init__(self, location: Location) -> None:
        self._location, self._mark = location, location.beside("prepared")

    def undo(self) -> None:
        """Have it prepared again, as for another executor. What has been made so far still counts as prepared."""
        if self._mark.exists():
            replace_text(self._mark, json.dumps({"done_in": None, "periods": self.periods()}))

    def _read(self) -> tuple[str | None, list[Period]]:
        """Return the folder that was prepared to the end, if one was, and the periods of every attempt."""
        if not self._mark.exists():
            return None, []
        stored = json.loads(self._mark.read_text())
        if isinstance(stored, list):  # Format 0001 has only names, and the time of the file itself.
            return str(self._location.root), [(0, self._mark.stat().st_mtime_ns + 1)]
        return stored["done_in"], [(start, end) for start, end in stored["periods"]]

    @property
    def is_done(self) -> bool:
        """A workspace that has been moved is prepared again, since what `prepare` installs often names its path."""
        return self._read()[0] == str(self._location.root)

    @property
    def was_done_elsewhere(self) -> bool:
        return self._read()[0] not in (None, str(self._location.root))

    def periods(self) -> list[Period]:
        return self._read()[1]

    @asynccontextmanager
    async def attempt(self) -> AsyncIterator[None]:
        async with self._period(None, str(self._location.root)):
            yield

    def checking(self) -> AbstractAsyncContextManager[None]:
        """Around the checks. What they build can be built again too."""
        return self._period(self._read()[0], self._read()[0])

    @asynccontextmanager
    async def _period(self, done_in: str | None, done_in_at_the_end: str | None) -> AsyncIterator[None]:
        start = await self._next_tick()
        try:
            yield
            done_in = done_in_at_the_end
        finally:
            with anyio.CancelScope(shield=True):
                periods = [*self.periods(), (start, await self._next_tick())]
            replace_text(self._mark, json.dumps({"done_in": done_in, "periods": periods}))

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
        self._mark.unlink(missing_ok=True)


async def unsaved_work(location: Location, git: Git | None, most: int) -> list[str]:
    """Return the first so many files that no snapshot has, and that nothing would make again.

    `git` is that of the worktree, or of a submodule in it. A plain directory has none, and no snapshots.
    """
    top = git.folder if git else location.root
    if git is None:
        names = sorted(os.listdir(top))
    else:
        listed = await git.names("ls-files", "--others", "--ignored", "--exclude-standard", "--directory")
        names = [name.rstrip("/") for name in listed]
    periods = Preparation(location).periods()

    def find() -> list[str]:
        found: dict[str, None] = {}
        for name in names:
            if not any(_is_a_cache(top / above) for above in Path(name).parents[:-1]):
                files = islice(_written(top / name, periods), most - len(found))
                found |= {os.path.relpath(path, location.folder): None for path in files}
        return [name.encode(errors="replace").decode() for name in found]

    return await anyio.to_thread.run_sync(find)


def _is_a_cache(path: Path) -> bool:
    return bool(_IS_A_CACHE.match(path.name)) or any(os.path.exists(path / sign) for sign in _SIGNS_OF_A_CACHE)


def _written(path: Path, periods: list[Period]) -> Iterator[Path]:
    if not os.path.lexists(path) or _is_a_cache(path):
        return
    if path.is_dir() and not path.is_symlink():
        if not os.access(path, os.R_OK | os.X_OK):
            yield path
            return
        for name in sorted(os.listdir(path)):
            yield from _written(path / name, periods)
    # A program can set a file's time of modification, as `cp -p` and `tar` do, but not its time of change.
    elif not any(start <= path.lstat().st_ctime_ns < end for start, end in periods):
        yield path
