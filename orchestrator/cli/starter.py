"""`bide init`."""

import shlex
from pathlib import Path

import tomlkit

from executors.acp.presets import PRESETS
from orchestrator.api.people import person
from orchestrator.cli import survey
from orchestrator.cli.indexes import find_indexes
from orchestrator.cli.session import Session
from orchestrator.cli.walk import Quit, ask
from orchestrator.display.terminal import paragraph
from orchestrator.runner.sandbox.confinement import SandboxError
from orchestrator.runner.sandbox.trial import this_system, try_sandbox
from schemas.errors import BideError
from schemas.typed import fold
from schemas.values import JsonObject

TEMPLATES = Path(__file__).with_name("templates")
_QUESTION = """\
May executors run tests and read-only commands without asking you?
That allows pytest, npm test and the like, and ls, cat, grep, find, git status, git diff and git log, \
and git add and git commit in a ticket's own worktree. \
An agent that may edit files and run the tests can run anything that you can. \
The rules go in policy.toml, where you can change them."""


async def start_project(cli: Session, folder: Path, unattended: bool | None) -> None:
    person(None)
    if (folder / "bide.toml").exists():
        raise BideError("invalid_input", f"{folder.resolve()} already has a bide.toml. Edit it, or move it away first.")
    agents, notes = survey.installed_agents(), survey.missing_adapters()
    is_for_agents = bool(agents) and (folder / ".git").exists()
    sandbox = await _sandbox_setting(notes) if is_for_agents else None
    if unattended is None:
        # In a sandbox those commands run unasked anyway.
        unattended = not sandbox and cli.interactive and _asked(cli)
    files = {"policy.toml": _template("policy.toml") + (_template("unattended.toml") if unattended else "")}
    if is_for_agents:
        tools = await survey.toolchain(folder.resolve())
        files["bide.toml"] = _for_agents(agents, tools, sandbox)
        notes.insert(0, f"Found {', '.join(agents)}. Each ticket gets a worktree, and is merged when you approve it.")
        if added := await survey.ignore_leftovers(folder.resolve(), tools):
            notes.append(f"Added {', '.join(added)} to .git/info/exclude, so that they are not merged with the work.")
        if not (tools and tools.check):
            notes.append("Found no tests to run before a review. Add a check to bide.toml.")
        steps = ["bide doctor", 'bide submit "Fix the flaky test"']
    else:
        files |= {"flows/hello.py": _template("hello.py"), "bide.toml": _template("bide.toml")}
        if agents:
            notes.append(f"To set up {', '.join(agents)}, run `bide init` at the top of a git repository.")
        elif (folder / ".git").exists() and not notes:
            notes.append(f"Found no coding agent. For Claude Code: {PRESETS['claude'].install}")
        steps = ['bide submit "Say hello"']
    written = write_new(folder, files)
    if folder.resolve() != Path.cwd():
        steps.insert(0, f"cd {shlex.quote(str(folder))}")
    cli.show(
        {"project": str(folder.resolve()), "written": written, "agents": agents, "sandbox": bool(sandbox)},
        *notes,
        f"Wrote {', '.join(written)} in {folder.resolve()}. Try:",
        *(f"  {step}" for step in [*steps, "bide run --detach", "bide inbox"]),
    )


async def _sandbox_setting(notes: list[str]) -> object:
    """The value of the `sandbox` key, or None if no sandbox starts here. What a person should know joins `notes`."""
    system = this_system()
    try:
        await try_sandbox(system)
    except SandboxError as error:
        notes.append(f"There is no sandbox, so you will be asked about the agents' commands. {error}")
        notes.append("Then set sandbox = true for each executor in bide.toml.")
        return None
    notes.append(f"Agents work unasked inside a sandbox ({system.name}). You are asked about new hosts, and to review.")
    if system.caveat:
        notes.append(system.caveat)
    indexes = await find_indexes()
    notes += indexes.notes
    table = tomlkit.inline_table()
    table.update(indexes.sandbox)
    return table or True


def _for_agents(agents: list[str], tools: survey.Toolchain | None, sandbox: object) -> str:
    table: JsonObject = {"workspace": "worktree", "linger": "30s"}
    table |= {"sandbox": sandbox} if sandbox else {}
    table |= {"prepare": tools.prepare} if tools else {}
    table |= {"checks": ["tests"]} if tools and tools.check else {}
    executors = {name: {"kind": "acp", "agent": name, **table, "on_accept": "merge"} for name in agents}
    checks = {"checks": {"tests": {"command": tools.check}}} if tools and tools.check else {}
    return tomlkit.dumps({"slots": 4, "default_executor": agents[0], "executors": executors, **checks})


def _template(name: str) -> str:
    return (TEMPLATES / "starter" / name).read_text(encoding="utf-8")


def write_new(folder: Path, files: dict[str, str]) -> list[str]:
    """Files that are there already are left as they are."""
    new = [name for name in files if not (folder / name).exists()]
    try:
        for name in new:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(files[name], encoding="utf-8")
    except OSError as error:
        raise BideError(
            "invalid_input", f"{error.filename} cannot be written: {error.strerror}. Choose another folder."
        ) from None
    return new


def _asked(cli: Session) -> bool:
    cli.say(paragraph(_QUESTION))
    try:
        while (typed := fold(ask("Allow them? (y/N) "))) not in ("", "y", "yes", "n", "no"):
            cli.warn("Type y or n.")
    except Quit:
        raise KeyboardInterrupt from None
    return typed.startswith("y")
