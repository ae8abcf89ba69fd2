"""Fetches from and pushes to a remote, as the user and from their own checkout."""

from pathlib import Path

from orchestrator.workspace.git.commands import Git, UsersGit


def as_the_user(checkout: Path) -> Git:
    """Nobody is there to type a password, and a connection that has stalled must not hold a slot for ever."""
    patience = {"GIT_TERMINAL_PROMPT": "0", "GIT_HTTP_LOW_SPEED_LIMIT": "1", "GIT_HTTP_LOW_SPEED_TIME": "60"}
    return UsersGit(checkout).with_variables(patience)


async def fetch(checkout: Path, remote: str, commit: str) -> None:
    """Get that commit, unless the repository has it. None of the user's refs moves."""
    if not await Git(checkout).commit_of(commit):
        await as_the_user(checkout)("fetch", "--quiet", "--no-tags", "--no-recurse-submodules", "--", remote, commit)


async def fetch_tip(checkout: Path, remote: str, branch: str) -> str | None:
    """Return the commit that the remote's branch is at, or None if it has no such branch."""
    listed = await as_the_user(checkout)("ls-remote", "--", remote, f"refs/heads/{branch}")
    tips = {ref: commit for commit, _, ref in (line.partition("\t") for line in listed.splitlines())}
    if tip := tips.get(f"refs/heads/{branch}"):
        await fetch(checkout, remote, tip)
    return tip


async def fetch_target(checkout: Path, remote: str, branch: str) -> str | None:
    """Fetch the tip of a branch that pull requests are for, and remember it as having only accepted work."""
    if tip := await fetch_tip(checkout, remote, branch):
        await Git(checkout).maybe("update-ref", f"refs/bide/targets/{branch}", tip)
    return tip


async def accepted_tips(git: Git, branch: str | None) -> list[str]:
    """Return the tip of the user's branch, and that of the remote's as bide last saw it, where there is one."""
    tips = [await git.tip_of(branch), await git.commit_of(f"refs/bide/targets/{branch}")] if branch else []
    return [tip for tip in tips if tip]


async def push(checkout: Path, remote: str, branch: str, commit: str, in_place_of: str | None) -> None:
    """It fails if the remote's branch is no longer at `in_place_of`, so nobody else's commit is lost."""
    lease = f"--force-with-lease=refs/heads/{branch}:{in_place_of or ''}"
    await as_the_user(checkout)(
        "push", "--quiet", "--no-follow-tags", lease, "--", remote, f"{commit}:refs/heads/{branch}"
    )
