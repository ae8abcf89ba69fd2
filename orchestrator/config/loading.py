"""Reads `bide.toml`. The table of each executor and source is read by the class that is registered for its kind."""

import os
import sys
from collections.abc import Iterable, Mapping
from functools import cache, lru_cache
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import Any

from executors.protocol import ENTRY_POINTS, Executor
from orchestrator.config.config import Config
from orchestrator.config.pointers import point_to_the_project
from orchestrator.config.settings import FILE, SOURCE_ENTRY_POINTS, Settings, SourceSettings
from orchestrator.files import folder_at, read_text
from orchestrator.reloader import Reloader
from schemas.errors import BideError, suggest
from schemas.signals import USUAL_ABILITIES, Abilities
from schemas.sizes import parse_toml
from schemas.values import JsonObject, parse


def follow_config(project: Path, given: Mapping[str, Executor]) -> Reloader[Config]:
    def load() -> Config:
        config = load_config(project, given)
        for repository in config.settings.repositories.values():
            point_to_the_project(folder_at(project, repository.path), project)
        return config

    return Reloader("configuration", project / FILE, load)


def load_settings(project: Path) -> Settings:
    text = read_text(project / FILE, "invalid_config") if (project / FILE).exists() else ""
    return parse(Settings, parse_toml(text, FILE), FILE, "invalid_config")


def load_config(project: Path, given: Mapping[str, Executor]) -> Config:
    """`given` are the executors that run in the caller's own process. With those, the file may be missing."""
    settings = load_settings(project)
    kinds, executors = installed_kinds(), dict[str, Executor]()
    for name, table in settings.executors.items():
        executors[name] = _read_table(f"{FILE}: executors.{name}", table, kinds)
        _refuse_unknown_checks(f"{FILE}: executors.{name}", executors[name].checks, settings)
    config = Config(settings, executors | dict(given), _read_sources(settings))
    for name, executor in executors.items():
        for other in executor.fallback:
            if other == name or other not in executors or executors[other].workspace != executor.workspace:
                alike = [it for it in executors if it != name and executors[it].workspace == executor.workspace]
                cause = f"{other!r} is not another executor with the same kind of workspace"
                raise BideError(
                    "invalid_config", f"{FILE}: executors.{name}: fallback: {cause}. {suggest(other, alike)}"
                )
    references = {f"checks.{name}: executor": check.executor for name, check in settings.checks.items()}
    references["default_executor"] = settings.default_executor
    for key, wanted in references.items():
        try:
            if wanted:
                config.choose_executor(wanted)
        except BideError as error:
            raise BideError("invalid_config", f"{FILE}: {key}: {error}") from None
    for name, repository in settings.repositories.items():
        _refuse_unknown_checks(f"{FILE}: repositories.{name}", repository.checks, settings)
    for name, schedule in settings.schedules.items():
        try:
            config.new_ticket(schedule.ticket_fields(), f"schedules.{name}")
        except BideError as error:
            raise BideError("invalid_config", f"{FILE}: {error}") from None
    return config


def _read_sources(settings: Settings) -> dict[str, SourceSettings]:
    kinds = installed_kinds(SOURCE_ENTRY_POINTS) if settings.sources else {}
    return {name: _read_table(f"{FILE}: sources.{name}", table, kinds) for name, table in settings.sources.items()}


def installed_kinds(group: str = ENTRY_POINTS) -> dict[str, EntryPoint]:
    """Return the kinds by name. Finding them is slow, so it is done again only once a folder of packages changes."""
    folders = tuple((folder, os.stat(folder).st_mtime_ns) for folder in sys.path if os.path.exists(folder))
    return {entry.name: entry for entry in _entry_points(group, folders)}


@lru_cache(maxsize=8)
def _entry_points(group: str, folders: tuple[tuple[str, int], ...]) -> tuple[EntryPoint, ...]:
    return tuple(entry_points(group=group))


@cache
def abilities_of(kind: str) -> Abilities:
    """Return what the installed kind of that name declares."""
    try:
        abilities: Abilities = installed_kinds()[kind].load().abilities
    except (KeyError, ImportError):
        return USUAL_ABILITIES
    return abilities


def _read_table(where: str, table: JsonObject, kinds: Mapping[str, EntryPoint]) -> Any:
    kind = next((str(value).strip().lower() for key, value in table.items() if key.lower() == "kind"), "")
    if kind not in kinds:
        problem = f"there is no kind {kind!r}" if kind else "this is required"
        raise BideError("invalid_config", f"{where}: kind: {problem}. {suggest(kind, kinds)}")
    try:
        model = kinds[kind].load()
    except ImportError as error:
        raise BideError("invalid_config", f"{where}: kind: {kind} cannot be loaded ({error}). Reinstall it.") from None
    return parse(model, table, where, "invalid_config")


def _refuse_unknown_checks(where: str, names: Iterable[str], settings: Settings) -> None:
    for name in names:
        if name not in settings.checks:
            advice = suggest(name, settings.checks)
            raise BideError("invalid_config", f"{where}: checks: there is no [checks.{name}]. {advice}")
