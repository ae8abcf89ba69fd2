"""The keys of `bide.toml`. Each kind of executor and of source defines the keys of its own table."""

from datetime import timedelta
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from executors.protocol import NEED_A_BRANCH, Argv, Copies, Executor, OnAccept
from orchestrator.config.schedules import DigestTimes, Schedule
from schemas.text.durations import Duration
from schemas.tickets import Name
from schemas.usage import Budget, Limits
from schemas.values import AnyCase, ConfigModel, JsonObject, OneOrMany


def _empty_means_none(command: Any) -> Any:
    return None if command == [] else command


class Repository(ConfigModel):
    """A key that is left out stays as the ticket's executor has it."""

    path: Annotated[str, Field(min_length=1, pattern=r"^[^\x00]*$")]
    base: Name | None = None
    checks: Annotated[tuple[str, ...], OneOrMany] = ()
    copies: Copies = Field(default=(), alias="copy")
    prepare: Annotated[Argv | None, BeforeValidator(_empty_means_none)] = None
    preview: Annotated[Argv | None, BeforeValidator(_empty_means_none)] = None
    on_accept: OnAccept = "keep"

    def apply_to(self, executor: Executor) -> Executor:
        """Return the executor as it works here. A key that cannot apply to its kind of workspace is passed over."""
        keys = self.model_fields_set - {"path", "base"}
        if executor.workspace == "project":
            keys -= {"copies", "prepare"}
        if executor.workspace != "worktree" and self.on_accept in NEED_A_BRANCH:
            keys -= {"on_accept"}
        return executor.model_copy(update={key: getattr(self, key) for key in keys})


SOURCE_ENTRY_POINTS = "bide.sources"


class SourceSettings(ConfigModel):
    kind: Annotated[str, AnyCase]

    def remote_for(self, repo: str | None) -> str | None:
        """If this source opens that repository's pull requests, return the git remote that they are pushed to."""
        return None


FILE = "bide.toml"


class Check(ConfigModel):
    """A test of finished work: either a command, or another executor that reviews it."""

    command: Argv | None = None
    timeout: Duration = timedelta(minutes=10)
    executor: str | None = None
    instructions: str = ""
    tests: Annotated[tuple[str, ...], OneOrMany] | None = None
    """Globs for the files that are its tests. An empty list says that it runs none."""

    @model_validator(mode="after")
    def _is_one_thing(self) -> Self:
        if (self.command is None) == (self.executor is None):
            raise ValueError("give either a command, or the executor that reviews the work.")
        if self.executor and self.tests is not None:
            raise ValueError("tests: only a check with a command runs tests. Remove it.")
        return self


class Target(ConfigModel):
    """A place to which notifications are sent."""

    url: str | None = None
    url_env: str | None = None
    command: Argv | None = None
    gather: Duration = timedelta(seconds=2)
    digest: DigestTimes | None = None

    @model_validator(mode="after")
    def _is_one_thing(self) -> Self:
        if [self.url, self.url_env, self.command].count(None) != 2:
            raise ValueError("give one of url, url_env and command.")
        if self.url_env and not self.url_env.startswith("BIDE_NOTIFY"):
            raise ValueError("url_env: start its name with BIDE_NOTIFY, so that executors are not given it.")
        return self


def _forever_means_none(written: Any) -> Any:
    return None if str(written).strip().lower() == "forever" else written


class Settings(ConfigModel):
    slots: Annotated[int, Field(ge=1, le=10_000)] = 4
    lease: Annotated[Duration, Field(ge=timedelta(seconds=1))] = timedelta(seconds=30)
    grace: Duration = timedelta(seconds=5)
    heavy_slots: Annotated[int, Field(ge=1, le=10_000)] | None = None
    workspaces: Annotated[str, Field(min_length=1, pattern=r"^[^\x00]*$")] | None = None
    keep_workspaces: Annotated[Duration | None, BeforeValidator(_forever_means_none)] = timedelta(hours=1)
    keep_previews: Duration = timedelta(minutes=30)
    keep_both: Annotated[tuple[str, ...], OneOrMany] = ()
    default_branch: Name | None = None
    database: str | None = None
    default_executor: str | None = None
    executors: dict[str, JsonObject] = Field(default_factory=dict)
    checks: dict[str, Check] = Field(default_factory=dict)
    repositories: dict[str, Repository] = Field(default_factory=dict)
    notify: dict[str, Target] = Field(default_factory=dict)
    sources: dict[str, JsonObject] = Field(default_factory=dict)
    schedules: dict[str, Schedule] = Field(default_factory=dict)
    web_url: Annotated[str, Field(pattern=r"^https?://[^/\s]+/?$")] | None = None
    limits: Limits = Limits.model_construct()
    budget: Budget = Budget.model_construct()
