"""Git for a worktree whose files were written in a sandbox. It runs outside, so it must run none of them."""

import os
import re
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path
from subprocess import CompletedProcess
from typing import IO

from orchestrator.workspace.git import Git

_RUN_NOTHING = ("core.hooksPath=/dev/null", "core.fsmonitor=false", "submodule.recurse=false", "gc.auto=0")
"""Hooks are off because `core.hooksPath` often names a folder in the worktree, and they run the code that is there."""


class GuardedGit(Git):
    def __init__(self, folder: Path, project: Path, env: Mapping[str, str]) -> None:
        search_path = [name for name in os.environ.get("PATH", os.defpath).split(os.pathsep) if os.path.isabs(name)]
        super().__init__(folder, {**env, "PATH": os.pathsep.join(search_path)})
        self._project = project
        self._users_settings: list[tuple[str, str]] | None = None

    async def settings(self, *source: str) -> list[tuple[str, str]]:
        """The user's own are read once, since every command needs them."""
        if source:
            return await super().settings(*source)
        if self._users_settings is None:
            self._users_settings = await super().settings()
        return self._users_settings

    async def attempt(self, *arguments: str, stdin: IO[bytes] | None = None) -> CompletedProcess[bytes]:
        overrides = [*_RUN_NOTHING, *self._drivers(await self.settings())]
        return await super().attempt(*(word for it in overrides for word in ("-c", it)), *arguments, stdin=stdin)

    def _drivers(self, settings: list[tuple[str, str]]) -> Iterator[str]:
        """The user's filters and merge drivers are run from the checkout, so a script of theirs is the reviewed one."""
        from_the_checkout = f"cd {shlex.quote(str(self._project))} && "
        for key, command in settings:
            if command and re.fullmatch(r"filter\..+\.(clean|smudge|process)", key):
                yield f"{key}={from_the_checkout}{command}"
            elif command and re.fullmatch(r"merge\..+\.driver", key):
                # Git names the three versions by their paths from the worktree.
                yield f"{key}={from_the_checkout}" + re.sub(r"\"?(%[OAB])\"?", r'"$OLDPWD"/\1', command)

    async def add_all(self) -> None:
        """`git add` would run `git status` in each nested repository, under that one's own configuration."""
        if nested := await self.submodules():
            await self("update-index", "--remove", "--", *nested)
            nested = await self.submodules()
        if not nested:
            return await super().add_all()
        await self("update-index", "--assume-unchanged", "--", *nested)
        try:
            await super().add_all()
        finally:
            await self("update-index", "--no-assume-unchanged", "--", *nested)
