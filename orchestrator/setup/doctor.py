"""Checks of the set-up. Each says what is wrong and what to do, and none calls a model."""

import os
import re
import shutil
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import anyio
from rich.filesize import decimal

from executors.protocol import Executor, LaunchError, Locate
from executors.sandbox import is_a_secret
from orchestrator.config.config import Config
from orchestrator.config.loading import load_config
from orchestrator.config.settings import Settings
from orchestrator.files import folder_at, size_of
from orchestrator.folders import Folders
from orchestrator.git_folders import top_of
from orchestrator.landing.target import operation_on
from orchestrator.lifecycle.state import TicketState
from orchestrator.machine import disks_of
from orchestrator.processes.programs import locate
from orchestrator.sandbox.backends.choosing import can_nest, this_system, try_sandbox
from orchestrator.sandbox.confinement import SandboxError
from orchestrator.sandbox.home import passed_on
from orchestrator.service.service import Service
from orchestrator.setup.rehearsal import Finding, has_something_to_run, rehearse, repositories_in_use, try_everyday_work
from orchestrator.workspace.branches import require_folder, starting_point, tip_of_target
from orchestrator.workspace.copying import matches
from orchestrator.workspace.git import repair
from orchestrator.workspace.git.commands import Git
from orchestrator.workspace.git.merges import OLDEST_GIT
from orchestrator.workspace.git.submodules import submodules_of
from orchestrator.workspace.worktree import Worktree
from schemas.errors import BideError

SourceCheck = Callable[[Settings, Locate], Iterable[Finding]]
"""A source's check of its own settings."""
TrySources = Callable[[Service], AsyncIterator[Finding]]


async def examine(
    folder: Path, source_checks: Sequence[SourceCheck], try_sources: TrySources, run: bool
) -> AsyncIterator[Finding]:
    """With `run`, `prepare` and the checks are run for real, which can take minutes."""
    try:
        config = load_config(folder, {})
    except BideError as error:
        yield Finding("configuration", "problem", error.message)
        return
    if config.executors:
        yield Finding("configuration", "ok", f"Executors: {', '.join(config.executors)}.")
    else:
        yield Finding("configuration", "problem", "There is no executor. Add an [executors.NAME] table to bide.toml.")
    folders, with_worktrees = None, []
    try:
        async with Service.open(folder) as service:
            folders = service.folders
            yield await _policy(service)
            name = await service.admin.verify_database()
            yield Finding("database", "ok", f"{sum((await service.tickets.counts()).values()):,} tickets in {name}")
            with_worktrees = await service.workspaces.open_tickets_with_worktrees()
            async for finding in try_sources(service):
                yield finding
    except BideError as error:
        yield Finding("database", "problem", error.message)
    async for finding in _repositories(folder, config):
        yield finding
    if folders:
        async for finding in examine_worktrees(folders, with_worktrees):
            yield finding
        yield await anyio.to_thread.run_sync(_disk, folders)
    if any(executor.sandbox for executor in config.executors.values()):
        yield await _sandbox(folder, config, run)
        nests = await can_nest(this_system())
        for name, executor in config.executors.items():
            for warning in _about_its_sandbox(folder, executor, nests):
                yield Finding(f"executor {name}", "warning", warning)
    for name, executor in config.executors.items():
        for finding in _executor(folder, config, f"executor {name}", executor):
            yield finding
    for check in source_checks:
        for finding in check(config.settings, partial(locate, workspace=folder, project=folder, env=os.environ)):
            yield finding
    for finding in _without_checks(folder, config):
        yield finding
    if run and folders:
        async for finding in rehearse(folders, config):
            yield finding
    elif not run and any(
        has_something_to_run(config, config.executor_in(name, repo))
        for name in config.executors
        for repo in repositories_in_use(folder, config)
    ):
        yield Finding("checks", "warning", "`prepare` and the checks have not been run. Add --run to try them.")


async def _repositories(folder: Path, config: Config) -> AsyncIterator[Finding]:
    if not any(executor.workspace == "worktree" for executor in config.executors.values()):
        return
    for repo in repositories_in_use(folder, config):
        executors = [config.executor_in(name, repo) for name in config.executors]
        if any(executor.on_accept == "pull-request" for executor in executors) and not config.remote_for(repo):
            text = f"No source opens them for {repo or 'this repository'}. Add one of the kind github."
            yield Finding("pull requests", "problem", text)
        async for finding in examine_repository(
            folder_at(folder, config.path_of(repo)), config.base_of(repo), executors
        ):
            yield replace(finding, subject=f"repository {repo}") if repo else finding


async def _policy(service: Service) -> Finding:
    try:
        policy, examples = await service.policy.check(None)
    except BideError as error:
        return Finding("policy", "problem", error.message)
    failing = [str(number) for number, (example, verdict) in enumerate(examples, 1) if verdict.word != example.expect]
    if failing:
        text = f"{len(failing)} of its examples fail (number {', '.join(failing)}). Correct them, or the rules."
        return Finding("policy", "problem", text)
    return Finding("policy", "ok", f"{len(policy.rules)} rules, and its {len(examples)} examples pass.")


def _disk(folders: Folders) -> Finding:
    workspaces = size_of(*(folders.work / name for name in ("workspaces", "sandboxes", "layers", "attachments")))
    text = (
        f"Workspaces take {decimal(workspaces)} and templates {decimal(size_of(folders.work / 'templates'))}, in "
        f"{folders.work}. The data takes {decimal(size_of(folders.data))}."
    )
    disk = min(disks_of(folders), key=lambda disk: disk.free)
    if disk.free >= disk.low_mark:
        return Finding("disk", "ok", f"{text} {decimal(disk.free)} is free.")
    advice = f"Only {decimal(disk.free)} is free. Prune the workspaces, or free other space."
    return Finding("disk", "problem" if disk.is_full else "warning", f"{text} {advice}")


