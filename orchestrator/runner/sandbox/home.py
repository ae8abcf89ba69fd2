"""A ticket's private home folder, which has its caches, its agent's conversation, and copies of that agent's files."""

import os
from collections.abc import Iterable
from pathlib import Path

from executors.sandbox import Needs
from orchestrator.runner.sandbox.confinement import is_within
from orchestrator.runner.sandbox.untrusted import UntrustedFolder


class Home:
    def __init__(self, sandbox_folder: Path) -> None:
        self.path = sandbox_folder / "home"
        self._folder = UntrustedFolder(self.path)
        self.links: set[str] = set()
        """The names in it that have been made to lead to the user's own files."""

    def link_to(self, paths: Iterable[Path], users_home: Path) -> None:
        """Make each of the user's paths appear at its usual place under `~`, where its program will look for it."""
        linked: list[Path] = []
        for path in sorted(set(paths), key=lambda path: path.parts):
            is_at_home = path != users_home and is_within(path, [users_home]) and ".." not in path.parts
            if is_at_home and not is_within(path, linked) and path.exists():
                self._folder.link(str(path.relative_to(users_home)), path)
                self.links.add(str(path.relative_to(users_home)))
                linked.append(path)

    def put_settings(self, needs: Needs) -> None:
        """Files are copied afresh, so no change to them outlasts the turn. Folders and programs are read-only links."""
        for name, path in needs.settings.items():
            if is_linked(path):
                self._folder.link(name, path)
            elif path.is_file():
                self._folder.write(name, path.read_bytes())
            else:
                self._folder.remove(name)
        for name, path in needs.links.items():
            if not any(name.startswith(f"{folder}/") for folder in needs.settings):
                self._folder.link(name, path)
        for name, text in needs.files.items():
            self._folder.write(name, text.encode())


def is_linked(setting: Path) -> bool:
    return os.access(setting, os.X_OK)
