"""A turn that does `on_accept` with the snapshot that was accepted, and with nothing newer.

The merge queue does `merge` and `squash`. Such work gets this turn only to be sent back after a setback there.
"""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, nullcontext
from pathlib import Path

import anyio

from orchestrator.lifecycle.commands import Accepted, Ending
from orchestrator.runner.preparing import finish_step
from orchestrator.runner.pushing import push
from orchestrator.runner.running import RunningTurn
from orchestrator.runner.settling import send_back
from orchestrator.workspace.copying import copy_in
from orchestrator.workspace.diffs import base_of
from orchestrator.workspace.pruning import remove_workspace
from orchestrator.workspace.signing import sign
from orchestrator.workspace.worktree import Worktree

_LONGEST_SUMMARY = 20_000


async def accept(turn: RunningTurn) -> Ending:
    ticket, worktree, on_accept = turn.ticket, turn.workplace.worktree(), turn.executor.on_accept
    changes, commit = ticket.changes(), None
    if worktree and changes:
        base, commit = changes.base or await base_of(worktree, changes.snapshot), await worktree.with_its_title(changes)
        if not (ticket.lands() or ticket.hands_work_back()):
            commit = await sign(worktree.repository, commit, base)
        if note := await worktree.go_back_to(commit):
            turn.output.progress(note)
        if ticket.hands_work_back():
            return Accepted(f"handed to its parent, ticket {ticket.relatives.parent}", commit)
        if ticket.lands():
            return await send_back(turn, worktree, base, commit)
        if on_accept == "pull-request":
            return await push(turn, worktree, commit, base)
    branch = worktree.state.branch if worktree else ""
    if isinstance(on_accept, tuple):
        summary = ticket.shown_summary()[:_LONGEST_SUMMARY]
        facts = {"BIDE_TITLE": ticket.shown_title(), "BIDE_SUMMARY": summary, "BIDE_BRANCH": branch}
        return Accepted((await _run_command(turn, on_accept, facts)).rpartition("\n")[2], commit)
    return Accepted(f"kept on {branch}" if branch else "", commit)


async def _run_command(turn: RunningTurn, command: tuple[str, ...], facts: Mapping[str, str]) -> str:
    """It is the user's own, and usually needs their credentials, so it never runs in the sandbox."""
    place, worktree = turn.workplace, turn.workplace.worktree()
    await place.slot.take("ordinary")
    if not place.sandbox:
        process = await place.start_process(place.processes.locate(command), facts)
        return await finish_step("on_accept", command, process)
    async with _reviewed_files(turn, worktree) if worktree else nullcontext(place.location.folder) as folder:
        return await finish_step("on_accept", command, await place.processes.start_outside(command, folder, facts))


@asynccontextmanager
async def _reviewed_files(turn: RunningTurn, worktree: Worktree) -> AsyncIterator[Path]:
    """Check the branch out afresh. The worktree has ignored files too, such as `.venv`, which nobody reviewed."""
    location = worktree.location.for_a_trial()
    state = worktree.state.model_copy(update={"snapshot": await worktree.git("rev-parse", "HEAD")})
    try:
        await Worktree(location, state, worktree.title, sandboxed=True).create()
        await copy_in(location, turn.executor.copies, None)
        yield location.folder
    finally:
        with anyio.CancelScope(shield=True):
            await turn.workplace.end_processes()
            await anyio.to_thread.run_sync(remove_workspace, location)
