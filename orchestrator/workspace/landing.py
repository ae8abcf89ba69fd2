"""Moving the target branch on to accepted work, one ticket at a time, around whatever the user has uncommitted."""

import fcntl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

import anyio

from orchestrator.files import DATA
from orchestrator.workspace.git import Git
from schemas.errors import BideError


@asynccontextmanager
async def one_merge_at_a_time(project: Path) -> AsyncIterator[None]:
    with (project / DATA / "merge.lock").open("w") as lock:
        while True:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                await anyio.sleep(0.05)
        yield


async def advance(repository: Git, branch: str, old: str, new: str) -> bool:
    """False if the branch is no longer at `old`."""
    ref = f"refs/heads/{branch}"
    try:
        if checkout := await repository("for-each-ref", "--format=%(worktreepath)", ref):
            await Git(Path(checkout))("merge", "--quiet", "--ff-only", "--no-autostash", "--no-overwrite-ignore", new)
        else:
            await repository("update-ref", ref, new, old)
    except BideError as error:
        if await repository.commit_of(ref) != old:
            return False
        raise BideError(
            "workspace_error",
            f"The work was not merged into {branch}, and your files are untouched. {error}\n"
            "Commit or move what is in the way, then resume the ticket.",
        ) from None
    return True
