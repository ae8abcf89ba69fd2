"""Reading the files that people write, and replacing, copying, removing and locking bide's own."""

import fcntl
import os
import shutil
import subprocess
import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import anyio

from schemas.errors import BideError, Code

_BYTES_IN_A_BLOCK = 512
Stamp = tuple[int, int, int] | None


def stamp_of(path: Path) -> Stamp:
    """Return something that differs once the file has changed, or None if there is no file."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size, status.st_ino


def folder_at(project: Path, written: str | None) -> Path:
    """Return the folder that a path in `bide.toml` names. With no path, that is the project's own."""
    return project if written is None else Path(os.path.realpath(project / os.path.expanduser(written)))


def read_text(path: Path, code: Code) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeError:
        raise BideError(code, f"{path.name} is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise BideError(code, f"{path} cannot be read: {error.strerror}. Check the path.") from None


def replace_text(path: Path, text: str) -> None:
    """Write a file so that a reader, even after a crash, finds either all of the old text or all of the new."""
    path = path.resolve()
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    with draft.open("w", encoding="utf-8", newline="") as file:
        if path.exists():
            shutil.copymode(path, draft)
        file.write(text)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)


def remove_folder(folder: Path) -> None:
    """Remove whatever has that path, even if a program such as Go has made parts of it read-only."""
    if folder.is_symlink() or not folder.is_dir():
        folder.unlink(missing_ok=True)
        return
    for parent, names, _ in os.walk(folder):
        for path in (Path(parent, name) for name in names):
            if not path.is_symlink() and not os.access(path, os.R_OK | os.W_OK | os.X_OK):
                path.chmod(0o700)
    if not os.access(folder, os.W_OK):
        folder.chmod(0o700)
    shutil.rmtree(folder)


def copy_whole(source: Path, target: Path) -> None:
    """Copy a file or a folder, which appears only once it is whole. The two share their blocks if the disk can."""
    draft = target.with_name(f".{target.name}.copy")
    remove_folder(draft)
    options = ("-c", "-pRP") if sys.platform == "darwin" else ("--reflink=auto", "-a")
    ran = subprocess.run(["cp", *options, "--", source, draft], capture_output=True, check=False)
    if ran.returncode:
        remove_folder(draft)
        raise OSError(None, ran.stderr.decode(errors="replace").partition("\n")[0], str(target))
    draft.rename(target)


def statuses_in(*folders: Path) -> Iterator[os.stat_result]:
    """Yield the status of everything in those folders. No link is followed, and what cannot be read is passed over."""
    for folder in folders:
        for parent, folder_names, file_names in os.walk(folder):
            for name in (*folder_names, *file_names):
                with suppress(OSError):
                    yield os.lstat(os.path.join(parent, name))


def size_of(*folders: Path, since: float = 0) -> int:
    """Return the bytes that they take on the disk, counting only what has changed since that time."""
    blocks = {status.st_ino: status.st_blocks for status in statuses_in(*folders) if status.st_ctime >= since}
    return sum(blocks.values()) * _BYTES_IN_A_BLOCK


@asynccontextmanager
async def locked(file: Path) -> AsyncIterator[None]:
    """Wait until no other task or process of this host has the file locked, and lock it for the block."""
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.open("a") as lock:
        while True:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                await anyio.sleep(0.05)
        yield
