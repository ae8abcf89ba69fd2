"""Remembers the hosts that `prepare` reached while it ran nothing but the user's own commit."""

import hashlib
import json
from collections.abc import Collection, Sequence
from pathlib import Path

from orchestrator.files import replace_text
from schemas.hosts import Destination


class PreparedHosts:
    """They are kept for the command and the repository, and not for the ticket, so a child or a fork has them too."""

    def __init__(self, work: Path, repo_path: str | None, command: Sequence[str]) -> None:
        named = [repo_path, command] if repo_path else command
        name = hashlib.sha256(json.dumps(named).encode()).hexdigest()[:16]
        self._file = work / "sandboxes" / f"prepare-{name}.hosts"

    def read(self) -> list[Destination]:
        return [Destination.read(line) for line in self._file.read_text().split()] if self._file.exists() else []

    def add(self, reached: Collection[Destination]) -> None:
        """The earlier ones stay, since a `prepare` that finds all in its cache reaches none."""
        known = set(self.read())
        if not known.issuperset(reached):
            replace_text(self._file, "".join(f"{line}\n" for line in sorted(map(str, known.union(reached)))))
