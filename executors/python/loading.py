"""Loads a user's function in a child process, where the user's module names win over ours."""

import importlib
import importlib.util
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any, BinaryIO

_OURS = ("schemas", "evaluator", "executors", "orchestrator")


def split_target(target: str) -> tuple[str, str]:
    source, _, name = target.rpartition(":")
    if not source or not name.isidentifier():
        raise ValueError(f'{target!r} does not name a function. Write it as "flows/migrate.py:run".')
    return source, name


def claim_stdio() -> tuple[BinaryIO, BinaryIO]:
    """Keep the pipes for the protocol. What the user's code prints goes to the log instead."""
    reader, writer = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    return reader, writer


def enter_project(project: Path) -> None:
    """From here on `import schemas` is the user's. `bide` still finds our modules, which we keep aside."""
    public: Any = importlib.import_module("bide")
    export, path, ours = public.__getattr__, list(sys.path), _take_modules()

    @contextmanager
    def our_modules() -> Iterator[None]:
        theirs, their_path = _take_modules(), list(sys.path)
        sys.modules.update(ours)
        sys.path[:] = path
        try:
            yield
        finally:
            ours.update(_take_modules())
            sys.modules.update(theirs)
            sys.path[:] = their_path

    public.__getattr__ = our_modules()(export)
    sys.path.insert(0, str(project))


def _take_modules() -> dict[str, ModuleType]:
    return {name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] in _OURS}


def load_function(project: Path, target: str) -> Callable[..., Any]:
    source, name = split_target(target)
    module = _load_file(project, project / source) if source.endswith(".py") else importlib.import_module(source)
    function: Callable[..., Any] | None = getattr(module, name, None)
    if not callable(function):
        raise ImportError(f"{source} has no function {name!r}. Correct the target.")
    return function


def _load_file(project: Path, file: Path) -> ModuleType:
    if not file.is_file():
        raise ImportError(f"{file} does not exist. Restore it, or correct the target.")
    # Its neighbours can be imported by name, as when it is run as a script.
    sys.path.insert(1, str(file.parent))
    steps = file.relative_to(project).with_suffix("").parts if file.is_relative_to(project) else (file.stem,)
    name = ".".join(steps)
    spec = importlib.util.spec_from_file_location(f"_{name}" if name in sys.modules else name, file)
    assert spec is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    # Not through the loader, whose cached bytecode misses an edit made within the same second.
    exec(compile(file.read_bytes(), file, "exec"), module.__dict__)
    return module


def describe(error: BaseException) -> str:
    """The error, and the last line of the user's code that it passed through."""
    ours = str(Path(__file__).parent)
    where, trace = "", error.__traceback__
    while trace:
        file = trace.tb_frame.f_code.co_filename
        if not file.startswith((ours, "<", sys.base_prefix)) and "site-packages" not in file:
            where = f" ({Path(file).name}, line {trace.tb_lineno})"
        trace = trace.tb_next
    return f"{type(error).__name__}: {error}{where}".encode(errors="replace").decode()
