"""Puts the user's files back if git stopped halfway through updating them, at a full disk or a kill.

Git replaces a checkout's files one by one, and only then moves the branch. So the update is written down first.
"""

import hashlib
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import anyio

from orchestrator.files import locked, replace_text
from orchestrator.git_folders import git_folder_of
from orchestrator.workspace.git.commands import Git
from orchestrator.workspace.git.repair import gits_at_work
from orchestrator.workspace.git.submodules import A_REPOSITORY
from schemas.errors import BideError
from schemas.values import Value

_NOTHING, _A_LINK = "000000", "120000"
_SECONDS_FOR_GIT_TO_FINISH = 30


class HalfMerged(BideError):
    """The user's files are not as they were."""


class _Update(Value):
    checkout: str
    old: str
    new: str
    users_own: tuple[str, ...]
    """The files that the user had changed already. Git does not touch those, and neither may this."""


def _file_for(data: Path, checkout: Path) -> Path:
    return data / f"updating-{hashlib.sha256(os.fsencode(checkout)).hexdigest()[:16]}.json"


async def _changes(git: Git, old: str, new: str) -> dict[str, tuple[str, str]]:
    """Return the old and the new mode of each file that differs."""
    listed = await git.names("diff-tree", "-r", "--no-renames", old, new)
    modes = {path: (facts[1:7], facts[8:14]) for facts, path in zip(listed[::2], listed[1::2], strict=True)}
    return {path: both for path, both in modes.items() if A_REPOSITORY not in both}


async def _not_as_committed(git: Git, changes: dict[str, tuple[str, str]]) -> list[str]:
    reading = git.with_variables({"GIT_OPTIONAL_LOCKS": "0"})
    status = await reading.names("status", "--porcelain", "--no-renames", "-uno", "--ignore-submodules=all")
    changed = {entry[3:] for entry in status}

    def is_there(path: str) -> bool:
        return os.path.islink(git.folder / path) or os.path.isfile(git.folder / path)

    return [path for path, (mode, _) in changes.items() if path in changed or (mode == _NOTHING and is_there(path))]


@asynccontextmanager
async def all_or_nothing(data: Path, checkout: Path, old: str, new: str) -> AsyncIterator[list[str]]:
    """Wrap the git command that takes the checkout to the new commit. Yield the user's changes that are in its way."""
    file, git = _file_for(data, checkout), Git(checkout)
    async with locked(file.with_suffix(".lock")):
        await _put_back(file, was_cut_off=True)
        users_own = await _not_as_committed(git, await _changes(git, old, new))
        replace_text(
            file, _Update(checkout=str(checkout), old=old, new=new, users_own=tuple(users_own)).model_dump_json()
        )
        try:
            yield users_own
        finally:
            with anyio.CancelScope(shield=True):
                await _put_back(file, was_cut_off=False)


async def put_all_back(data: Path) -> None:
    """Deal with the updates that a scheduler left unfinished."""
    for file in data.glob("updating-*.json"):
        async with locked(file.with_suffix(".lock")):
            await _put_back(file, was_cut_off=True)


async def _put_back(file: Path, was_cut_off: bool) -> None:
    if not file.exists():
        return
    update = _Update.model_validate_json(file.read_bytes())
    git = Git(Path(update.checkout))
    if was_cut_off:
        # A git outlives the scheduler that started it.
        with anyio.move_on_after(_SECONDS_FOR_GIT_TO_FINISH):
            while await anyio.to_thread.run_sync(gits_at_work, git.folder):
                await anyio.sleep(0.1)
    if git.folder.is_dir() and await git.commit_of("HEAD") == update.old:
        try:
            await _remove_its_locks(git, since=file.stat().st_mtime)
            await _restore_files(git, update)
        except (BideError, OSError) as error:
            raise HalfMerged(
                "workspace_error",
                f"A merge stopped halfway through the files in {git.folder}, and they could not be put back yet. "
                f"{error}\nCorrect that. A running scheduler then puts them back.",
            ) from None
    file.unlink()


async def _remove_its_locks(git: Git, since: float) -> None:
    own = git_folder_of(git.folder)
    locks = [own / "index.lock", own / "HEAD.lock", own / "ORIG_HEAD.lock"]
    if branch := await git.maybe("symbolic-ref", "--quiet", "HEAD"):
        locks.append(git.folder / await git("rev-parse", "--git-path", f"{branch}.lock"))
    left = [lock for lock in locks if lock.exists() and lock.stat().st_mtime >= since]
    if left and not await anyio.to_thread.run_sync(gits_at_work, git.folder):
        for lock in left:
            lock.unlink(missing_ok=True)


async def _restore_files(git: Git, update: _Update) -> None:
    changes = await _changes(git, update.old, update.new)
    suspect = set(await _not_as_committed(git, changes)) - set(update.users_own)
    written = [path for path in sorted(suspect) if await _is_as_git_left_it(git, update, path, changes[path])]
    if not written:
        return
    # They are all removed first, which makes room on a disk that is full.
    for path in (git.folder / name for name in written):
        if path.is_symlink() or path.is_file():
            path.unlink()
            with suppress(OSError):
                os.removedirs(path.parent)

    def listed(paths: list[str]) -> bytes:
        return "".join(f"{path}\0" for path in paths).encode()

    await git("reset", "--quiet", update.old, "--pathspec-from-file=-", "--pathspec-file-nul", stdin=listed(written))
    before = [path for path in written if changes[path][0] != _NOTHING]
    await git("checkout-index", "--force", "--index", "-z", "--stdin", stdin=listed(before))


async def _is_as_git_left_it(git: Git, update: _Update, name: str, modes: tuple[str, str]) -> bool:
    """Say whether the file is gone, or is all or the beginning of what git was writing. If not, the user wrote it."""
    path = git.folder / name
    if path.is_symlink():
        content = os.fsencode(os.readlink(path))
    elif path.is_file():
        content = path.read_bytes()
    else:
        return True
    for commit, mode in zip((update.old, update.new), modes, strict=True):
        if mode != _NOTHING:
            whole = await git.attempt("cat-file", "blob" if mode == _A_LINK else "--filters", f"{commit}:{name}")
            if whole.stdout.startswith(content):
                return True
    return False
