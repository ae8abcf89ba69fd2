"""`bide.toml`, and finding the project that it marks."""

import logging
import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, model_validator

from executors.protocol import ENTRY_POINTS, Argv, Executor
from orchestrator.files import DATA, Stamp, read_text, stamp
from schemas import sizes
from schemas.durations import Duration
from schemas.errors import BideError, suggest
from schemas.tickets import NewTicket
from schemas.toml import parse_toml
from schemas.usage import Budget, Limits
from schemas.values import JsonObject, Written, parse

FILE = "bide.toml"
log = logging.getLogger("bide")


class Check(Written):
    command: Argv | None = None
    timeout: Duration = timedelta(minutes=10)
    executor: str | None = None
    instructions: str = ""

    @model_validator(mode="after")
    def _is_one_thing(self) -> Self:
        if (self.command is None) == (self.executor is None):
            raise ValueError("give either a command, or the executor that reviews the work.")
        return self


class Target(Written):
    """Where notifications go."""

    url: str | None = None
    url_env: str | None = None
    command: Argv | None = None
    gather: Duration = timedelta(seconds=2)

    @model_validator(mode="after")
    def _is_one_thing(self) -> Self:
        if [self.url, self.url_env, self.command].count(None) != 2:
            raise ValueError("give one of url, url_env and command.")
        if self.url_env and not self.url_env.startswith("BIDE_NOTIFY"):
            raise ValueError("url_env: start its name with BIDE_NOTIFY, so that executors are not given it.")
        return self


class Settings(Written):
    slots: Annotated[int, Field(ge=1, le=10_000)] = 4
    lease: Annotated[Duration, Field(ge=timedelta(seconds=1))] = timedelta(seconds=30)
    grace: Duration = timedelta(seconds=5)
    database: str | None = None
    default_executor: str | None = None
    executors: dict[str, JsonObject] = Field(default_factory=dict)
    checks: dict[str, Check] = Field(default_factory=dict)
    notify: dict[str, Target] = Field(default_factory=dict)
    web_url: Annotated[str, Field(pattern=r"^https?://[^/\s]+/?$")] | None = None
    limits: Limits = Limits.model_construct()
    budget: Budget = Budget.model_construct()


@dataclass(frozen=True)
class Config:
    settings: Settings
    executors: Mapping[str, Executor]

    @cached_property
    def limits(self) -> Mapping[str, Limits]:
        return {name: self._limits(executor) for name, executor in self.executors.items()}

    def _limits(self, executor: Executor) -> Limits:
        own = {name: getattr(executor.limits, name) for name in executor.limits.model_fields_set}
        return self.settings.limits.model_copy(update=own) if own else self.settings.limits

    def new_ticket(self, fields: JsonObject, where: str, elsewhere: Collection[str] = ()) -> NewTicket:
        sizes.check_size(fields.get("body", ""), f"{where}'s body", sizes.TEXT)
        sizes.check_size(fields.get("data", {}), f"{where}'s data", sizes.STATE)
        try:
            executor = self.choose_executor(str(fields.get("executor") or "") or None, elsewhere)
        except BideError as error:
            raise BideError(error.code, f"{where}: {error}") from None
        return parse(NewTicket, fields | {"executor": executor}, where)

    def choose_executor(self, name: str | None, elsewhere: Collection[str] = ()) -> str:
        name, known = name or self.settings.default_executor, [*dict.fromkeys([*self.executors, *elsewhere])]
        if not known:
            raise BideError("invalid_config", f"There is no executor. Add an [executors.NAME] table to {FILE}.")
        if name is None and len(own := self.executors or known) > 1:
            raise BideError(
                "invalid_input",
                f"Name an executor with --executor ({', '.join(own)}), or set default_executor in {FILE}.",
            )
        if name is None or name in known:
            return name or known[0]
        found = [other for other in known if other.casefold() == name.strip().casefold()]
        if len(found) != 1:
            raise BideError("invalid_input", f"There is no executor {name!r}. {suggest(name, known)}")
        return found[0]


class ConfigFile:
    """The project's configuration, read again whenever the file changes."""

    def __init__(self, project: Path, given: Mapping[str, Executor]) -> None:
        self._path, self._given = project / FILE, given
        self._stamp: Stamp = stamp(self._path)
        self._config = self._load()

    def current(self) -> Config:
        if (now := stamp(self._path)) != self._stamp:
            self._stamp = now
            try:
                self._config = self._load()
            except BideError as error:
                log.warning("%s The last good configuration stays in force.", error)
        return self._config

    def _load(self) -> Config:
        text = read_text(self._path, "invalid_config") if self._stamp else ""
        settings = parse(Settings, parse_toml(text, FILE), FILE, "invalid_config")
        kinds = {entry.name: entry for entry in entry_points(group=ENTRY_POINTS)}
        executors = {name: _executor(name, table, settings, kinds) for name, table in settings.executors.items()}
        config = Config(settings, executors | dict(self._given))
        named = {f"checks.{name}: executor": check.executor for name, check in settings.checks.items()}
        for key, name in (named | {"default_executor": settings.default_executor}).items():
            try:
                if name:
                    config.choose_executor(name)
            except BideError as error:
                raise BideError("invalid_config", f"{FILE}: {key}: {error}") from None
        return config


def _executor(name: str, table: JsonObject, settings: Settings, kinds: Mapping[str, EntryPoint]) -> Executor:
    where = f"{FILE}: executors.{name}"
    kind = next((str(value).strip().lower() for key, value in table.items() if key.lower() == "kind"), "")
    if kind not in kinds:
        problem = f"there is no kind {kind!r}" if kind else "this is required"
        raise BideError("invalid_config", f"{where}: kind: {problem}. {suggest(kind, kinds)}")
    try:
        model = kinds[kind].load()
    except ImportError as error:
        raise BideError("invalid_config", f"{where}: kind: {kind} cannot be loaded ({error}). Reinstall it.") from None
    executor: Executor = parse(model, table, where, "invalid_config")
    for check in executor.checks:
        if check not in settings.checks:
            raise BideError(
                "invalid_config",
                f"{where}: checks: there is no [checks.{check}]. {suggest(check, settings.checks)}",
            )
    return executor


def find_project(named: Path | None) -> Path:
    start = named or Path(os.environ.get("BIDE_PROJECT") or ".")
    start = start.expanduser().resolve()
    # A ticket's worktree has its own copy of the file, which marks no project.
    upward = [folder for folder in (start, *start.parents) if DATA not in folder.parts]
    for folder in [start] if named or os.environ.get("BIDE_PROJECT") else upward:
        if (folder / FILE).is_file():
            return folder
    raise BideError("not_found", f"There is no {FILE} for {start}. Run `bide init` there, or pass --project.")