def _without_checks(folder: Path, config: Config) -> Iterator[Finding]:
    """A project that has checks is warned only about work that could be merged without them."""
    for repo in repositories_in_use(folder, config):
        executors = {name: config.executor_in(name, repo) for name in config.executors}
        names = [
            name
            for name, executor in executors.items()
            if not executor.checks and (executor.workspace == "worktree" or not config.settings.checks)
        ]
        if names:
            whose = ", ".join(names) + (f" in {repo}" if repo else "")
            yield Finding("checks", "warning", f"No check tests the work of {whose}. Add one to bide.toml.")


def _about_its_sandbox(folder: Path, executor: Executor, nests: bool) -> Iterator[str]:
    if executor.sandbox is None:
        return
    yield from executor.sandbox_warnings(folder, nests)
    given = {**passed_on(os.environ, executor.sandbox.env), **executor.env_for_its_processes()}
    if secrets := [name for name, value in given.items() if is_a_secret(name, value)]:
        yield f"bide.toml puts these secrets inside its sandbox: {', '.join(secrets)}."


async def _sandbox(folder: Path, config: Config, run: bool) -> Finding:
    system = this_system()
    try:
        await try_sandbox(system)
        if run:
            await try_everyday_work(folder, {name: it for name, it in config.executors.items() if it.sandbox})
    except SandboxError as error:
        return Finding("sandbox", "problem", str(error))
    passed = f"A trial run in {system.name} was confined."
    return Finding("sandbox", "warning" if system.caveat else "ok", f"{passed} {system.caveat}".strip())


def _executor(folder: Path, config: Config, subject: str, executor: Executor) -> Iterator[Finding]:
    find = partial(locate, workspace=folder, project=folder, env={**os.environ, **executor.env})
    try:
        would_run = executor.check_setup(folder, find)
        for command in _commands_to_find(config, executor):
            find(command)
        yield Finding(subject, "ok", f"{executor.kind}: {would_run}")
    except LaunchError as error:
        yield Finding(subject, "problem", str(error))
    for warning in executor.setup_warnings(folder):
        yield Finding(subject, "warning", warning)
    for pattern in executor.copies:
        if not matches(folder, pattern):
            yield Finding(subject, "warning", f"copy: nothing in the project matches {pattern}")


def _commands_to_find(config: Config, executor: Executor) -> list[Sequence[str]]:
    """If there is a `prepare`, it may bring the later commands into the workspace, so those need not exist yet."""
    if executor.prepare:
        return [executor.prepare]
    commands = [config.settings.checks[name].command for name in executor.checks]
    if isinstance(executor.on_accept, tuple):
        commands.append(executor.on_accept)
    return [command for command in commands if command]


def _numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)[:2]]


async def examine_repository(folder: Path, base: str | None, executors: Sequence[Executor]) -> AsyncIterator[Finding]:
    git = Git(top_of(folder))
    try:
        require_folder(folder)
        version = await git("version")
        if _numbers(version) < _numbers(OLDEST_GIT):
            yield Finding("git", "problem", f"This is {version}. Install {OLDEST_GIT} or later.")
            return
        branch, commit = await starting_point(folder, base)
    except BideError as error:
        yield Finding("git", "problem", error.message)
        return
    if branch:
        yield Finding("git", "ok", f"New worktrees start from the last commit of {branch}.")
    else:
        merges = any(executor.on_accept in ("merge", "squash") for executor in executors)
        text = "No branch is checked out, so new work has none to merge into. Check one out, or submit with a base."
        yield Finding("git", "problem" if merges else "warning", text)
    if branch and (command := operation_on(git.folder, branch)):
        yield Finding("git", "warning", f"A `git {command}` on {branch} is unfinished. Accepted work waits for it.")
    if await git.tip_of("bide"):
        yield Finding("git", "warning", "There is a branch called bide, so tickets' branches start with `bide-`.")
    for lock in repair.users_stale_locks(git.folder):
        yield Finding("git", "problem", f"{lock} was left by a git that is no longer running. Remove it.")
    if empty := [path for path in await submodules_of(git, commit) if not (git.folder / path / ".git").exists()]:
        text = f"Worktrees will lack the submodules {', '.join(empty)}. Run `git submodule update --init --recursive`."
        yield Finding("git", "warning", text)
    uses_lfs = await git.maybe("--no-literal-pathspecs", "grep", "-l", "filter=lfs", commit, "--", "*.gitattributes")
    if uses_lfs and not (shutil.which("git-lfs") and await git.maybe("config", "filter.lfs.clean")):
        text = "The repository uses Git LFS, which is not set up here. Install it, and run `git lfs install`."
        yield Finding("git", "problem", text)


async def examine_worktrees(folders: Folders, tickets: Sequence[TicketState]) -> AsyncIterator[Finding]:
    """Mend what can be mended in the worktrees of these tickets, and report the rest."""
    for ticket in tickets:
        worktree, subject = Worktree.of(folders, ticket), f"ticket {ticket.id}"
        try:
            if not worktree.is_half_made_or_gone() and await worktree.reconnect():
                yield Finding(subject, "ok", "Its worktree had lost its link to the repository, and has it again.")
            if ticket.lands():
                await tip_of_target(worktree.repository, worktree.state.into)
        except BideError as error:
            yield Finding(subject, "problem", error.message)
