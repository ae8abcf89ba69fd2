"""A command's standard streams, any of which may be closed or full."""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer


class OutputError(OSError):
    """Standard output could not be written. It has no `errno`, so that it is not taken for a fault of a file's."""


class _Output(io.FileIO):
    def write(self, data: "ReadableBuffer", /) -> int:
        try:
            return super().write(data)
        except BrokenPipeError:
            raise
        except OSError as error:
            if self.fileno() == 1:
                raise OutputError(error.strerror) from None
            # A warning that cannot be shown is no reason to stop halfway.
            return memoryview(data).nbytes


def _discard(number: int) -> None:
    """Put the null device at that descriptor."""
    null = os.open(os.devnull, os.O_RDWR)
    if null == number:
        os.set_inheritable(null, True)
    else:
        os.dup2(null, number)
        os.close(null)


def _reopen(number: int, old: io.TextIOWrapper | None) -> io.TextIOWrapper:
    if old is None:
        # It was closed when Python started. The next file to be opened would get its number, and with that its output.
        _discard(number)
    encoding, errors = (old.encoding, old.errors) if old else ("utf-8", "backslashreplace")
    is_unbuffered = bool(old and old.write_through)
    file: io.BufferedReader | io.BufferedWriter | _Output
    if number == 0:
        file = io.BufferedReader(io.FileIO(number, closefd=False))
    else:
        raw = _Output(number, "w", closefd=False)
        file = raw if is_unbuffered else io.BufferedWriter(raw)
    return io.TextIOWrapper(file, encoding, errors, "\n", number == 2 or file.isatty(), is_unbuffered)


@contextmanager
def standard_streams() -> Iterator[None]:
    """Open the streams afresh, since a fork has other ones than its parent. Exit with 1 if the output is lost."""
    for number, name in enumerate(("stdin", "stdout", "stderr")):
        stream = _reopen(number, getattr(sys, name))
        setattr(sys, name, stream)
        setattr(sys, f"__{name}__", getattr(sys, f"__{name}__") or stream)
    try:
        try:
            yield
        finally:
            _flush()
    except OutputError as error:
        # Python flushes standard output once more as it exits.
        _discard(1)
        print(f"Standard output could not be written: {error}. The command may have taken effect.", file=sys.stderr)
        sys.exit(1)


def _flush() -> None:
    try:
        sys.stdout.flush()
    except BrokenPipeError:
        _discard(1)
