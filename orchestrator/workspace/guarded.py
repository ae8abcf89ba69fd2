"""Git for a worktree whose files were written in a sandbox. It runs outside, so it must run none of them."""

import os
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from subprocess import CompletedProcess
from typing import IO

from orchestrator.workspace.git import Git, Setting, read_settings

_RUN_NOTHING = ("core.hooksPath=/dev/null", "core.fsmonitor=false", "submodule.recurse=false", "gc.auto=0")
"""Hooks are off because `core.hooksPath` often names a folder in the worktree, and they run the code that is there."""
_READ_ONLY_REFS = ("rev-parse", "for-each-ref")


class GuardedGit(Git):
    def __init__(self, folder: Path, project: Path, lent_mark: Path | None = None) -> None:
        """While `lent_mark` exists, it names the real git folder, and the folder's `.git` is not believed."""
        search_path = [name for name in os.environ.get("PATH", os.defpath).split(os.pathsep) if os.path.isabs(name)]
        super().__init__(folder, {"PATH": os.pathsep.join(search_path)})
        self._project, self._lent_mark = project, lent_mark
        self._users_settings: list[Setting] | None = None

    async def users_settings(self) -> list[Setting]:
        """They are read once, since every command needs them."""
        if self._users_settings is None:
            self._users_settings = read_settings(await super().attempt(*self._real_folder(), "config", "--list", "-z"))
        return self._users_settings

    async def attempt(self, *arguments: str, stdin: IO[bytes] | None = None) -> CompletedProcess[bytes]:
        overrides = list(_RUN_NOTHING)
        if arguments[0] not in _READ_ONLY_REFS:
            overrides += self._drivers(await self.users_settings())
        options = [word for override in overrides for word in ("-c", override)]
        return await super().attempt(*self._real_folder(), *options, *arguments, stdin=stdin)

    def _real_folder(self) -> list[str]:
        with suppress(FileNotFoundError):
            if self._lent_mark:
                return [f"--git-dir={self._lent_mark.read_text()}", f"--work-tree={self.folder}"]
        return []

    def _drivers(self, settings: list[Setting]) -> Iterator[str]:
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
        if nested := await self._submodules():
            await self("update-index", "--remove", "--", *nested)
            nested = await self._submodules()
        if not nested:
            return await super().add_all()
        await self("update-index", "--assume-unchanged", "--", *nested)
        try:
            await super().add_all()
        finally:
            await self("update-index", "--no-assume-unchanged", "--", *nested)

    async def _submodules(self) -> list[str]:
        """The paths at which the index has another repository."""
        entries = await self.names("ls-files", "--stage")
        return [entry.partition("\t")[2] for entry in entries if entry.startswith("160000 ")]
