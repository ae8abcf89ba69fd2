"""Gathers the evidence for a review: what the diff shows, whether its tests notice it, and the files that it brings."""

import os
import re
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import anyio

from orchestrator.config.settings import Check
from orchestrator.lifecycle.masking import for_people
from orchestrator.sandbox.untrusted import UntrustedFolder
from orchestrator.turn.place.trials import results_on_the_base, try_on
from orchestrator.turn.running import RunningTurn
from orchestrator.workspace import evidence
from orchestrator.workspace.diffs import changes_of, diff_text, paths_from_the_top
from orchestrator.workspace.git.merges import merge
from orchestrator.workspace.location import tickets_with_workspaces
from orchestrator.workspace.worktree import Worktree
from schemas.attachments import FOLDER, LARGEST, MOST, Upload, image_type
from schemas.diffs import read_diff
from schemas.errors import BideError
from schemas.work import Changes, CheckResult, Diff

_ONLY_READS_THE_CODE = re.compile(
    r"(?i)\b(lint\w*|ruff|flake8|eslint|biome|mypy|pyright|tsc|type-?checks?|types|fmt|format\w*|prettier|clippy|vet|build)\b"
)


def _checks_that_run_tests(turn: RunningTurn) -> dict[str, Check]:
    """A linter can fail on a test file too, which would show nothing about the tests."""
    checks, found = turn.project.config.current().settings.checks, {}
    for name in (name for name in turn.executor.checks if name in checks):
        check = checks[name]
        words = " ".join([name, *(check.command or ())])
        seems_to = re.search("(?i)test|spec", words) or not _ONLY_READS_THE_CODE.search(words)
        if check.command and (seems_to if check.tests is None else check.tests):
            found[name] = check
    return found


def _tests_among(turn: RunningTurn, paths: Sequence[str]) -> set[str]:
    patterns = {check.tests for check in _checks_that_run_tests(turn).values()} or {None}
    return {path for each in patterns for path in evidence.tests_among(paths, each)}


async def examine(turn: RunningTurn, worktree: Worktree, snapshot: str) -> tuple[Changes, Diff]:
    """Describe the work in a snapshot that has just been taken, with the evidence that its diff gives."""
    changes, diff = await changes_of(worktree, snapshot, turn.ticket.run.landing)
    checks, top = turn.project.config.current().settings.checks, worktree.location.subfolder
    commands = [turn.executor.prepare or (), *(checks[it].command or () for it in turn.executor.checks if it in checks)]
    tests = {os.path.normpath(top / path): path for path in _tests_among(turn, changes.paths)}

    def read() -> dict[str, object]:
        weakened = evidence.weakened(read_diff(diff.whole), tests)
        return {
            "weakened_tests": {tests.get(path, path): what for path, what in weakened.items()},
            "sensitive": evidence.sensitive_among(changes.paths, commands),
        }

    return changes.model_copy(update=await anyio.to_thread.run_sync(read)), diff


async def with_what_its_tests_notice(turn: RunningTurn, changes: Changes, results: Sequence[CheckResult]) -> Changes:
    landing = turn.ticket.run.landing
    if changes.as_approved and landing:
        notice, why = landing.approved.tests_notice, landing.approved.why_tests_notice
    else:
        notice, why = await _try_its_tests_alone(turn, changes, results)
    return changes.model_copy(update={"tests_notice": notice, "why_tests_notice": why})


async def _try_its_tests_alone(
    turn: RunningTurn, changes: Changes, results: Sequence[CheckResult]
) -> tuple[bool | None, str]:
    checks, place, worktree = _checks_that_run_tests(turn), turn.workplace, turn.workplace.worktree()
    tests = _tests_among(turn, changes.paths)
    if not (checks and worktree and changes.base):
        return None, "none of the checks runs tests"
    if not all(result.passed for result in results):
        return None, "its checks fail"
    if tests == set(changes.paths):
        return False, "it changes nothing but tests" if tests else "it changes nothing"
    commit = await _base_with(worktree, changes.model_copy(update={"paths": tuple(tests)})) if tests else None
    if commit is None:
        files = read_diff(await diff_text(worktree, changes.base, changes.snapshot))
        if evidence.adds_tests_amid_code(files):
            return None, "they are in the same files as its code"
        return False, "it adds no test and changes none"
    place.slot.let_others_go_first()
    before = await results_on_the_base(place, checks, changes.base, turn.ticket.created_at, turn.project.clock)
    if len(before) < len(checks) or not all(result.passed for result in before.values()):
        is_red = any(not result.passed for result in before.values())
        return None, "the checks fail on its base" if is_red else "its base could not be prepared"
    await place.end_processes()
    place.slot.give_up()
    after = await try_on(place, checks, commit, "its base, with only its tests")
    if any(not result.passed and not result.was_cut_short for result in after):
        return True, "they fail without the rest of it"
    if after and all(result.passed for result in after):
        return False, "its tests pass without the rest of it"
    return None, "they could not be run to their end without the rest of it"


