"""The contract between bide and an executor: `Executor.run` is handed a `Turn` and returns a `Report`."""

import asyncio
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime, timedelta
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Protocol, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from executors.sandbox import NO_NEEDS, MaybeSandbox, Needs
from schemas.actions import Action, Actions, Gate
from schemas.events import EntryType
from schemas.inputs import Input
from schemas.reports import Report
from schemas.signals import USUAL_ABILITIES, Abilities, WorkspaceKind
from schemas.text.durations import Duration
from schemas.tickets import Brief
from schemas.usage import Limits
from schemas.values import AnyCase, ConfigModel, JsonObject, OneOrMany

ENTRY_POINTS = "bide.executors"
NEED_A_BRANCH = ("merge", "squash", "pull-request")
"""The values of `on_accept` that only a worktree can have."""


def _refuse_a_string(command: Any) -> Any:
    if isinstance(command, str):
        raise ValueError(f"write it as a list, such as {command.split() or ['make']!r}.".replace("'", '"'))
    return command


def _parse_on_accept(setting: Any) -> Any:
    if isinstance(setting, str) and setting.strip().lower() in ("keep", *NEED_A_BRANCH):
        return setting.strip().lower()
    if isinstance(setting, list | tuple) and setting and all(isinstance(word, str) for word in setting):
        return setting
    raise ValueError('give "keep", "merge", "squash", "pull-request", or a command as a list.')


def _within_the_project(names: tuple[str, ...]) -> tuple[str, ...]:
    if outside := [name for name in names if name.startswith("/") or ".." in name.split("/")]:
        raise ValueError(f"{outside[0]!r} is outside the project. Name a path within it.")
    return names


Copies = Annotated[tuple[str, ...], OneOrMany, AfterValidator(_within_the_project)]
OnAccept = Annotated[
    Literal["keep", "merge", "squash", "pull-request"] | tuple[str, ...], BeforeValidator(_parse_on_accept)
]
Argv = Annotated[tuple[str, ...], BeforeValidator(_refuse_a_string), Field(min_length=1)]
Locate = Callable[[Sequence[str]], list[str]]
"""A function that makes the paths in a command absolute. It raises LaunchError if the program is missing."""


class LaunchError(Exception):
    """The executor could not be started, so it has seen none of its inputs."""


class AccountError(LaunchError):
    """The executor is not logged in, or has no credit. None of its tickets can run until a person has mended that."""


class ProtocolError(Exception):
    """The executor stopped midway or sent something invalid.

    The turn fails. Inputs and actions since its last checkpoint do not count as read or finished.
    """


class Process(Protocol):
    """A process that a turn has started. When it exits or the turn ends, all its descendants are ended."""

    stdin: asyncio.StreamWriter
    stdout: asyncio.StreamReader

    async def wait(self) -> int:
        """Wait for the process to exit, and return its exit status."""

    async def end(self) -> None:
        """End the process and its descendants."""

    def tail(self) -> str:
        """Return the end of what the process wrote to the log."""


class Channel(Protocol):
    """The part of a `Turn` that another process can also use, over the stdio protocol."""

    ticket: Brief
    state: JsonObject
    journal: list[Any]
    """The entries that the executor appended in earlier turns, so that it can carry on from there."""
    inputs: list[Input]
    """The inputs that were unread when the turn began."""

    def now(self) -> datetime:
        """Return the time by the scheduler's clock."""

    async def new_inputs(self) -> list[Input]:
        """Return the inputs that have arrived during this turn and have not been given to the executor yet."""

    async def gate(self, action: Action) -> Gate:
        """Ask whether an action may be taken.

        If the outcome is `suspend`, return None from `run`, and ask for the same action in a later turn.
        """

    async def checkpoint(
        self, state: JsonObject | None = None, append: Sequence[Any] = (), actions: Actions = "finished"
    ) -> None:
        """Store the state and append to the journal. Both are durable once this returns.

        The inputs given so far now count as read. `actions` says what became of the actions that the gate let
        through.
        """

    async def spawn(
        self,
        title: str,
        *,
        key: str,
        body: str = "",
        executor: str | None = None,
        data: JsonObject | None = None,
        after: Sequence[str | int] = (),
    ) -> int:
        """Hand work to a child ticket, and return its number. The same `key` again returns the same one.

        It starts once the earlier children in `after` have succeeded. Each is named by its key or its number.
        """

    async def progress(self, text: str) -> None:
        """Add text to the ticket's history. Empty text only shows that the executor is still alive."""

    async def usage(self, tokens: int = 0, cost: float = 0) -> None:
        """Add to what the ticket has used."""


