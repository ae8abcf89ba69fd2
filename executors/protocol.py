"""The whole contract between bide and an executor: `Executor.run(turn) -> Report`."""

import asyncio
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime, timedelta
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Protocol, Self

from pydantic import BeforeValidator, Field, model_validator

from executors.sandbox import NO_NEEDS, MaybeSandbox, Needs
from schemas.abilities import USUAL_ABILITIES, Abilities
from schemas.actions import Action, Actions, Gate
from schemas.durations import Duration
from schemas.inputs import Input
from schemas.reports import Report
from schemas.signals import WorkspaceKind
from schemas.tickets import Brief
from schemas.usage import Limits
from schemas.values import AnyCase, ConfigModel, JsonObject, OneOrMany

ENTRY_POINTS = "bide.executors"


def _as_a_list(command: Any) -> Any:
    if isinstance(command, str):
        raise ValueError(f"write it as a list, such as {command.split() or ['make']!r}.".replace("'", '"'))
    return command


def _on_accept(written: Any) -> Any:
    if isinstance(written, str) and written.strip().lower() in ("keep", "merge"):
        return written.strip().lower()
    if isinstance(written, list | tuple) and written and all(isinstance(word, str) for word in written):
        return written
    raise ValueError('give "keep", "merge", or a command as a list.')


Argv = Annotated[tuple[str, ...], BeforeValidator(_as_a_list), Field(min_length=1)]
Locate = Callable[[Sequence[str]], list[str]]
"""Makes the paths of a command absolute. It raises LaunchError if the program is missing."""


class LaunchError(Exception):
    """The executor could not be started, so it has seen none of its inputs."""


class ProtocolError(Exception):
    """The executor broke off or made no sense. The turn fails, having read and finished nothing."""


class Process(Protocol):
    """A process of the turn. Once it exits or the turn ends, so do all its descendants."""

    stdin: asyncio.StreamWriter
    stdout: asyncio.StreamReader

    async def wait(self) -> int: ...

    async def end(self) -> None: ...

    def tail(self) -> str:
        """The last of what it wrote to the log."""


class Channel(Protocol):
    """The part of a turn that can be had from another process, over the stdio protocol."""

    ticket: Brief
    state: JsonObject
    journal: list[Any]
    inputs: list[Input]

    def now(self) -> datetime:
        """The scheduler's time."""

    async def new_inputs(self) -> list[Input]:
        """Those that arrived during this turn and were not yet given."""

    async def gate(self, action: Action) -> Gate:
        """On `suspend`, return None from `run`, and ask for the same action in a later turn."""

    async def checkpoint(
        self, state: JsonObject | None = None, append: Sequence[Any] = (), actions: Actions = "finished"
    ) -> None:
        """Durable on return. The inputs given so far now count as read."""

    async def spawn(
        self, title: str, *, key: str, body: str = "", executor: str | None = None, data: JsonObject | None = None
    ) -> int:
        """Hand work to a child ticket, and return its number. The same `key` again returns the same one."""

    async def progress(self, text: str) -> None: ...

    async def usage(self, tokens: int = 0, cost: float = 0) -> None:
        """Add to what the ticket has used."""


class Turn(Channel, Protocol):
    """One leased run on a ticket."""

    project: Path
    workspace: Path
    sandboxed: bool
    """Whether the processes that it starts are confined."""

    def explain_sandbox(self, output: str = "") -> str:
        """What the sandbox has stopped since this was last called, in words for a model. Usually nothing.

        Give it what a command printed, since that is the only sign of a file that was stopped.
        """

    def locate(self, command: Sequence[str]) -> list[str]:
        """The command with the project's paths made absolute. Raises LaunchError if it has no program."""

    async def start_process(
        self,
        command: Sequence[str],
        *,
        env: Mapping[str, str] | None = None,
        piped: bool = False,
        quiet: bool = False,
        needs: Needs = NO_NEEDS,
    ) -> Process:
        """Start it in the workspace. Its standard error goes to the log, and its output too unless `piped`.

        With `quiet`, what would go to the log is only kept for `tail`.
        """


class Executor(ConfigModel):
    """A kind of executor. Its fields are the keys of its table in `bide.toml`."""

    abilities: ClassVar[Abilities] = USUAL_ABILITIES

    kind: Annotated[str, AnyCase]
    workspace: Annotated[WorkspaceKind, AnyCase] = "directory"
    retries: Annotated[int, Field(ge=0)] = 3
    slots: Annotated[int, Field(ge=1)] | None = None
    linger: Duration = timedelta()
    env: dict[str, str] = Field(default_factory=dict)
    checks: Annotated[tuple[str, ...], OneOrMany] = ()
    limits: Limits = Limits.model_construct()
    prepare: Argv | None = None
    copies: Annotated[tuple[str, ...], OneOrMany] = Field(default=(), alias="copy")
    on_accept: Annotated[Literal["keep", "merge"] | tuple[str, ...], BeforeValidator(_on_accept)] = "keep"
    sandbox: MaybeSandbox = None

    @model_validator(mode="after")
    def _fits_its_workspace(self) -> Self:
        if self.on_accept == "merge" and self.workspace != "worktree":
            raise ValueError('on_accept: only a branch can be merged. Set workspace = "worktree".')
        if (self.prepare or self.copies) and self.workspace == "project":
            raise ValueError("prepare and copy are for a new workspace, and the project is not one. Remove them.")
        if self.sandbox and self.workspace == "project":
            raise ValueError(
                "sandbox: what is written in the project itself reaches you unreviewed, so no sandbox can hold it. "
                'Set workspace = "worktree" or "directory".'
            )
        if outside := [name for name in self.copies if name.startswith("/") or ".." in name.split("/")]:
            raise ValueError(f"copy: {outside[0]!r} is outside the project. Name a path within it.")
        return self

    def check_setup(self, project: Path, locate: Locate) -> str:
        """Say what a turn would run, or raise LaunchError if it could not start. This must start nothing."""
        return "its settings are valid"

    def setup_warnings(self, project: Path) -> list[str]:
        """Describe anything in its set-up that would work, but that a person should know about."""
        return []

    @abstractmethod
    async def run(self, turn: Turn) -> Report | None:
        """None only after the gate has said `suspend`."""
