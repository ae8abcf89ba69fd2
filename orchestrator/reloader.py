"""Keeps a value up to date with the files that it is read from."""

import logging
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Generic, TypeVar

from orchestrator.files import Stamp, stamp_of
from schemas.errors import BideError

_A_MOMENT = 0.05
T = TypeVar("T")
log = logging.getLogger("bide")


class Reloader(Generic[T]):
    """Loads the value again whenever one of its files has changed. After a broken edit, the last good one stays."""

    def __init__(
        self, what: str, file: Path, load: Callable[[], T], other_files: Callable[[T], Sequence[Path]] = lambda _: ()
    ) -> None:
        """`other_files` names the files that a loaded value depends on, beside `file`. The first load may raise."""
        self._what, self._file, self._load, self._other_files = what, file, load, other_files
        # Each stamp of `file` is taken before it is read, so that an edit during the load is noticed next time.
        stamp = stamp_of(file)
        self._value, self._looked_at = load(), 0.0
        self._stamps = [stamp, *self._other_stamps()]

    def recent(self) -> T:
        """Return the value as it was a moment ago, for work that comes too often to look at the files each time."""
        return self._value if time.monotonic() - self._looked_at < _A_MOMENT else self.current()

    def current(self) -> T:
        self._looked_at = time.monotonic()
        stamp = stamp_of(self._file)
        if [stamp, *self._other_stamps()] != self._stamps:
            try:
                self._value = self._load()
            except BideError as error:
                warn_of_a_broken_edit(self._what, error)
            self._stamps = [stamp, *self._other_stamps()]
        return self._value

    def _other_stamps(self) -> list[Stamp]:
        return [stamp_of(file) for file in self._other_files(self._value)]


def warn_of_a_broken_edit(what: str, error: BideError) -> None:
    log.warning("%s The last good %s stays in force.", error, what)
