"""The signals that the Evaluator judges, the verdicts that it gives, and their order of strength."""

from datetime import datetime, timedelta
from typing import Annotated, Literal

from pydantic import Field

from schemas.actions import Similar
from schemas.text.durations import Duration
from schemas.values import AnyCase, JsonObject, Value
from schemas.work import CheckResult


class Abilities(Value):
    """The ways in which a kind of executor differs from the usual."""

    reads_inputs: bool = True
    """Whether it can read messages and refusals. If it cannot, failing work is not sent back to it."""
    runs_a_fixed_command: bool = False
    """Whether it only runs a command from `bide.toml`. If so, by default neither the command nor its result waits."""
    keeps_its_own_conversation: bool = False
    """Whether it has a memory outside its journal, which a fork cannot copy."""
    is_an_agent: bool = False
    """Whether it talks to a model. If so, a ticket can choose the model, and can have it start a fresh conversation."""


USUAL_ABILITIES = Abilities.model_construct()


On = Literal["submit", "action", "question", "plan", "ready", "blocked", "failed", "delivery", "limit", "pause", "stop"]
Strength = Literal["none", "notify", "soft", "hard", "stop"]
OnTimeout = Literal["proceed", "expire", "refuse"]
WorkspaceKind = Literal["directory", "worktree", "project"]
Cause = Literal[
    "expiry",
    "dependency",
    "cut_off",
    "merge",
    "check",
    "recheck",
    "host",
    "leaves_sandbox",
    "base",
    "branch",
    "account",
    "password",
    "parts",
    "below",
]

_LADDER = ("none", "notify", "soft", "hard", "refuse", "stop")
"""The verdicts, from the weakest to the strongest."""
_SOFT_LADDER = ("proceed", "expire", "refuse")
"""What a soft wait may do at its timeout, from the weakest to the strongest."""


class Signal(Value):
    """Anything that could hold or end a ticket, with the facts that it is judged on."""

    on: Annotated[On, AnyCase]
    ticket: int | None = None
    executor: str | None = None
    executor_kind: str | None = None
    abilities: Abilities = USUAL_ABILITIES
    labels: tuple[str, ...] = ()
    repo: str | None = None
    workspace: str | None = None
    """The path of the ticket's workspace. None means the project itself."""
    workspace_kind: WorkspaceKind = "project"
    sandboxed: bool = False
    text: str = ""
    """The title, prompt, summary, reason or error."""

    tool: str | None = None
    args: JsonObject = Field(default_factory=dict)
    paths: tuple[str, ...] = ()
    lines: int | None = None
    """How many lines are added and removed, if there is a diff."""
    form: JsonObject | None = None
    until: datetime | None = Field(default=None, exclude_if=lambda until: until is None)
    """When the executor will withdraw its question."""
    checks: tuple[CheckResult, ...] = ()
    as_approved: bool = False
    """Whether the work was accepted before, and has only kept both sides of each conflict since."""
    checked: bool | None = None
    """Whether a check from `bide.toml` has run on the work. This and the next four are None where that is unknown."""
    tests_notice: bool | None = None
    weakens_tests: bool | None = None
    sensitive: bool | None = None
    conflicts: bool | None = None
    draw: float | None = None
    """A number from 0 to 1 that is the ticket's for good. The work is sampled if it is below a rule's `sample`."""
    leaves_work_aside: bool = False
    """Whether the executor has left changes in a stash or on another branch."""
    allowed: tuple[Similar, ...] = ()
    """What a person has allowed this ticket with `approve --similar`."""

    cause: Cause | None = None
    """The special circumstance behind the signal, if there is one. Most of them call for a guard."""
    attempt: int = 1
    """How many times in a row this has happened with no person involved, counting this time."""
    transient: bool = False
    retries: int = 3


class Verdict(Value):
    """The Evaluator's judgement of a signal."""

    strength: Strength
    refuse: bool = False
    rule: str
    reason: str = ""
    timeout: Duration | None = None
    on_timeout: OnTimeout | None = None
    delay: Duration | None = None
    """How long to wait before the next turn."""
    policy: str = ""
    """The version of the policy that gave it."""
    similar: tuple[Similar, ...] = Field(default=(), exclude_if=lambda offered: not offered)
    """What `approve --similar` would allow, if it can be offered."""
    accepting: tuple[str, ...] = Field(default=(), exclude_if=lambda rules: not rules)
    """The rules by which finished work gets through. A default is not one."""
    sampled: bool = Field(default=False, exclude_if=lambda sampled: not sampled)

    @property
    def word(self) -> str:
        """Return the verdict in one word, which is `refuse` or else its strength."""
        return "refuse" if self.refuse else self.strength

    @property
    def waits(self) -> bool:
        return self.word in ("soft", "hard")

    @property
    def lets_through(self) -> bool:
        """Say whether the signal proceeds if no person ever looks."""
        return self.word in ("none", "notify") or (self.word == "soft" and self.on_timeout == "proceed")

    def rank(self) -> tuple[int, int, timedelta]:
        """Return a key that sorts verdicts from the weakest to the strongest."""
        timeout_rank = _SOFT_LADDER.index(self.on_timeout) if self.on_timeout else 0
        return _LADDER.index(self.word), timeout_rank, self.timeout or timedelta()
