"""A ticket's private home folder, which has its caches, its agent's conversation, and copies of that agent's files."""

import hashlib
import json
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from orchestrator.files import replace_text
from orchestrator.runner.sandbox.confinement import is_within
from orchestrator.runner.sandbox.untrusted import UntrustedFolder


class Home:
    def __init__(self, sandbox_folder: Path) -> None:
        self.path = sandbox_folder / "home"
        self._folder = UntrustedFolder(self.path)
        self._shared = sandbox_folder / "logins"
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

    def put_settings(self, settings: Mapping[str, Path], files: Mapping[str, str]) -> None:
        """Files are copied afresh, so no change to them outlasts the turn. Folders and programs are read-only links."""
        for name, path in settings.items():
            if is_linked(path):
                self._folder.link(name, path)
            elif path.is_file():
                self._folder.write(name, path.read_bytes())
            else:
                self._folder.remove(name)
        for name, text in files.items():
            self._folder.write(name, text.encode())

    def share_login(self, name: str, path: Path) -> None:
        """Bring the user's login and its copy together, whichever of them has been refreshed."""
        if not path.is_file():
            self._folder.remove(name)
            return
        outside, inside, mark = path.read_bytes(), self._folder.read(name), self._mark(name)
        last_shared = mark.read_text() if mark.exists() else None
        if inside is not None and inside != outside and last_shared == _digest(outside):
            try:
                text = json.dumps(_refreshed(json.loads(outside), json.loads(inside)), indent=2)
            except (ValueError, RecursionError):
                return  # The agent may be in the middle of writing it.
            if json.loads(text) != json.loads(outside):
                replace_text(path, text)
                outside = text.encode()
        if inside != outside:
            self._folder.write(name, outside)
        if last_shared != _digest(outside):
            self._shared.mkdir(exist_ok=True)
            replace_text(mark, _digest(outside))

    def take_login_away(self, name: str, path: Path) -> None:
        """The checks have the same home folder, and no need of it."""
        with suppress(OSError):
            self.share_login(name, path)
            self._folder.remove(name)

    def _mark(self, name: str) -> Path:
        """The file with the digest of what both sides last had. It outlasts a crash."""
        return self._shared / _digest(name.encode())


def is_linked(setting: Path) -> bool:
    return os.access(setting, os.X_OK)


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _refreshed(before: Any, after: Any) -> Any:
    """The login with its new tokens.

    It cannot gain an entry or change the type of one, because some types make an agent fetch settings and obey them.
    """
    if not isinstance(before, dict):
        return before if isinstance(after, dict) else after
    if not isinstance(after, dict):
        return before
    changed = {name: _refreshed(before.get(name), value) for name, value in after.items() if name != "type"}
    return before | {name: value for name, value in changed.items() if value is not None}
