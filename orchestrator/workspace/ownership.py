"""Keeps a ticket from taking over a folder, a branch or a ref that only has its name.

Numbers are used again by another project of the same repository, and by a database that is started afresh. So whatever
a ticket makes is marked with the time at which the ticket was made: a folder in a file beside it, a ref in its reflog.
"""

import os
import re
import tempfile
from itertools import count
from pathlib import Path

from orchestrator.files import remove_folder
from orchestrator.git_folders import checkouts_by_branch, common_folder_of, point_record_at
from orchestrator.lifecycle.state import TicketState
from orchestrator.workspace.git.commands import Git
from orchestrator.workspace.location import Location


def _mark_of(ticket: TicketState) -> str:
    return f"bide: ticket {ticket.id} of {ticket.created_at.timestamp():.6f}"


def owns_folder(ticket: TicketState, location: Location) -> bool:
    """A folder from before format 0004 has no mark, and is taken for that of a ticket which has had one."""
    file = location.owner_file
    mark = file.read_text() if file.exists() else ""
    run = ticket.run
    has_had_a_turn = run.has_run or run.is_handed_over or (run.worktree is not None and run.worktree.refs != "")
    return mark == _mark_of(ticket) if mark else has_had_a_turn


def take_folder(ticket: TicketState, location: Location) -> Path | None:
    """Mark the workspace as the ticket's. If another's files were there, return where they have been put."""
    aside = None
    if not owns_folder(ticket, location):
        aside = _set_aside(location)
    if not location.owner_file.exists() or location.owner_file.read_text() != _mark_of(ticket):
        location.owner_file.write_text(_mark_of(ticket))
    return aside


def _set_aside(location: Location) -> Path | None:
    for made_again in (location.attachments_folder, location.layers_folder, location.beside("prepared")):
        remove_folder(made_again)
    found = {"workspace": location.root, "sandbox": location.sandbox_folder}
    if not any(map(os.path.lexists, found.values())):
        return None
    aside = Path(tempfile.mkdtemp(prefix=f"earlier-{location.name}-", dir=location.root.parent))
    for name, folder in found.items():
        if os.path.lexists(folder):
            folder.rename(aside / name)
    point_record_at(aside / "workspace", location.root)
    return aside


async def _made_by(ticket: TicketState, git: Git, ref: str) -> bool:
    return _mark_of(ticket) in (await git.maybe("reflog", "show", "--format=%gs", ref, "--") or "").split("\n")


async def _make(ticket: TicketState, git: Git, ref: str, commit: str) -> bool:
    """Make the ref, unless there is one of that name. Git does both in one step, so two projects cannot share it."""
    arguments = ("update-ref", "--create-reflog", "-m", _mark_of(ticket), ref, commit, "")
    if await git.maybe(*arguments) is not None:
        return True
    if await git("for-each-ref", "--count=1", ref):
        return False
    await git(*arguments)
    return True


async def claim_refs(ticket: TicketState, git: Git, commit: str) -> str:
    """Return the folder of refs for its snapshots. That is `refs/bide/12`, unless another ticket 12 has it."""
    for number in count(1):
        folder = f"refs/bide/{ticket.id}" + (f"-{number}" if number > 1 else "")
        if await git("for-each-ref", "--count=1", folder):
            if await _made_by(ticket, git, f"{folder}/start"):
                break
        elif await _make(ticket, git, f"{folder}/start", commit):
            break
    return folder


async def branch_prefix(git: Git) -> str:
    """Git cannot have both a branch called `bide` and branches that start with `bide/`."""
    return "bide-" if await git.tip_of("bide") else "bide/"


async def claim_branch(ticket: TicketState, git: Git, commit: str, wanted: str = "") -> str:
    """Make a branch for the ticket at that commit, and return its name. By default it is named for the title."""
    if not wanted:
        words = re.findall(r"[^\W_]{1,20}", ticket.shown_title().lower())[:5]
        wanted = "-".join([f"{await branch_prefix(git)}{ticket.id}", *words])[:60].rstrip("-")
    for number in count(1):
        branch = wanted if number == 1 else f"{wanted}-{number}"
        if await _make(ticket, git, f"refs/heads/{branch}", commit):
            break
        # A crash can come between making the branch and storing its name.
        is_unused = await git.tip_of(branch) == commit and not is_checked_out(git, branch)
        if is_unused and await _made_by(ticket, git, f"refs/heads/{branch}"):
            break
    return branch


async def owns_branch(ticket: TicketState, git: Git) -> bool:
    """Say whether the branch that the ticket knows of is there, and is still the one that it made."""
    state = ticket.run.worktree
    assert state is not None
    if not await git.tip_of(state.branch):
        return False
    return state.refs is None or await _made_by(ticket, git, f"refs/heads/{state.branch}")


def is_checked_out(git: Git, branch: str) -> bool:
    return branch in checkouts_by_branch(common_folder_of(git.folder), only_linked=True)
