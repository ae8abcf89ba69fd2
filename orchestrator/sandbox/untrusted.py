"""Reading and writing, from outside, in a folder that a confined process can change."""

import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

_LARGEST_FILE = 1024 * 1024


class UntrustedFolder:
    """No link in it is ever followed, so a confined process cannot steer bide to the user's own files."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def open(self, name: str) -> BinaryIO | None:
        """Open a file for reading. Return None unless it is an ordinary file."""
        with self._parent_of(name) as (folder, last), suppress(OSError):
            descriptor = os.open(last, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
            if stat.S_ISREG(os.fstat(descriptor).st_mode):
                return open(descriptor, "rb")
            os.close(descriptor)
        return None

    def read(self, name: str) -> bytes | None:
        """Return the content of a small file, or None unless it is an ordinary file."""
        file = self.open(name)
        if file is None:
            return None
        with file:
            return file.read(_LARGEST_FILE)

    def write(self, name: str, content: bytes, modified: int | None = None, mode: int = 0o600) -> None:
        """`modified` is the time to give it, in nanoseconds."""
        # Replacing a file makes some file systems write it to the disk at once, which is slow.
        if not modified and len(content) < _LARGEST_FILE and self.read(name) == content:
            return
        with self._parent_of(name) as (folder, last):
            _remove(folder, draft := f".{last}.new")
            with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode, dir_fd=folder), "wb") as file:
                file.write(content)
                file.flush()
                if modified:
                    os.utime(file.fileno(), ns=(modified, modified))
            try:
                os.replace(draft, last, src_dir_fd=folder, dst_dir_fd=folder)
            except IsADirectoryError:
                _remove(folder, last)
                os.replace(draft, last, src_dir_fd=folder, dst_dir_fd=folder)

    def link(self, name: str, target: Path) -> None:
        """Make the name a link to the target, in place of whatever is there."""
        with self._parent_of(name) as (folder, last):
            with suppress(OSError):
                if os.readlink(last, dir_fd=folder) == str(target):
                    return
            _remove(folder, last)
            os.symlink(target, last, dir_fd=folder)

    def remove(self, name: str) -> None:
        with self._parent_of(name) as (folder, last):
            _remove(folder, last)

    def make_folder(self, name: str) -> None:
        with self._parent_of(f"{name}/."):
            pass

    @contextmanager
    def _parent_of(self, name: str) -> Iterator[tuple[int, str]]:
        """Open the folder that has this name in it, making real folders in place of anything else on the way."""
        *steps, last = name.split("/")
        self.path.mkdir(parents=True, exist_ok=True)
        folder = os.open(self.path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        try:
            for step in steps:
                if not _is_a_folder(folder, step):
                    _remove(folder, step)
                    os.mkdir(step, dir_fd=folder)
                outer, folder = folder, os.open(step, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=folder)
                os.close(outer)
            yield folder, last
        finally:
            os.close(folder)


def _is_a_folder(folder: int, name: str) -> bool:
    try:
        return stat.S_ISDIR(os.stat(name, dir_fd=folder, follow_symlinks=False).st_mode)
    except FileNotFoundError:
        return False


def _remove(folder: int, name: str) -> None:
    if _is_a_folder(folder, name):
        shutil.rmtree(name, dir_fd=folder)
    else:
        with suppress(FileNotFoundError):
            os.unlink(name, dir_fd=folder)
