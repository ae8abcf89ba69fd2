"""Runs each executor's `prepare` and checks for real, as a new ticket would meet them."""

import os
from collections.abc import AsyncIterator
from pathlib import Path
from typing import NoReturn

from executors.protocol import Executor, LaunchError
from orchestrator.config.config import Config
from orchestrator.config.settings import Check
from orchestrator.files import data_folder
from orchestrator.lifecycle.commands import CutShort
from orchestrator.reaper import Reaper
from orchestrator.runner.output import OutputBuffer
from orchestrator.runner.trials import prepared_for_a_trial, try_check, worktree_for_a_trial
from orchestrator.runner.workplace import Workplace
from orchestrator.service.findings import Finding
from orchestrator.workspace.branches import starting_point
from orchestrator.workspace.location import Location
from schemas.actions import Gate
from schemas.errors import BideError
from schemas.hosts import Destination

_LINES_OF_OUTPUT = 20


def has_something_to_run(config: Config, executor: Executor) -> bool:
    return bool(executor.prepare or _checks_to_try(config, executor))


def _checks_to_try(config: Config, executor: Executor) -> dict[str, Check]:
    """Only a worktree has files before any work is done, and can be thrown away afterwards."""
    checks = {name: config.settings.checks[name] for name in executor.checks if executor.workspace == "worktree"}
    return {name: check for name, check in checks.items() if check.command}


async def rehearse(folder: Path, config: Config) -> AsyncIterator[Finding]:
    """Executors that are set up alike are tried once, together."""
    alike: dict[str, list[str]] = {}
    for name, executor in config.executors.items():
        if has_something_to_run(config, executor):
            settings = executor.model_dump_json(include={"workspace", "prepare", "copies", "checks", "env", "sandbox"})
            alike.setdefault(settings, []).append(name)
    for names in alike.values():
        for finding in await _try(folder, config, names):
            yield finding


async def _try(folder: Path, config: Config, names: list[str]) -> list[Finding]:
    executor, whose, findings = config.executors[names[0]], ", ".join(names), []
    try:
        place = await _workplace(folder, executor, names[0])
        async with prepared_for_a_trial(place, is_users_own=True):
            if executor.prepare:
                findings.append(Finding(f"prepare, for {whose}", "ok", "It ran in a new workspace."))
            for name, check in _checks_to_try(config, executor).items():
                result, subject = await try_check(place, name, check), f"check {name}, for {whose}"
                if result.passed:
                    findings.append(Finding(subject, "ok", "It passes on the last commit."))
                else:
                    text = "It fails on the last commit, before any work. Correct the check, `prepare` or the code."
                    findings.append(Finding(subject, "problem", f"{text}\n{_end_of(result.output)}"))
    except (BideError, LaunchError) as error:
        problem, _, output = str(error).partition("\n")
        problem = problem.removesuffix(", then resume the ticket.").removesuffix(".")
        findings.append(Finding(f"prepare, for {whose}", "problem", f"{problem}.\n{_end_of(output)}".strip()))
    return findings


def _end_of(output: str) -> str:
    return "\n".join(output.splitlines()[-_LINES_OF_OUTPUT:])


async def _workplace(folder: Path, executor: Executor, name: str) -> Workplace:
    location, worktree = Location(folder, executor.workspace, f"doctor-{os.getpid()}"), None
    if executor.workspace == "worktree":
        _, commit = await starting_point(folder, None)
        worktree = worktree_for_a_trial(location, commit, executor.sandbox is not None)
    return Workplace(
        location=location,
        executor=executor,
        executor_name=name,
        ticket=0,
        output=OutputBuffer(),
        reaper=lambda: Reaper(data_folder(folder), 0, os.getpid()),
        worktree=lambda: worktree,
        ask_about_connection=_refuse,
        stop=_fail,
    )


async def _refuse(destination: Destination, command: str) -> Gate:
    return Gate(outcome="refuse", args={}, reason=f"In a ticket, a person would be asked about {destination}.")


async def _fail(reason: CutShort) -> NoReturn:
    raise BideError("workspace_error", reason.reason)
