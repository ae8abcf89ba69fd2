"""Running git."""

import os
from collections.abc import Mapping
from copy import copy
from pathlib import Path
from subprocess import DEVNULL, CompletedProcess
from typing import IO, Self

import anyio

from schemas.errors import BideError

Setting = tuple[str, str]
_REPOSITORY_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR")


class Git:
    def __init__(self, folder: Path, env: Mapping[str, str] | None = None) -> None:
        self.folder = folder
        inherited = {name: value for name, value in os.environ.items() if name not in _REPOSITORY_VARIABLES}
        # The ceiling keeps a worktree that has lost its .git from passing for the project around it.
        self._env = inherited | {"LC_ALL": "C", "GIT_CEILING_DIRECTORIES": str(folder.parent), **(env or {})}

    def with_variables(self, variables: Mapping[str, str]) -> Self:
        other = copy(self)
        other._env = self._env | dict(variables)
        return other

    async def attempt(self, *arguments: str, stdin: IO[bytes] | None = None) -> CompletedProcess[bytes]:
        command = ["git", "-c", "core.quotePath=false", "--literal-pathspecs", *arguments]
        # Shielded, because a git that is killed leaves its lock files behind.
        with anyio.CancelScope(shield=True):
            try:
                ran = await anyio.run_process(
                    command, cwd=self.folder, env=self._env, stdin=stdin or DEVNULL, check=False, start_new_session=True
                )
            except OSError as error:
                raise BideError(
                    "workspace_error",
                    f"git cannot be run in {self.folder}: {error}. Install git, or restore the folder.",
                ) from None
        return ran

    async def __call__(self, *arguments: str, stdin: IO[bytes] | None = None) -> str:
        ran = await self.attempt(*arguments, stdin=stdin)
        if ran.returncode:
            said = (ran.stderr or ran.stdout).decode(errors="replace").strip()
            raise BideError("workspace_error", f"`git {arguments[0]}` failed in {self.folder}:\n{said}")
        return ran.stdout.decode(errors="replace").removesuffix("\n")

    async def names(self, command: str, *arguments: str) -> list[str]:
        return [name for name in (await self(command, "-z", *arguments)).split("\0") if name]

    async def maybe(self, *arguments: str) -> str | None:
        ran = await self.attempt(*arguments)
        return None if ran.returncode else ran.stdout.decode(errors="replace").strip()

    async def commit_of(self, name: str) -> str | None:
        return await self.maybe("rev-parse", "--verify", "--quiet", f"{name}^{{commit}}")

    async def is_ancestor(self, older: str, newer: str) -> bool:
        return await self.maybe("merge-base", "--is-ancestor", older, newer) is not None

    async def ignores(self, path: str) -> bool:
        return await self.maybe("--no-literal-pathspecs", "check-ignore", "--", path) is not None

    async def as_author(self) -> "Git":
        """The user, or bide where git has been told of nobody."""
        if await self.maybe("-c", "user.useConfigOnly=true", "var", "GIT_COMMITTER_IDENT"):
            return self
        identity = {"NAME": "bide", "EMAIL": "bide@localhost"}
        return self.with_variables(
            {f"GIT_{who}_{part}": value for who in ("AUTHOR", "COMMITTER") for part, value in identity.items()}
        )

    async def add_all(self) -> None:
        await self("add", "--all")


def read_settings(listed: CompletedProcess[bytes]) -> list[Setting]:
    """What `git config --list -z` printed, in its order. There are none if git could not read them."""
    entries = [entry.partition("\n") for entry in listed.stdout.decode(errors="replace").split("\0") if entry]
    return [] if listed.returncode else [(key, value if has_value else "true") for key, has_value, value in entries]


async def check_repository(project: Path) -> str:
    """Returns the commit that new worktrees start from."""
    git = Git(project)
    if await git.maybe("rev-parse", "--git-dir") is None:
        raise BideError(
            "workspace_error",
            f"A worktree needs {project} to be the top of a git repository. Run `git init` there, move bide.toml "
            'to the top, or set workspace = "directory".',
        )
    if head := await git.commit_of("HEAD"):
        return head
    raise BideError("workspace_error", f"The repository {project} has no commit to start a worktree from. Make one.")
