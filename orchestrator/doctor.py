"""Checks of the set-up. Each says what is wrong and what to do, and none starts an agent or calls a model."""

import os
import re
import sys
from collections.abc import AsyncIterator, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from executors.acp.allowlists import allow_lists
from executors.acp.executor import Acp
from executors.llm.executor import Llm
from executors.protocol import Executor, LaunchError
from executors.python.executor import Python
from executors.python.loading import split_target
from executors.shell import Shell
from executors.stdio import Stdio
from orchestrator.api.backend import Backend
from orchestrator.api.policies import Policies
from orchestrator.config import Config, ConfigFile
from orchestrator.notifications import Undelivered, service
from orchestrator.runner.programs import locate
from orchestrator.runner.sandbox.confinement import SandboxError
from orchestrator.runner.sandbox.trial import this_system, try_sandbox
from orchestrator.workspace.git import Git, check_repository
from schemas.errors import BideError

_OLDEST_GIT = (2, 27)


@dataclass(frozen=True)
class Finding:
    subject: str
    status: Literal["ok", "warning", "problem"]
    text: str


async def examine(folder: Path) -> AsyncIterator[Finding]:
    try:
        config = ConfigFile(folder, {}).current()
    except BideError as error:
        yield Finding("configuration", "problem", error.message)
        return
    if config.executors:
        yield Finding("configuration", "ok", f"Executors: {', '.join(config.executors)}.")
    else:
        yield Finding("configuration", "problem", "There is no executor. Add an [executors.NAME] table to bide.toml.")
    try:
        async with Backend.open(folder) as app:
            yield await _policy(app)
            await app.project.store.verify()
            yield Finding(
                "database",
                "ok",
                f"{sum((await app.project.store.reads.counts()).values()):,} tickets in {app.project.store.name}",
            )
    except BideError as error:
        yield Finding("database", "problem", error.message)
    if any(executor.workspace == "worktree" for executor in config.executors.values()):
        yield await _git(folder)
    if any(executor.sandbox for executor in config.executors.values()):
        yield await _sandbox()
    for name, executor in config.executors.items():
        for finding in _executor(folder, config, f"executor {name}", executor):
            yield finding
    for name, target in config.settings.notify.items():
        try:
            if target.command:
                locate(target.command, folder, folder, os.environ)
            else:
                service(target)
            yield Finding(f"notify {name}", "ok", "It is well formed. Nothing was sent.")
        except (LaunchError, Undelivered) as error:
            yield Finding(f"notify {name}", "problem", str(error))


async def _policy(app: Backend) -> Finding:
    try:
        policy, examples = await Policies(app.project).check(None)
    except BideError as error:
        return Finding("policy", "problem", error.message)
    if failing := sum(verdict.word != example.expect for example, verdict in examples):
        return Finding("policy", "problem", f"{failing} of its examples fail. See which: bide policy check")
    return Finding("policy", "ok", f"{len(policy.rules)} rules, and its {len(examples)} examples pass.")


async def _git(folder: Path) -> Finding:
    git = Git(folder)
    try:
        version = await git("version")
        if tuple(map(int, re.findall(r"\d+", version)[:2])) < _OLDEST_GIT:
            return Finding("git", "problem", f"This is {version}. Install 2.27 or later.")
        await check_repository(folder)
    except BideError as error:
        return Finding("git", "problem", error.message)
    if branch := await git.maybe("symbolic-ref", "--quiet", "--short", "HEAD"):
        return Finding("git", "ok", f"New worktrees start from the last commit of {branch}.")
    return Finding("git", "warning", "No branch is checked out, so new work has none to merge into. Check one out.")


async def _sandbox() -> Finding:
    system = this_system()
    try:
        await try_sandbox(system)
    except SandboxError as error:
        return Finding("sandbox", "problem", str(error))
    passed = f"A trial run in {system.name} was confined."
    return Finding("sandbox", "warning" if system.caveat else "ok", f"{passed} {system.caveat}".strip())


def _executor(folder: Path, config: Config, subject: str, executor: Executor) -> Iterator[Finding]:
    env = {**os.environ, **executor.env}
    try:
        found = _runs(folder, executor, env)
        for command in _other_commands(config, executor):
            locate(command, folder, folder, env)
        yield Finding(subject, "ok", f"{executor.kind}: {found}")
    except LaunchError as error:
        yield Finding(subject, "problem", str(error))
    if isinstance(executor, Acp):
        try:
            yield from (Finding(subject, "warning", text) for text in allow_lists(executor.agent, folder, env))
        except (OSError, ValueError) as error:
            yield Finding(subject, "warning", str(error))


def _runs(folder: Path, executor: Executor, env: dict[str, str]) -> str:
    """What the executor would run. Raises LaunchError if it could not."""
    match executor:
        case Acp():
            return executor.locate(lambda command: locate(command, folder, folder, env))[0]
        case Llm():
            return executor.connect().model_name
        case Shell() | Stdio():
            return locate(executor.command, folder, folder, env)[0]
        case Python():
            source, _ = split_target(executor.target)
            if source.endswith(".py") and not (folder / source).is_file():
                raise LaunchError(f"{source} does not exist. Restore it, or correct the target.")
            return f"{executor.target} on {locate([executor.python or sys.executable], folder, folder, env)[0]}"
        case _:
            return "its settings are valid"


def _other_commands(config: Config, executor: Executor) -> Iterator[Sequence[str]]:
    """But for those that `prepare` may yet bring into the workspace."""
    if executor.prepare:
        yield executor.prepare
    later = [config.settings.checks[name].command for name in executor.checks]
    later += [executor.on_accept] if isinstance(executor.on_accept, tuple) else []
    yield from (command for command in later if command and not executor.prepare)
