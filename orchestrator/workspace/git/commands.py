"""Runs git, either for bide's own purposes or as the user would."""

import os
import re
import shlex
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from copy import copy
from pathlib import Path
from subprocess import DEVNULL, CompletedProcess
from typing import IO, Self

import anyio

from orchestrator.processes.programs import variables_for_programs
from schemas.errors import BideError

Setting = tuple[str, str]
Stdin = IO[bytes] | bytes | None
_REPOSITORY_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR")
_HALF_A_RECORD = re.compile(rb"(?m)^fatal: .*worktrees/[^/\n]+/(commondir|locked)\b")
_TRIES_BESIDE_A_NEW_WORKTREE = 50
_OWN_SETTINGS = (
    "core.quotePath=false",
    "core.hooksPath=/dev/null",
    "core.ignoreStat=false",
    "submodule.recurse=false",
    "rerere.enabled=false",
    "gc.auto=0",
    "maintenance.auto=false",
)


class Git:
    """Git for bide's own bookkeeping. It runs no hook, and reads every path as a name and not as a pattern."""

    _options: Sequence[str] = ("--literal-pathspecs", *(word for it in _OWN_SETTINGS for word in ("-c", it)))

    def __init__(self, folder: Path, env: Mapping[str, str] | None = None) -> None:
        """`folder` is the top of a checkout."""
        self.folder = folder
        # The ceiling keeps a worktree that has lost its .git from passing for the project around it.
        self._env = users_variables() | {"LC_ALL": "C", "GIT_CEILING_DIRECTORIES": str(folder.parent), **(env or {})}

    def with_variables(self, variables: Mapping[str, str]) -> Self:
        other = copy(self)
        other._env = self._env | dict(variables)
        return other

    async def attempt(self, *arguments: str, stdin: Stdin = None) -> CompletedProcess[bytes]:
        """Git gives up before it does anything if another git is still writing a worktree's record. That passes."""
        for _ in range(_TRIES_BESIDE_A_NEW_WORKTREE):
            ran = await self._run(arguments, stdin)
            if not ran.returncode or not _HALF_A_RECORD.search(ran.stderr):
                break
            with anyio.CancelScope(shield=True):
                await anyio.sleep(0.1)
        return ran

    async def _run(self, arguments: Sequence[str], stdin: Stdin) -> CompletedProcess[bytes]:
        command = ["git", *self._options, *arguments]
        # Files take the place of pipes, which a hook's background job would keep open long after git has exited.
        # It is shielded, because a git that is killed leaves its lock files behind.
        with ExitStack() as stack, anyio.CancelScope(shield=True):
            out, err = (stack.enter_context(tempfile.TemporaryFile()) for _ in range(2))
            if isinstance(stdin, bytes):
                given, stdin = stdin, stack.enter_context(tempfile.TemporaryFile())
                stdin.write(given)
                stdin.seek(0)
            try:
                ran = await anyio.run_process(
                    command,
                    cwd=self.folder,
                    env=self._env,
                    stdin=stdin or DEVNULL,
                    stdout=out,
                    stderr=err,
                    check=False,
                    start_new_session=True,
                )
            except OSError as error:
                advice = (
                    "Install git, or restore the folder" if isinstance(error, FileNotFoundError) else "Correct that"
                )
                raise BideError("workspace_error", f"git cannot be run in {self.folder}: {error}. {advice}.") from None
            out.seek(0)
            err.seek(0)
            ran.stdout, ran.stderr = out.read(), err.read()
        return ran

    async def __call__(self, *arguments: str, stdin: Stdin = None) -> str:
        """Return what the command printed. Raise BideError if it fails."""
        ran = await self.attempt(*arguments, stdin=stdin)
        if ran.returncode:
            said = (ran.stderr or ran.stdout).decode(errors="replace").strip()
            command = arguments[2] if arguments[0] == "-c" else arguments[0]
            raise BideError("workspace_error", f"`git {command}` failed in {self.folder}:\n{said}")
        return ran.stdout.decode(errors="replace").removesuffix("\n")

    async def names(self, command: str, *arguments: str) -> list[str]:
        """Return the entries that a command lists, such as paths."""
        return [name for name in (await self(command, "-z", *arguments)).split("\0") if name]

    async def maybe(self, *arguments: str) -> str | None:
        """Return what the command printed, or None if it failed."""
        ran = await self.attempt(*arguments)
        return None if ran.returncode else ran.stdout.decode(errors="replace").strip()

    async def commit_of(self, name: str) -> str | None:
        return await self.maybe("rev-parse", "--verify", "--quiet", f"{name}^{{commit}}")

    async def tree_of(self, commit: str) -> str:
        return await self("rev-parse", f"{commit}^{{tree}}")

    async def tip_of(self, branch: str) -> str | None:
        """Return the commit that a branch is at. Text such as `main~1` names no branch."""
        return await self.maybe("show-ref", "--verify", "--hash", f"refs/heads/{branch}")

    async def is_ancestor(self, older: str, newer: str) -> bool:
        return await self.maybe("merge-base", "--is-ancestor", older, newer) is not None

    async def ignored(self, paths: Sequence[str]) -> set[str]:
        """Return those of the paths that git ignores. The path of a folder must end in a slash."""
        listed = b"".join(os.fsencode(f"./{path}") + b"\0" for path in paths)
        ran = await self.attempt("--no-literal-pathspecs", "check-ignore", "-z", "--stdin", stdin=listed)
        return {os.fsdecode(name).removeprefix("./") for name in ran.stdout.split(b"\0") if name}

    async def as_author(self) -> Self:
        """Return a git that commits as the user, or as bide if git has been told of nobody."""
        if await self.maybe("-c", "user.useConfigOnly=true", "var", "GIT_COMMITTER_IDENT"):
            return self
        identity = {"NAME": "bide", "EMAIL": "bide@localhost"}
        return self.with_variables(
            {f"GIT_{who}_{part}": value for who in ("AUTHOR", "COMMITTER") for part, value in identity.items()}
        )


class UsersGit(Git):
    """Git as the user would run it, for the commands whose hooks they expect. It has none of bide's settings."""

    _options = ()

    def __init__(self, folder: Path) -> None:
        self.folder, self._env = folder, users_variables()


def users_variables() -> dict[str, str]:
    """Return the environment, without bide's own secrets, and without any variable that names a repository."""
    return {name: value for name, value in variables_for_programs().items() if name not in _REPOSITORY_VARIABLES}


def read_settings(listed: CompletedProcess[bytes]) -> list[Setting]:
    """Read what `git config --list -z` printed, in its order. There are no settings if git could not read them."""
    entries = [entry.partition("\n") for entry in listed.stdout.decode(errors="replace").split("\0") if entry]
    return [] if listed.returncode else [(key, value if has_value else "true") for key, has_value, value in entries]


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
