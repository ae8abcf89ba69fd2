"""Plans and writes the files of a new project."""

import os
from dataclasses import dataclass, field
from pathlib import Path

import tomlkit

from executors.acp.executor import Acp
from executors.acp.presets import PRESETS
from orchestrator.config.loading import load_settings
from orchestrator.config.pointers import point_to_the_project
from orchestrator.config.settings import FILE, Settings
from orchestrator.files import folder_at, read_text, replace_text
from orchestrator.git_folders import top_of
from orchestrator.sandbox.backends.choosing import this_system
from orchestrator.sandbox.confinement import SandboxError
from orchestrator.setup import detect
from orchestrator.setup.indexes import find_indexes
from orchestrator.setup.rehearsal import try_everyday_work
from orchestrator.workspace.branches import branch_checked_out, default_branch, starting_point
from orchestrator.workspace.git.commands import Git
from schemas.actors import Actor
from schemas.errors import BideError
from schemas.forms.typed import fold
from schemas.sizes import parse_toml
from schemas.values import JsonObject, parse

TEMPLATES = Path(__file__).with_name("templates")


@dataclass
class Plan:
    """What a new project in this folder will have."""

    folder: Path
    agents: list[str]
    """The coding agents that are installed."""
    is_for_agents: bool
    """Whether its executors are those agents, which needs a git repository. Otherwise it gets a sample flow."""
    sandbox: object = None
    """The value of the `sandbox` key, or None if there is no sandbox."""
    default_branch: str | None = None
    env_files: list[str] = field(default_factory=list)
    """The ignored files, such as `.env`, that its workspaces could be given copies of."""
    notes: list[str] = field(default_factory=list)
    """What the person should know."""


async def plan_project(by: Actor, folder: Path) -> Plan:
    by.require_person()
    if (folder / "bide.toml").exists():
        raise BideError("invalid_input", f"{folder.resolve()} already has a bide.toml. Edit it, or move it away first.")
    agents = detect.installed_agents()
    plan = Plan(
        folder, agents, bool(agents) and await _is_in_a_repository(folder.resolve()), notes=detect.missing_adapters()
    )
    if plan.is_for_agents:
        plan.sandbox = await _sandbox_setting(folder.resolve(), agents, plan.notes)
        plan.default_branch = await _default_branch(Git(top_of(folder.resolve())))
        plan.env_files = await detect.ignored_env_files(folder.resolve())
    return plan


async def _default_branch(git: Git) -> str | None:
    usual = await default_branch(git, None)
    return usual if await git.tip_of(usual) else await branch_checked_out(git)


async def _is_in_a_repository(folder: Path) -> bool:
    """A folder inside a checkout counts only if some of its files are tracked there."""
    top = top_of(folder)
    if top == folder:
        return (top / ".git").exists()
    return bool(await Git(top).maybe("ls-files", "--", str(folder.relative_to(top))))


async def write_project(plan: Plan, unattended: bool, copies_env_files: bool) -> list[str]:
    """Write the files, add to the plan's notes, and return the names of the files that were new."""
    folder, notes = plan.folder.resolve(), plan.notes
    files = {"policy.toml": _template("policy.toml")}
    if unattended:
        files["policy.toml"] += _template("unattended.toml")
    if plan.is_for_agents:
        tools = await detect.toolchain(folder, bool(plan.sandbox))
        files["bide.toml"] = _for_agents(plan, tools, copies_env_files)
        found = ", ".join(plan.agents)
        notes.insert(0, f"Found {found}. Each ticket gets a worktree, and is merged when you approve it.")
        if added := await detect.ignore_leftovers(folder, tools):
            notes.append(f"Added {', '.join(added)} to .git/info/exclude, so that they are not merged with the work.")
        if plan.env_files and not copies_env_files:
            lacking = ", ".join(plan.env_files)
            notes.append(f"Workspaces will lack {lacking}. If the tests need that, uncomment `copy` in bide.toml.")
        if not (tools and tools.check):
            notes.append("Found no tests to run before a review. Add a check to bide.toml.")
    else:
        files |= {"flows/hello.py": _template("hello.py"), "bide.toml": _template("bide.toml")}
        if plan.agents:
            notes.append(f"To set up {', '.join(plan.agents)}, start a project in a git repository.")
        elif (folder / ".git").exists() and not notes:
            notes.append(f"Found no coding agent. For Claude Code: {PRESETS['claude'].install}")
        notes.append("No check tests the work before its review. You can add one to bide.toml.")
    return write_new(folder, files)


