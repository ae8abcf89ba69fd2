"""Where a path really leads, and what lives there."""

import os
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from schemas.signals import Signal

DATA = ".bide"


class Places:
    """The project and one signal's workspace."""

    def __init__(self, project: Path, signal: Signal, configuration: Iterable[str]) -> None:
        self.project = project
        self._workspace = signal.workspace
        self.is_own = signal.workspace_kind != "project"
        self._configuration = tuple(configuration)

    @cached_property
    def workspace(self) -> Path:
        return Path(os.path.realpath(self._workspace)) if self._workspace else self.project

    def resolve(self, path: str, start: Path | None = None) -> Path:
        name = path.replace("\0", "").encode(errors="replace").decode()
        return Path(os.path.realpath((start or self.workspace) / os.path.expanduser(name)))

    def relative(self, path: Path) -> str | None:
        """None outside the workspace."""
        return path.relative_to(self.workspace).as_posix() if path.is_relative_to(self.workspace) else None

    def is_in_workspace(self, path: Path) -> bool:
        """bide's data does not count, though it is inside a workspace that is the project."""
        return path.is_relative_to(self.workspace) and not self.is_data(path)

    def is_data(self, path: Path) -> bool:
        if self.is_own and path.is_relative_to(self.workspace):
            return False
        return _folded(path).is_relative_to(self._data)

    def is_protected(self, path: Path) -> bool:
        """Whether it is bide's configuration, policy or data, or one of git's own files."""
        folded = _folded(path)
        return ".git" in folded.parts or self.is_data(path) or folded in self._configuration_files

    @cached_property
    def _data(self) -> Path:
        return _folded(self.resolve(DATA, self.project))

    @cached_property
    def _configuration_files(self) -> set[Path]:
        roots = {self.project, self.workspace}
        return {_folded(self.resolve(name, root)) for root in roots for name in self._configuration}

    def holds_the_project(self, path: Path) -> bool:
        return self.project.is_relative_to(path)

    def protected_names(self) -> list[str]:
        return [DATA, ".git", *self._configuration]


def _folded(path: Path) -> Path:
    # On macOS, BIDE.TOML is bide.toml.
    return Path(str(path).casefold())
