"""Chooses the branch that a ticket starts from, and plans its worktree."""

import re
from pathlib import Path

from orchestrator.git_folders import branch_being_rebased, git_folder_of, top_of
from orchestrator.lifecycle.state import TicketState, WorktreeState
from orchestrator.workspace.git.commands import Git
from orchestrator.workspace.ownership import claim_branch, claim_refs
from schemas.errors import BideError, suggest

_CHOOSE_ANOTHER = "Give the ticket a base with `edit --base BRANCH`"


class NoBase(BideError):
    """There is no branch for the ticket to start from, or to be merged into."""

    def __init__(self, message: str) -> None:
        super().__init__("workspace_error", message)


def require_folder(source: Path) -> None:
    if not source.is_dir():
        raise BideError("workspace_error", f"There is no folder {source}. Correct the repository's path in bide.toml.")


async def repository_of(project: Path) -> Git:
    """Return git for the checkout that the project is in. Raise BideError if no worktree can be made of it."""
    require_folder(project)
    git = Git(top_of(project))
    ran = await git.attempt("rev-parse", "--git-dir")
    if ran.returncode:
        said = ran.stderr.decode(errors="replace").strip()
        if "not a git repository" not in said or (git.folder / ".git").exists():
            raise BideError("workspace_error", f"git cannot read the repository at {git.folder}:\n{said}")
        raise BideError(
            "workspace_error",
            f"A worktree needs {project} to be in a git repository. Run `git init` there, "
            'or set workspace = "directory".',
        )
    return git


async def branch_checked_out(git: Git) -> str | None:
    ref = await git.maybe("symbolic-ref", "--quiet", "HEAD")
    return ref.removeprefix("refs/heads/") if ref else branch_being_rebased(git_folder_of(git.folder))


async def default_branch(git: Git, recorded: str | None) -> str:
    """Return the branch that a remote calls its default, or else the one that `bide.toml` has, or else a usual one."""
    heads = await git("for-each-ref", "--format=%(symref:lstrip=3)", "refs/remotes/origin/HEAD")
    heads = heads or await git("for-each-ref", "--format=%(symref:lstrip=3)", "refs/remotes/*/HEAD")
    if len(set(heads.split())) == 1:
        return heads.split()[0]
    if recorded:
        return recorded
    branches = await _users_branches(git)
    usual = [
        name
        for name in (await git.maybe("config", "init.defaultBranch"), "main", "master", "trunk")
        if name in branches
    ]
    return usual[0] if usual and usual[0] else branches[0] if len(branches) == 1 else "main"


async def _users_branches(git: Git) -> list[str]:
    listed = (await git("for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads")).split("\n")
    return [branch for branch in listed if branch and not re.match(r"bide[/-]\d", branch)]


async def starting_point(project: Path, wanted: str | None) -> tuple[str | None, str]:
    """Return the branch that new work starts from, and its commit. There is no branch if HEAD is detached."""
    git = await repository_of(project)
    branch = wanted or await branch_checked_out(git)
    commit = await git.tip_of(branch) if branch else await git.commit_of("HEAD")
    if commit is None and wanted:
        raise NoBase(f"{await no_such_branch(git, wanted)} {_CHOOSE_ANOTHER}, or make the branch and resume.")
    if commit is None:
        message = f"The repository {git.folder} has no commit to start a worktree from. Make one."
        raise BideError("workspace_error", message)
    await require_the_project_in(git, project, commit)
    return branch, commit


async def require_the_project_in(git: Git, project: Path, commit: str) -> None:
    subfolder = project.relative_to(git.folder).as_posix()
    if project != git.folder and await git.maybe("cat-file", "-e", f"{commit}:{subfolder}") is None:
        raise BideError(
            "workspace_error",
            f"The repository {git.folder} has no commit of anything in {subfolder}, so a worktree would not have the "
            f"project. Commit its files, or run `git init` in {project}.",
        )


async def no_such_branch(git: Git, name: str) -> str:
    """Say that the branch does not exist, and which one may be meant."""
    branches = await _users_branches(git)
    for branch in branches[:100]:
        reflog = await git.maybe("reflog", "show", "--format=%gs", f"refs/heads/{branch}") or ""
        if f"renamed refs/heads/{name} to " in reflog:
            return f"There is no branch {name}, because it was renamed to {branch}."
    if await git.maybe("for-each-ref", f"refs/remotes/*/{name}", f"refs/remotes/{name}"):
        return f"There is no branch {name} here, but a remote has it. Check it out once."
    return f"There is no branch {name}. {suggest(name, branches) if branches else ''}".strip()


async def tip_of_target(git: Git, into: str | None) -> str:
    """Return the commit of the branch that a ticket is to be merged into. Raise NoBase if there is none."""
    if into is None:
        raise NoBase(f"No branch was checked out when it started, so it has none to be merged into. {_CHOOSE_ANOTHER}.")
    if tip := await git.tip_of(into):
        return tip
    problem = await no_such_branch(git, into)
    raise NoBase(f"The work is to be merged into {into}. {problem} {_CHOOSE_ANOTHER}, or restore that branch.")


async def first_commit_of(source: Path, ticket: TicketState, usual_base: str | None) -> tuple[str | None, str]:
    """Return the ticket's base, and the commit that it would start from now."""
    into, commit = await starting_point(source, ticket.spec.base or usual_base)
    if into is None and ticket.lands():
        raise NoBase(
            "No branch is checked out (HEAD is detached), so the work would have none to be merged into. "
            f"{_CHOOSE_ANOTHER}, or check one out and resume."
        )
    if ticket.spec.start_from:
        commit = await Git(top_of(source)).commit_of(f"refs/remotes/{ticket.spec.start_from}") or ""
        if not commit:
            raise NoBase(f"There is no branch {ticket.spec.start_from} any more. {_CHOOSE_ANOTHER}, or fetch it.")
    return into, ticket.relatives.starts_from or commit


async def plan_worktree(source: Path, ticket: TicketState, into: str | None, start: str) -> WorktreeState:
    git = Git(top_of(source))
    refs, branch = await claim_refs(ticket, git, start), await claim_branch(ticket, git, start)
    return WorktreeState(branch=branch, into=into, base=start, snapshot=start, refs=refs, built_on=ticket.foundation())