async def _sandbox_setting(folder: Path, agents: list[str], notes: list[str]) -> object:
    """Return the value for the `sandbox` key, or None if no sandbox starts here. This adds to `notes`."""
    system = this_system()
    try:
        await try_everyday_work(
            folder, {name: Acp.model_validate({"kind": "acp", "agent": name, "sandbox": True}) for name in agents}
        )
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


def _for_agents(plan: Plan, tools: detect.Toolchain | None, copies: bool) -> str:
    """Return the text of `bide.toml`. A key that has no value here is written as a comment, with an example."""

    def line(key: str, value: object, example: object = None) -> str:
        return f"{'' if value else '# '}{key} = {tomlkit.item(value or example).as_string()}\n"

    prepare, check = (tools.prepare, tools.check) if tools else (None, None)
    keys = {
        "Each ticket works on a branch of its own, outside your checkout.": line("workspace", "worktree"),
        "How long the agent stays alive for your answer. After that it starts again.": line("linger", "30s"),
        "In a sandbox its commands run unasked. A table here allows more.": line("sandbox", plan.sandbox, True),
        "Ignored files that each workspace gets a copy of. The agent can read them.": line(
            "copy", copies and plan.env_files, plan.env_files or [".env"]
        ),
        "Installs the dependencies in each new workspace.": line("prepare", prepare, ["make", "install"]),
        "The dev server for previews.": line("preview", tools and tools.preview, ["npm", "run", "dev"]),
        "Work that fails one of these goes back to the agent.": line("checks", check and ["tests"], ["tests"]),
        'What approving does: "merge", "squash", "pull-request", "keep" or a command.': line("on_accept", "merge"),
    }
    about_the_branch = (
        "# Work from a schedule or a source starts from this branch, unless a remote names its default.\n"
    )
    branch = about_the_branch + line("default_branch", plan.default_branch, "main")
    parts = [_template("agents.toml") + branch + line("default_executor", plan.agents[0])]
    for name in plan.agents:
        is_first = name == plan.agents[0]
        settings = "".join(f"# {comment}\n{text}" if is_first else text for comment, text in keys.items())
        parts.append(f"[executors.{name}]\n{line('kind', 'acp')}{line('agent', name)}{settings}")
    heading = "[checks.tests]" if check else "# No tests were found, so nothing checks the work yet.\n# [checks.tests]"
    parts.append(f"{heading}\n{line('command', check, ['make', 'test'])}{line('timeout', None, '10m')}")
    return "\n".join(parts)


def _template(name: str) -> str:
    return (TEMPLATES / "starter" / name).read_text(encoding="utf-8")


def write_new(folder: Path, files: dict[str, str]) -> list[str]:
    """Write the files that are not there yet, and return their names."""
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


async def add_repository(by: Actor, project: Path, name: str, folder: Path) -> list[str]:
    """Return what the person should know."""
    by.require_person()
    folder, settings, notes = folder.resolve(), load_settings(project), []
    _refuse_a_clash(project, settings, name, folder)
    branch, _ = await starting_point(folder, None)
    tools = await detect.toolchain(folder)
    # Even what is empty is written, or the repository would get the executor's set-up, which is for another.
    table: JsonObject = {"path": os.path.relpath(folder, project), **({"base": branch} if branch else {})}
    table |= {"copy": [], "prepare": tools.prepare if tools else [], "checks": []}
    table["preview"] = (tools and tools.preview) or []
    tables: JsonObject = {"repositories": {name: table}}
    if tools and tools.check:
        table["checks"], tables["checks"] = [f"{name}-tests"], {f"{name}-tests": {"command": tools.check}}
    else:
        notes.append("Found no tests to run before a review. Add a check to bide.toml.")
    before = read_text(project / FILE, "invalid_config") if (project / FILE).exists() else ""
    text = f"{before.rstrip()}\n\n{tomlkit.dumps(tables)}"
    where = f"Nothing was added. {FILE} with the new table"
    parse(Settings, parse_toml(text, where), where, "invalid_config")
    replace_text(project / FILE, text)
    point_to_the_project(folder, project)
    if added := await detect.ignore_leftovers(folder, tools):
        notes.append(f"Added {', '.join(added)} to .git/info/exclude, so that they are not merged with the work.")
    return notes


def _refuse_a_clash(project: Path, settings: Settings, name: str, folder: Path) -> None:
    if not name.strip():
        raise BideError("invalid_input", "The repository's name is empty. Give one, such as api.")
    if folder == project:
        raise BideError("invalid_input", f"{folder} is the project itself. Name the other repository's folder.")
    for other, repository in settings.repositories.items():
        if fold(other) == fold(name) or folder_at(project, repository.path) == folder:
            message = f"{FILE} already has [repositories.{other}], at {repository.path}. Edit that table."
            raise BideError("invalid_input", message)
