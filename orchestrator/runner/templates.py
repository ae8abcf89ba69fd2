"""Finds the template that a sandboxed workspace is to start from, and builds it if there is none yet."""

import time
from collections.abc import Awaitable, Callable
from dataclasses import replace

import anyio

from orchestrator.files import copy_whole, locked
from orchestrator.runner.workplace import Workplace
from orchestrator.workspace.branches import starting_point
from orchestrator.workspace.templates import Series, Template, dependency_folders
from orchestrator.workspace.worktree import Worktree
from schemas.errors import BideError

Prepare = Callable[[Workplace], Awaitable[None]]
"""Does `copy` and `prepare` in a workspace, with no template."""
_MOST_TRIED = 4


async def template_for(place: Workplace, series: Series, prepare: Prepare) -> Template:
    """Raises BideError if `prepare` fails on the user's own commit."""
    commit, asked_at = await _users_commit(place), time.time()
    copied = await anyio.to_thread.run_sync(series.copied)
    if template := await _find(series, commit, copied):
        return template
    failure = series.folder / f"failed-on-{commit}"
    place.slot.give_up()
    async with locked(series.folder / "lock"):
        if template := await _find(series, commit, copied):
            return template
        # Those that waited for it would only fail in the same way, one after another.
        if failure.exists() and failure.stat().st_mtime >= asked_at:
            raise BideError("workspace_error", failure.read_text())
        try:
            return await _build(place, series, commit, copied, prepare)
        except BideError as error:
            failure.write_text(error.message)
            raise


async def _users_commit(place: Workplace) -> str | None:
    """Return the newest commit of the user's branch that the work has. Nothing on it is unreviewed."""
    worktree = place.worktree()
    if worktree is None:
        return None
    git, state = worktree.repository, worktree.state
    tip = await git.tip_of(state.into) if state.into else None
    tip = tip or (await starting_point(place.location.source, None))[1]
    return await git.maybe("merge-base", tip, state.snapshot) or tip


async def _find(series: Series, commit: str | None, copied: str) -> Template | None:
    for template in series.newest_first()[:_MOST_TRIED]:
        if template.copied == copied and await series.suits(template, commit):
            series.mark_as_used(template)
            return template
    return None


async def _build(place: Workplace, series: Series, commit: str | None, copied: str, prepare: Prepare) -> Template:
    """Its dependencies are installed afresh, so none stays that has been dropped. Its caches are the last one's."""
    location, work = series.location, series.location.folders.work
    worktree = Worktree.for_a_trial(location, commit, sandboxed=True) if commit else None
    builder = replace(place, location=location, worktree=lambda: worktree)
    assert builder.sandbox is not None
    await place.slot.take("heavy")
    place.output.progress(f"Making a template{f' on {commit[:12]}' if commit else ''}, for tickets to start from")
    async with builder.thrown_away_afterwards(is_users_own=True):
        for last in series.newest_first()[:1]:
            series.mark_as_used(last)
            for layer in (layer for layer in last.layers if layer.inside == "home"):
                cache = layer.place_in(location)
                cache.parent.mkdir(parents=True, exist_ok=True)
                await anyio.to_thread.run_sync(copy_whole, work / last.folder / str(layer.number), cache)
        await prepare(builder)
        dependencies = await dependency_folders(location, worktree.git) if worktree else []
        return await anyio.to_thread.run_sync(series.store, commit, copied, dependencies, builder.sandbox.home.links)
