"""Resolves paths, and tells whether they lead to the workspace or to files that belong to bide or git."""

import os
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from schemas.signals import Signal

DATA = ".bide"


class Places:
    """The folders that one signal's paths are judged against: the project and the ticket's workspace."""

    def __init__(
        self, project: Path, signal: Signal, configuration: Iterable[str], work: Path, data: Iterable[Path]
    ) -> None:
        self.project, self._work, self._data_folders = project, work, data
        self._workspace, self._ticket = signal.workspace, signal.ticket
        self.is_own = signal.workspace_kind != "project"
        self._configuration = tuple(configuration)

    @cached_property
    def workspace(self) -> Path:
        return Path(os.path.realpath(self._workspace)) if self._workspace else self.project

    def resolve(self, path: str, start: Path | None = None) -> Path:
        """Return the absolute path with `~`, `..` and links resolved. By default it starts from the workspace."""
        name = path.replace("\0", "").encode(errors="replace").decode()
        return Path(os.path.realpath((start or self.workspace) / os.path.expanduser(name)))

    def relative(self, path: Path) -> str | None:
        """Return the path relative to the workspace, or None if it is outside."""
        return path.relative_to(self.workspace).as_posix() if path.is_relative_to(self.workspace) else None

    def is_in_workspace(self, path: Path) -> bool:
        """Say whether the path is in the workspace. bide's data never counts, even if the workspace is the project."""
        return path.is_relative_to(self.workspace) and not self.is_data(path)

    def is_attached(self, path: Path) -> bool:
        """Say whether the path is one of the ticket's own attachments, or their folder."""
        return path.is_relative_to(self._work / "attachments" / str(self._ticket))

    def is_data(self, path: Path) -> bool:
        """Say whether the path is in one of bide's own folders, other than in the ticket's own workspace there."""
        if self.is_own and path.is_relative_to(self._own_root):
            return False
        return any(map(_casefolded(path).is_relative_to, self._data))

    def is_protected(self, path: Path) -> bool:
        """Say whether the path is bide's configuration, policy or data, or one of git's own files."""
        folded = _casefolded(path)
        return ".git" in folded.parts or self.is_data(path) or folded in self._configuration_files

    @cached_property
    def _own_root(self) -> Path:
        """If the project is a folder of its repository, the workspace is a folder of the ticket's worktree."""
        workspaces = _casefolded(self._work / "workspaces")
        return next(
            (above for above in self.workspace.parents if _casefolded(above.parent) == workspaces), self.workspace
        )

    @cached_property
    def _data(self) -> list[Path]:
        return [_casefolded(Path(os.path.realpath(folder))) for folder in self._data_folders]

    @cached_property
    def _configuration_files(self) -> set[Path]:
        roots = {self.project, self.workspace}
        return {_casefolded(self.resolve(name, root)) for root in roots for name in self._configuration}

    def holds_the_project(self, path: Path) -> bool:
        """Say whether the path is the project's folder, one of bide's own, or a folder above any of them."""
        return any(folder.is_relative_to(path) for folder in (self.project, *self._data_folders))

    def protected_names(self) -> list[str]:
        return [DATA, ".git", *self._configuration]


def _casefolded(path: Path) -> Path:
    # macOS ignores letter case, so BIDE.TOML and bide.toml are the same file there.
    return Path(str(path).casefold())
