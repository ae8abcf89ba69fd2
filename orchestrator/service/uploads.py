"""Reads the files that a person wants to attach."""

import os
from collections.abc import Iterable
from os import PathLike
from pathlib import Path

from schemas.attachments import LARGEST, Upload, check_count
from schemas.errors import BideError

Paths = str | PathLike[str] | Iterable[str | PathLike[str]]


def read_uploads(paths: Paths) -> tuple[Upload, ...]:
    listed = [paths] if isinstance(paths, str | PathLike) else list(paths)
    check_count(len(listed))
    return tuple(_read(Path(os.path.expanduser(path))) for path in listed)


def _read(path: Path) -> Upload:
    try:
        with path.open("rb") as file:
            return Upload(path.name, file.read(LARGEST + 1))
    except OSError as error:
        raise BideError("invalid_input", f"{path} cannot be attached: {error.strerror}. Name a file.") from None
