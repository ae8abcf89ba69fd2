"""Lets a user's project have modules named like bide's own packages, in a process that runs the user's code.

After `enter_project`, `import schemas` finds the user's. bide's modules are kept aside, and are put back only
while `bide` looks up one of its public names.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

PACKAGES = ("schemas", "evaluator", "executors", "orchestrator")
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
