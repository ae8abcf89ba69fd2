"""Git for a worktree whose files were written in a sandbox. It runs outside, so it must run none of them."""

import os
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from subprocess import CompletedProcess

from orchestrator.workspace.git import Git, Setting, Stdin, read_settings

_RUN_NOTHING = ("core.fsmonitor=false",)
_DOWNLOAD_NOTHING = ("lfs.url=file:///dev/null/no-downloads", "lfs.skipdownloaderrors=true")
"""A `.lfsconfig` in the worktree could name any host. So Git LFS has only the files that the user has fetched."""
_READ_ONLY_REFS = ("rev-parse", "for-each-ref", "show-ref")


class GuardedGit(Git):
    def __init__(self, folder: Path, checkout: Path, lent_mark: Path | None = None) -> None:
        """`checkout` is the user's. While `lent_mark` exists, it names the real git folder, and `.git` is not read."""
        search_path = [name for name in os.environ.get("PATH", os.defpath).split(os.pathsep) if os.path.isabs(name)]
        super().__init__(folder, {"PATH": os.pathsep.join(search_path)})
        self._checkout, self._lent_mark = checkout, lent_mark
        self._users_settings: list[Setting] | None = None

    async def users_settings(self) -> list[Setting]:
        """They are read once, since every command needs them."""
        if self._users_settings is None:
            listed = await Git(self.folder).attempt(*self._real_folder(), "config", "--list", "-z")
            self._users_settings = read_settings(listed)
        return self._users_settings

    async def attempt(self, *arguments: str, stdin: Stdin = None) -> CompletedProcess[bytes]:
        overrides = [*_RUN_NOTHING, *_DOWNLOAD_NOTHING]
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
        from_the_checkout = f"cd {shlex.quote(str(self._checkout))} && "
        for key, command in settings:
            # Git LFS runs no file of the worktree's, and it looks at the size of each file by its path from there.
            if not command or command.startswith("git-lfs "):
                continue
            if re.fullmatch(r"filter\..+\.(clean|smudge|process)", key):
                yield f"{key}={from_the_checkout}{command}"
            elif re.fullmatch(r"merge\..+\.driver", key):
                # Git names the three versions by their paths from the worktree.
                yield f"{key}={from_the_checkout}" + re.sub(r"\"?(%[OAB])\"?", r'"$OLDPWD"/\1', command)