async def _base_with(worktree: Worktree, changes: Changes) -> str | None:
    """Return a commit of the base with those files as the work has them. One that the work deletes stays."""
    git, wanted = worktree.repository, paths_from_the_top(changes, worktree.location)
    assert changes.base is not None
    listed = await git.names("diff-tree", "-r", "--no-renames", "--diff-filter=d", changes.base, changes.snapshot)
    rows = [(facts.split(), path) for facts, path in zip(listed[::2], listed[1::2], strict=True) if path in wanted]
    if not rows:
        return None
    with tempfile.TemporaryDirectory() as scratch:
        apart = git.with_variables({"GIT_INDEX_FILE": os.path.join(scratch, "index")})
        await apart("read-tree", changes.base)
        entries = "".join(f"{facts[1]} {facts[3]}\t{path}\0" for facts, path in rows)
        await apart("update-index", "-z", "--index-info", stdin=entries.encode(errors="surrogateescape"))
        return await worktree.commit(await apart("write-tree"), [changes.base], "Only the tests")


async def leave_out_attachments(turn: RunningTurn) -> None:
    """Have git ignore the folder for attachments, and mark it as a cache, which is cleared with the workspace."""
    worktree, location = turn.workplace.worktree(), turn.workplace.location
    folder = location.folder / FOLDER
    if worktree is None or folder.is_symlink() or not folder.is_dir():
        return
    with suppress(BideError, OSError):
        # Some projects keep files of their own under that name, and a change to those is work.
        if not await worktree.repository.names("ls-tree", worktree.state.base, "--", str(location.subfolder / FOLDER)):
            UntrustedFolder(folder).write(".gitignore", b"*\n")
            UntrustedFolder(folder).write("CACHEDIR.TAG", b"Signature: 8a477f597d28d172789f06886806bc55\n")


def take_attachments(turn: RunningTurn, paths: Sequence[str]) -> tuple[Upload, ...]:
    """Read the files that a report names. Call it only once the turn's processes are gone."""
    uploads = list[Upload]()
    for written in dict.fromkeys(paths):
        try:
            if len(uploads) == MOST:
                raise ValueError(f"A report can have {MOST} attachments.")
            uploads.append(_read(turn, written))
        except (BideError, OSError, ValueError) as error:
            turn.output.progress(f"{written:.200} was not attached. {error}")
    return tuple(uploads)


def _read(turn: RunningTurn, written: str) -> Upload:
    workspace = turn.workplace.location.folder.resolve()
    path = Path(os.path.normpath(workspace / written))
    if not path.is_relative_to(workspace):
        raise ValueError("It is outside the workspace.")
    if os.path.realpath(path) != str(path):
        raise ValueError("Its path has a link in it.")
    file = UntrustedFolder(workspace).open(str(path.relative_to(workspace))) if path.is_file() else None
    if file is None:
        raise ValueError("It is not an ordinary file that can be read." if path.exists() else "There is no such file.")
    with file:
        upload = Upload(path.name, file.read(LARGEST + 1))
    if turn.ticket.secrets and not image_type(upload.content):
        masked = for_people(upload.content.decode(errors="surrogateescape"), turn.ticket.secrets)
        return Upload(path.name, masked.encode(errors="surrogateescape"))
    return upload


async def rivals_of(turn: RunningTurn, changes: Changes) -> tuple[int, ...]:
    """Files that bide settles by itself, such as a changelog, do not count."""
    ticket, store, location = turn.ticket, turn.project.store, turn.workplace.location
    worktree, keep_both = turn.workplace.worktree(), turn.keep_both()
    assert worktree is not None
    own = {path for path in paths_from_the_top(changes, location) if not keep_both.covers(path)}
    found = []
    with suppress(BideError):
        numbers = await store.queue.still_open(tickets_with_workspaces(location.folders)) if own else []
        for other in await store.reads.some(set(numbers) - {ticket.id}):
            theirs = other.changes()
            if theirs and (other.spec.repo, other.target()) == (ticket.spec.repo, ticket.target()):
                shared = own & paths_from_the_top(theirs, location)
                if (
                    shared
                    and shared & (await merge(worktree.repository, changes.snapshot, theirs.snapshot)).conflicts.keys()
                ):
                    found.append(other.id)
    return tuple(found)
