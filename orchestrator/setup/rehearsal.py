"""Runs each executor's `prepare` and checks for real, as a new ticket would meet them."""

import asyncio
import os
import tempfile
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from executors.interpreter import BARE_PYTHON
from executors.protocol import Executor, LaunchError
from executors.sandbox import Needs
from orchestrator.config.config import Config
from orchestrator.config.settings import Check
from orchestrator.folders import Folders
from orchestrator.git_folders import top_of
from orchestrator.processes.reaper import Reaper
from orchestrator.sandbox.backends.choosing import this_system, try_sandbox
from orchestrator.sandbox.confinement import SandboxError
from orchestrator.turn.place.output import OutputBuffer
from orchestrator.turn.place.preparing import prepare_once
from orchestrator.turn.place.slot import Slot
from orchestrator.turn.place.trials import run_check
from orchestrator.turn.place.workplace import Workplace, fail
from orchestrator.workspace.branches import starting_point
from orchestrator.workspace.location import Location
from orchestrator.workspace.worktree import Worktree
from schemas.actions import Action, Gate
from schemas.errors import BideError
from schemas.text.cutting import clean_text


@dataclass(frozen=True)
class Finding:
    subject: str
    status: Literal["ok", "warning", "problem"]
    text: str

    def __post_init__(self) -> None:
        # It may quote what a program printed, with that program's colours.
        object.__setattr__(self, "text", clean_text(self.text))


_LINES_OF_OUTPUT = 20


_SERVE_AND_FETCH = """\
import http.server, threading, urllib.request
server = http.server.HTTPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler)
threading.Thread(target=server.serve_forever, daemon=True).start()
urllib.request.urlopen(f"http://127.0.0.1:{server.server_port}/", timeout=20)
"""
_EVERYDAY_WORK = {
    "git does not run": ["/bin/sh", "-c", "git init -q && git commit -q --allow-empty -m Trial"],
    "no temporary folder can be made": [
        "/bin/sh",
        "-c",
        'PATH=$PATH:/usr/bin:/bin; folder=$(mktemp -d) && : > "$folder/file"',
    ],
    "a local page cannot be served and fetched": [str(BARE_PYTHON), "-I", "-S", "-c", _SERVE_AND_FETCH],
}
_NOBODY = {f"GIT_{who}_{part}": "bide" for who in ("AUTHOR", "COMMITTER") for part in ("NAME", "EMAIL")}


async def try_everyday_work(folder: Path, executors: Mapping[str, Executor]) -> None:
    """Raise SandboxError unless those executors' programs, git, `mktemp` and a local server all work in a sandbox."""
    await try_sandbox(this_system())
    problems: list[str] = []

    async def try_with(name: str, executor: Executor, commands: Mapping[str, list[str]], work: Path) -> None:
        location = Location(Folders(folder, work / "data", work), "directory", name)
        place = await _workplace(location, None, executor.model_copy(update={"workspace": "directory"}), name)
        async with place.thrown_away_afterwards(is_users_own=False):
            for problem, command in commands.items():
                process = await place.start_process(command, _NOBODY, needs=Needs(programs=(BARE_PYTHON,)))
                if await process.wait():
                    problems.append(f"In the sandbox, {problem}. {_end_of(process.tail())}")
            try:
                await executor.try_to_start(place)
            except (LaunchError, BideError) as error:
                problems.append(f"In the sandbox, {name} does not start. {_end_of(str(error))}")

    with tempfile.TemporaryDirectory(prefix="bide-trial-") as scratch:
        work = Path(scratch, "work").resolve()
        (work / "data").mkdir(parents=True)
        tries = [
            try_with(name, it, {} if at else _EVERYDAY_WORK, work) for at, (name, it) in enumerate(executors.items())
        ]
        await asyncio.gather(*tries)
    if problems:
        raise SandboxError("\n".join(problems))


def has_something_to_run(config: Config, executor: Executor) -> bool:
    return bool(executor.prepare or _checks_to_try(config, executor))


def _checks_to_try(config: Config, executor: Executor) -> dict[str, Check]:
    """Only a worktree has files before any work is done, and can be thrown away afterwards."""
    checks = {name: config.settings.checks[name] for name in executor.checks if executor.workspace == "worktree"}
    return {name: check for name, check in checks.items() if check.command}


def repositories_in_use(folder: Path, config: Config) -> list[str | None]:
    """None stands for the project's own. A project that only gathers other repositories need not be in one."""
    names = config.settings.repositories
    return [*names] if names and not (top_of(folder) / ".git").exists() else [None, *names]


async def rehearse(folders: Folders, config: Config) -> AsyncIterator[Finding]:
    """Executors that are set up alike are tried once, together."""
    for repo in repositories_in_use(folders.project, config):
        alike: dict[str, list[str]] = {}
        for name in config.executors:
            executor = config.executor_in(name, repo)
            if has_something_to_run(config, executor):
                settings = executor.model_dump_json(
                    include={"workspace", "prepare", "copies", "checks", "env", "sandbox"}
                )
                alike.setdefault(settings, []).append(name)
        for names in alike.values():
            for finding in await _try(folders, config, names, repo):
                yield finding


async def _try(folders: Folders, config: Config, names: list[str], repo: str | None) -> list[Finding]:
    executor, findings = config.executor_in(names[0], repo), []
    whose = ", ".join(names) + (f" in {repo}" if repo else "")
    location = Location(folders, executor.workspace, f"doctor-{os.getpid()}", config.path_of(repo))
    try:
        place = await _workplace(location, config.base_of(repo), executor, names[0])
        async with place.thrown_away_afterwards(is_users_own=True):
            await prepare_once(place)
            if executor.prepare:
                findings.append(Finding(f"prepare, for {whose}", "ok", "It ran in a new workspace."))
            for name, check in _checks_to_try(config, executor).items():
                result = await run_check(place, name, check.command or (), check.timeout)
                subject = f"check {name}, for {whose}"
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
    return "\n".join(clean_text(output).splitlines()[-_LINES_OF_OUTPUT:])


async def _workplace(location: Location, base: str | None, executor: Executor, name: str) -> Workplace:
    worktree = None
    if executor.workspace == "worktree":
        branch, commit = await starting_point(location.source, base)
        worktree = Worktree.for_a_trial(location, commit, executor.sandbox is not None, branch)
    return Workplace(
        location=location,
        executor=executor,
        executor_name=name,
        ticket=0,
        output=OutputBuffer(),
        reaper=lambda: Reaper(location.folders.data, 0, id(location)),
        worktree=lambda: worktree,
        ask_about_connection=_refuse,
        stop=fail,
        slot=Slot("heavy"),
    )


async def _refuse(action: Action) -> Gate:
    return Gate(
        outcome="refuse", args={}, reason=f"In a ticket, a person would be asked about its {action.as_a_connection()}."
    )