class Place(Protocol):
    """A workspace in which processes can be started."""

    @property
    def workspace(self) -> Path:
        """The folder in which they start."""

    @property
    def source(self) -> Path:
        """The user's folder that the workspace stands for."""

    async def can_nest_sandboxes(self) -> bool:
        """Say whether a confined process can start a sandbox of its own."""

    def locate(self, command: Sequence[str]) -> list[str]:
        """Return the command with the project's paths made absolute. Raise LaunchError if its program is missing."""

    async def start_process(
        self,
        command: Sequence[str],
        *,
        env: Mapping[str, str] | None = None,
        piped: bool = False,
        quiet: bool = False,
        needs: Needs = NO_NEEDS,
    ) -> Process:
        """Start a command in the workspace.

        Its standard error goes to the log, and so does its standard output unless `piped` is set. With `quiet`, what
        would go to the log is only kept for `tail`.
        """


class Turn(Channel, Place, Protocol):
    """All that an executor can see and do during one turn of a ticket."""

    project: Path
    attachments_folder: Path
    """It is there only once the ticket has an attachment."""
    sandboxed: bool
    """Whether the processes that it starts are confined."""
    model: str | None
    """The model that was chosen for this ticket, if one was."""
    executors: Sequence[str]
    """The names of the executors that a child or a plan's ticket may have."""
    cost_so_far: float
    """What the ticket's earlier turns have cost."""

    def transcribe(self, type: EntryType, text: str, *, call: str | None = None, failed: bool = False) -> None:
        """Add to the ticket's transcript. `call` is an id that pairs a call with its result."""

    def set_usage(self, tokens: int, cost: float, estimated: float = 0) -> None:
        """Say what this turn has used so far, in place of what was last said here. Use either this or `usage`.

        `estimated` is the part of the cost that is only an estimate.
        """

    def is_over_a_limit(self) -> bool:
        """Say whether the ticket has used up its tokens, its cost or its time. If so, the turn is about to be ended."""

    def explain_sandbox(self, output: str = "") -> str:
        """Describe for a model what the sandbox has stopped since the last call. Usually the text is empty.

        Pass what a command printed as `output`, because that is the only sign that access to a file was denied.
        """


class Executor(ConfigModel):
    """A kind of executor. Its fields are the keys of its table in `bide.toml`."""

    abilities: ClassVar[Abilities] = USUAL_ABILITIES

    kind: Annotated[str, AnyCase]
    workspace: Annotated[WorkspaceKind, AnyCase] = "directory"
    retries: Annotated[int, Field(ge=0)] = 3
    slots: Annotated[int, Field(ge=1)] | None = None
    fallback: Annotated[tuple[str, ...], OneOrMany] = ()
    linger: Duration = timedelta()
    env: dict[str, str] = Field(default_factory=dict)
    checks: Annotated[tuple[str, ...], OneOrMany] = ()
    limits: Limits = Limits.model_construct()
    prepare: Argv | None = None
    preview: Argv | None = None
    copies: Copies = Field(default=(), alias="copy")
    on_accept: OnAccept = "keep"
    sandbox: MaybeSandbox = None

    @model_validator(mode="after")
    def _fits_its_workspace(self) -> Self:
        if self.on_accept in NEED_A_BRANCH and self.workspace != "worktree":
            raise ValueError('on_accept: only a branch can be merged. Set workspace = "worktree".')
        if (self.prepare or self.copies) and self.workspace == "project":
            raise ValueError("prepare and copy are for a new workspace, and the project is not one. Remove them.")
        if self.sandbox and self.workspace == "project":
            raise ValueError(
                "sandbox: what is written in the project itself reaches you unreviewed, so no sandbox can hold it. "
                'Set workspace = "worktree" or "directory".'
            )
        return self

    def uses_its_folder(self) -> bool:
        """Say whether a turn needs its workspace to be there."""
        return True

    def check_setup(self, project: Path, locate: Locate) -> str:
        """Say what a turn would run, or raise LaunchError if it could not start. This must start nothing."""
        return "its settings are valid"

    def setup_warnings(self, project: Path) -> list[str]:
        """Describe anything in the executor's set-up that would work, but that a person should know about."""
        return []

    def sandbox_warnings(self, source: Path, can_nest: bool) -> list[str]:
        """Name the secrets that have to be inside its sandbox, and what of the user's set-up cannot be."""
        return []

    def env_for_its_processes(self) -> dict[str, str]:
        """Return those of the variables in `env` that every process in its workspace may have."""
        return self.env

    async def try_to_start(self, place: Place) -> None:
        """Raise LaunchError if its program starts outside the sandbox, but not inside. No work is done."""

    def command_to_continue(self, ticket: int, journal: list[Any], sandbox_home: Path | None) -> str | None:
        """Return a line for the shell with which a person goes on with the ticket's conversation, if there is a way."""
        return None

    @abstractmethod
    async def run(self, turn: Turn) -> Report | None:
        """Do one turn of work, and report how it ended. Return None only after the gate has said `suspend`."""
