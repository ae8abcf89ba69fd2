"""Adds another repository to a project's `bide.toml`, with the set-up and the tests that it is found to have."""

import os
from pathlib import Path

import tomlkit

from orchestrator.config.loading import load_settings
from orchestrator.config.pointers import point_to_the_project
from orchestrator.config.settings import FILE, Settings
from orchestrator.files import folder_at, read_text, replace_text
from orchestrator.service.starter import detect
from orchestrator.workspace.branches import starting_point
from schemas.actors import Actor
from schemas.errors import BideError
from schemas.toml import parse_toml
from schemas.typed import fold
from schemas.values import JsonObject, parse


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
