"""The project's files: reading what people write, and the private folder where bide keeps its own."""

import os
import shutil
from pathlib import Path

from schemas.errors import BideError, Code

DATA = ".bide"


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


def data_folder(project: Path) -> Path:
    """Return the project's private folder, which is made if it is not there."""
    data = project / DATA
    try:
        data.mkdir(mode=0o700, exist_ok=True)
        if not (data / ".gitignore").exists():
            replace_text(data / ".gitignore", "*\n")
    except OSError as error:
        raise BideError("store_error", f"{data} cannot be made: {error.strerror}. Check the folder.") from None
    return data
