"""Signs a ticket's commits once they are accepted, where git is set to sign.

Nothing is signed earlier. A sandbox cannot reach the user's key, and a signature says that the user stands behind it.
"""

from orchestrator.workspace.git.commands import Git
from schemas.errors import BideError

_OTHER_PEOPLES = ("--exclude=bide/*", "--exclude=bide-[0-9]*", "--branches", "--remotes", "--tags")


async def sign(git: Git, commit: str, base: str) -> str:
    """Return the same history, with a signature on each commit since `base` that no branch of the user's has."""
    if await git.maybe("config", "--type=bool", "commit.gpgsign") != "true":
        return commit
    author = await git.as_author()
    listed = await git("rev-list", "--reverse", "--topo-order", "--parents", commit, "--not", base, *_OTHER_PEOPLES)
    replaced: dict[str, str] = {}
    for old, *parents in (row.split() for row in listed.split("\n") if row):
        headers, _, message = (await git.attempt("cat-file", "commit", old)).stdout.partition(b"\n\n")
        if b"\ngpgsig" not in headers or any(parent in replaced for parent in parents):
            replaced[old] = await _signed_copy(author, old, [replaced.get(it, it) for it in parents], message)
    return replaced.get(commit, commit)


async def _signed_copy(git: Git, commit: str, parents: list[str], message: bytes) -> str:
    facts = await git("show", "--no-patch", "--no-show-signature", "--date=raw", "--format=%an%n%ae%n%ad", commit)
    names = ("GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_AUTHOR_DATE")
    git = git.with_variables(dict(zip(names, facts.split("\n"), strict=True)))
    try:
        return await git("commit-tree", "-S", f"{commit}^{{tree}}", *(f"-p{it}" for it in parents), stdin=message)
    except BideError as error:
        raise BideError(
            "workspace_error",
            f"The work could not be signed, though commit.gpgsign is set. {error}\n"
            "Unlock your key so that git needs no passphrase, then resume the ticket.",
        ) from None
