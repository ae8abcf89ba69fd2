"""Loads a user's flow or policy in a child process, where their modules may be named like bide's own packages.

After `enter_project`, `import schemas` finds the user's. bide's modules are kept aside, and are put back only
while `bide` looks up one of its public names.
"""

import importlib
import importlib.util
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any, BinaryIO

PACKAGES = ("schemas", "evaluator", "executors", "orchestrator")
_OURS = tuple(str(Path(__file__).parents[1] / name) for name in PACKAGES)
_kept_aside: dict[str, ModuleType] = {}
_our_path: list[str] = []


def enter_project(project: Path) -> None:
    """Put bide's modules aside, and put the project first on the import path."""
    _our_path[:] = sys.path
    _kept_aside.update(_take_modules())
    sys.path.insert(0, str(project))


@contextmanager
def our_modules() -> Iterator[None]:
    """Make the shared names mean bide's packages for the duration. Outside a project they always do."""
    if not _kept_aside:
        yield
        return
    theirs, their_path = _take_modules(), list(sys.path)
    sys.modules.update(_kept_aside)
    sys.path[:] = _our_path
    try:
        yield
    finally:
        _kept_aside.update(_take_modules())
        sys.modules.update(theirs)
        sys.path[:] = their_path


def _take_modules() -> dict[str, ModuleType]:
    """Remove the modules with the shared names from `sys.modules`, and return them."""
    names = [name for name in list(sys.modules) if name.startswith(PACKAGES) and name.partition(".")[0] in PACKAGES]
    return {name: sys.modules.pop(name) for name in names}


def is_a_library(module: str | None, users_package: str) -> bool:
    """Say whether a module is Python's, bide's or an installed one, other than the package that has the flow."""
    package = str(module).partition(".")[0]
    file = getattr(_kept_aside.get(str(module)) or sys.modules.get(str(module)), "__file__", None) or ""
    is_installed = "site-packages" in file or "dist-packages" in file or file.startswith(_OURS)
    return package != users_package and (is_installed or package in sys.stdlib_module_names)


def split_target(target: str) -> tuple[str, str]:
    """Split a target such as "flows/migrate.py:run" into its file or module, and its function's name."""
    source, _, name = target.rpartition(":")
    if not source or not name.isidentifier():
        raise ValueError(f'{target!r} does not name a function. Write it as "flows/migrate.py:run".')
    return source, name


def claim_stdio() -> tuple[BinaryIO, BinaryIO]:
    """Return standard input and output for the protocol's sole use. What the user's code prints goes to the log."""
    reader, writer = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    with open(os.devnull) as devnull:
        os.dup2(devnull.fileno(), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    return reader, writer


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
    parts = file.relative_to(project).with_suffix("").parts if file.is_relative_to(project) else (file.stem,)
    name = ".".join(parts)
    spec = importlib.util.spec_from_file_location(f"_{name}" if name in sys.modules else name, file)
    assert spec is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    # The loader is not used, because its cached bytecode misses an edit made within the same second.
    exec(compile(file.read_bytes(), file, "exec"), module.__dict__)
    return module


def describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}{where_raised(error)}".encode(errors="replace").decode()


def where_raised(error: BaseException) -> str:
    """Name the last line of the user's code that the error passed through, in brackets after a space."""
    our_folder = str(Path(__file__).parent)
    where, trace = "", error.__traceback__
    while trace:
        file = trace.tb_frame.f_code.co_filename
        if not file.startswith((our_folder, "<", sys.base_prefix)) and "site-packages" not in file:
            where = f" ({Path(file).name}, line {trace.tb_lineno})"
        trace = trace.tb_next
    return where
