"""Does `copy` and `prepare` in a new workspace. In a sandbox, `prepare` finds most of its work done by a template."""

import re
import shlex
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import nullcontext
from dataclasses import replace
from datetime import timedelta

import anyio

from executors.protocol import Process
from orchestrator.files import copy_whole, locked, remove_folder
from orchestrator.sandbox import layers
from orchestrator.turn.place.workplace import Workplace
from orchestrator.workspace.branches import starting_point
from orchestrator.workspace.copying import copy_in
from orchestrator.workspace.generated import Preparation
from orchestrator.workspace.git.remotes import accepted_tips
from orchestrator.workspace.templates import Series, Template, dependency_folders, has_dependencies, template_in_use
from orchestrator.workspace.worktree import Worktree
from schemas.errors import BideError
from schemas.text.durations import roughly

SECONDS_BEFORE_A_SIGN_OF_LIFE = 10.0
_MOST_SECONDS_BETWEEN_SIGNS = 120.0
SECONDS_BEFORE_EACH_RETRY = (2.0, 10.0)
_A_DOWNLOAD_BROKE = re.compile(
    r"(?i)timed out\b|(network|socket|read|connect\w*|request|i/o|http)[ _]?timeout|timeouterror|ETIMEDOUT|ECONNRESET"
    r"|connection (was )?(reset|aborted|broken)|socket hang up|\b(429 too many|502 bad gateway|503 service unavailable)"
)
_FROM_THE_CACHE = {"UV_OFFLINE": "1", "npm_config_prefer_offline": "true"}
"""Without these, an installer that has all that it needs would still ask its index what is new."""


async def prepare_once(place: Workplace) -> None:
    executor, location, preparation = place.executor, place.location, Preparation(place.location)
    in_use = template_in_use(location)
    if in_use and not (location.folders.work / in_use.folder).exists() and any(it.is_overlaid for it in in_use.layers):
        await anyio.to_thread.run_sync(remove_folder, location.layers_folder)
        preparation.mark_as_not_done()
    elif in_use and not place.sandbox:
        await layers.make_real(location)
    if not (executor.prepare or executor.copies) or preparation.is_done:
        return
    series = Series(location, executor)
    template = await _template(place, series) if place.sandbox and executor.prepare else None
    worktree = place.worktree()
    if executor.prepare and preparation.was_done_elsewhere:
        await _remove_dependencies(place)
    async with preparation.attempt(worktree.git if worktree else None):
        if template:
            await _copy(place)
            await _prepare_from(template, series, place)
        else:
            await _prepare_alone(place)


async def _remove_dependencies(place: Workplace) -> None:
    """Remove them from a workspace that has moved. They name their old path, and most installers would not notice."""
    root, worktree = place.location.root, place.worktree()
    if worktree:
        folders = [root / name for name in await dependency_folders(place.location, worktree.git)]
    else:
        # No git says what is work here, so only the usual place is cleared.
        folders = [folder for folder in root.iterdir() if has_dependencies(folder)]
    for folder in folders:
        await anyio.to_thread.run_sync(remove_folder, folder)


async def _template(place: Workplace, series: Series) -> Template | None:
    assert place.sandbox is not None
    try:
        return await template_for(place, series, _prepare_alone)
    except BideError:
        # Work that has been done here may mend what is wrong with the user's commit.
        if place.sandbox.has_only_users_files:
            raise
        return None


async def _copy(place: Workplace) -> None:
    worktree = place.worktree()
    for pattern in await copy_in(place.location, place.executor.copies, worktree.git if worktree else None):
        place.output.progress(f"copy: nothing in the project matches {pattern}")


async def _prepare_alone(place: Workplace) -> None:
    await _copy(place)
    await _run_prepare(place, {})


async def _prepare_from(template: Template, series: Series, place: Workplace) -> None:
    """Try the cheapest way first. One that fails where the template had succeeded is not tried on it again."""
    assert place.sandbox is not None
    location, worktree = place.location, place.worktree()
    failed = location.folders.work / template.folder / "failed-ways"
    is_alike = await series.suits(template, worktree.state.snapshot if worktree else None)
    has_dependencies = any(layer.inside == "workspace" for layer in template.layers)
    ways = [way for way, is_worth_trying in (("offline", is_alike), ("shared", has_dependencies)) if is_worth_trying]
    ways = [way for way in ways if not (failed / way).exists()]
    # From here on it counts as in use, and is not cleared away however long the wait for a slot is.
    await layers.reserve(template, location)
    await place.slot.take("heavy")
    await layers.start_from(template, location, place.sandbox.system, with_dependencies=bool(ways))
    tried = []
    for way in ways:
        try:
            await _run_prepare(place, _FROM_THE_CACHE if way == "offline" else {})
            break
        except BideError as error:
            if not _broke_off(error):
                tried.append(way)
    else:
        if ways:
            place.output.progress("That failed on the template's dependencies, so it installs its own")
        await layers.do_without_dependencies(location)
        await _run_prepare(place, {})
    for way in tried if is_alike else ():
        failed.mkdir(exist_ok=True)
        (failed / way).touch()


async def _run_prepare(place: Workplace, env: Mapping[str, str]) -> None:
    command = place.executor.prepare
    if command is None:
        return
    await place.slot.take("heavy")
    place.output.progress(f"Preparing its workspace: {shlex.join(command)}")
    for seconds in (*SECONDS_BEFORE_EACH_RETRY, None):
        try:
            return await _run_once(place, command, env)
        except BideError as error:
            if seconds is None or not _broke_off(error):
                raise
        finally:
            await place.end_processes()
        place.output.progress(f"A download broke off, so it tries again in {roughly(timedelta(seconds=seconds))}")
        await anyio.sleep(seconds)


def _broke_off(error: BideError) -> bool:
    return _A_DOWNLOAD_BROKE.search(error.message.partition("\n")[2]) is not None


async def _run_once(place: Workplace, command: tuple[str, ...], env: Mapping[str, str]) -> None:
    """Its output goes to history as it comes. Many installers print nothing for minutes, so the time does too."""
    with place.sandbox.preparing() if place.sandbox else nullcontext():
        process = await place.start_process(place.processes.locate(command), env)
        started, interval = time.monotonic(), SECONDS_BEFORE_A_SIGN_OF_LIFE
        while not await _ends_within(process, interval):
            # The program has said nothing, so this must not put off the limit on silence.
            place.output.remark(f"Still preparing, after {roughly(timedelta(seconds=time.monotonic() - started))}")
            interval = min(interval * 2, _MOST_SECONDS_BETWEEN_SIGNS)
        await finish_step("prepare", command, process)


async def _ends_within(process: Process, seconds: float) -> bool:
    with anyio.move_on_after(seconds):
        await process.wait()
        return True
    return False


async def finish_step(name: str, command: tuple[str, ...], process: Process) -> str:
    """Wait for one of the commands in bide.toml, and return the last of its output. Raise BideError if it fails."""
    if status := await process.wait():
        raise BideError(
            "workspace_error",
            f"{name} (`{shlex.join(command)}`) exited with status {status}. Correct that, then resume the ticket.\n"
            + process.tail(),
        )
    return process.tail()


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
    tips = await accepted_tips(git, state.into) or [(await starting_point(place.location.source, None))[1]]
    return await git.maybe("merge-base", state.snapshot, *tips) or tips[0]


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
