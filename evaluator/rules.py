"""The models that validate `policy.toml`: its rules, defaults and examples."""

import re
from datetime import timedelta
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from schemas.signals import OnTimeout, Signal, Strength, Verdict, WorkspaceKind
from schemas.text.durations import Duration
from schemas.text.hosts import HostPattern
from schemas.values import AnyCase, ConfigModel, JsonObject, OneOrMany
from schemas.work import CheckResult

Judged = Literal["submit", "action", "question", "plan", "ready", "blocked", "failed", "delivery", "limit"]
"""The signals that rules apply to: all but a person's `pause` and `stop`."""
Globs = Annotated[tuple[str, ...], OneOrMany, Field(min_length=1)]

_REFUSABLE = ("submit", "action", "question", "plan", "ready")
EVIDENCE = ("checked", "tests_notice", "weakens_tests", "sensitive", "conflicts")
"""The conditions on what bide has measured. Each is true, false or unknown."""
_APPLIES_TO = {
    "tool": ("action",),
    "command": ("action",),
    "args": ("action",),
    "host": ("action",),
    "path": ("action", "ready"),
    "min_lines": ("action", "ready"),
    "max_lines": ("action", "ready"),
    **dict.fromkeys(("as_approved", *EVIDENCE), ("ready",)),
}


class Outcome(ConfigModel):
    """What a rule does. A Python policy returns one, or a dict with the same keys."""

    strength: Annotated[Strength, AnyCase] | None = None
    refuse: bool = False
    reason: str = ""
    timeout: Duration | None = None
    on_timeout: Annotated[OnTimeout, AnyCase] | None = None

    @field_validator("strength", mode="before")
    @classmethod
    def _is_not_a_refusal(cls, strength: Any) -> Any:
        if strength == "refuse":
            raise ValueError("refusing is not a strength. Write `refuse = true` instead.")
        return strength

    @model_validator(mode="after")
    def _is_one_outcome(self) -> Self:
        if self.refuse == (self.strength is not None):
            raise ValueError("strength: give either a strength or `refuse = true`, and not both.")
        if self.strength == "soft" and (self.timeout is None or self.timeout <= timedelta()):
            raise ValueError('timeout: a soft wait needs one, such as `timeout = "4h"`.')
        for key in ("timeout", "on_timeout"):
            if self.strength != "soft" and getattr(self, key) is not None:
                raise ValueError(f'{key}: only a soft wait has one. Remove it, or set `strength = "soft"`.')
        return self

    def check_for(self, on: str) -> None:
        """Raise ValueError if this outcome refuses a kind of signal that cannot be refused."""
        if on not in _REFUSABLE and (self.refuse or self.on_timeout == "refuse"):
            key = "refuse" if self.refuse else "on_timeout"
            raise ValueError(f"{key}: a {on} signal cannot be refused. Give it a strength, such as hard or stop.")

    def verdict(self, rule: str) -> Verdict:
        """Return this outcome as the verdict of the rule with the given name."""
        return Verdict(
            strength=self.strength or "none",
            refuse=self.refuse,
            rule=rule,
            reason=self.reason,
            timeout=self.timeout,
            on_timeout=(self.on_timeout or "expire") if self.strength == "soft" else None,
        )


class Comparison(ConfigModel):
    """The bounds on a numeric argument, such as `{ lt = 50 }`."""

    lt: float | None = None
    le: float | None = None
    gt: float | None = None
    ge: float | None = None

    @model_validator(mode="after")
    def _compares(self) -> Self:
        if not self.model_fields_set:
            raise ValueError("give one of lt, le, gt and ge.")
        return self

    def holds(self, number: float) -> bool:
        return (
            (self.lt is None or number < self.lt)
            and (self.le is None or number <= self.le)
            and (self.gt is None or number > self.gt)
            and (self.ge is None or number >= self.ge)
        )


def _expected_value(value: Any) -> Any:
    if isinstance(value, dict):
        return Comparison.model_validate(value)
    if not isinstance(value, str | int | float):
        raise ValueError("give a glob, a number, true or false, or a comparison such as { lt = 50 }.")
    return value


Expected = Annotated[tuple[Annotated[Any, BeforeValidator(_expected_value)], ...], OneOrMany, Field(min_length=1)]
"""The values that a rule accepts for one argument. Each is a glob, a number, a boolean or a `Comparison`."""


class Conditions(ConfigModel):
    """The conditions of a rule, or of its `unless`. One that is None always holds."""

    executor: Globs | None = None
    label: Globs | None = None
    repo: Globs | None = None
    workspace: Annotated[WorkspaceKind, AnyCase] | None = None
    sandboxed: bool | None = None
    tool: Globs | None = None
    command: Globs | None = None
    host: Annotated[tuple[HostPattern, ...], OneOrMany, Field(min_length=1)] | None = None
    path: Globs | None = None
    args: dict[str, Expected] | None = None
    min_lines: Annotated[int, Field(ge=0)] | None = None
    max_lines: Annotated[int, Field(ge=0)] | None = None
    as_approved: bool | None = None
    checked: bool | None = None
    tests_notice: bool | None = None
    weakens_tests: bool | None = None
    sensitive: bool | None = None
    conflicts: bool | None = None

    def check_apply_to(self, on: str, prefix: str = "") -> None:
        """Raise ValueError if the conditions could never match this kind of signal.

        `prefix` goes before the key in the message.
        """
        for key, signals in _APPLIES_TO.items():
            if getattr(self, key) is not None and on not in signals:
                raise ValueError(f"{prefix}{key}: applies to {' and '.join(signals)}, not to {on}. Remove it.")
        if self.path and (self.command or self.tool == ("shell",)):
            raise ValueError(f"{prefix}path: a shell command has none. Write one rule for it, and one for the path.")
        if self.command and not any(fnmatchcase("shell", tool.casefold()) for tool in self.tool or "*"):
            raise ValueError(f'{prefix}command: only `tool = "shell"` has one. For another tool, use args.command.')
        if self.host and (self.command or not any(fnmatchcase("fetch", tool.casefold()) for tool in self.tool or "*")):
            raise ValueError(f'{prefix}host: only `tool = "fetch"` has one. Write a rule of its own for the host.')
        if self.max_lines is not None and (self.min_lines or 0) > self.max_lines:
            raise ValueError(f"{prefix}min_lines: is above max_lines, so no diff would match. Correct one of them.")


class Rule(Conditions, Outcome):
    """One `[[rule]]` table, which gives its outcome to the parts that meet its conditions."""

    name: Annotated[str, Field(min_length=1)]
    on: Annotated[tuple[Annotated[Judged, AnyCase], ...], OneOrMany, Field(min_length=1)]
    unless: Conditions | None = None
    sample: Annotated[float, Field(ge=0, le=1)] = 0
    """The share of the work that it would accept which comes to a person anyway."""

    @model_validator(mode="after")
    def _fits_its_signals(self) -> Self:
        if re.fullmatch(r"default|defaults\..*|guard:.*", self.name):
            raise ValueError("name: bide's own verdicts have it. Choose another.")
        if self.unless and not self.unless.model_fields_set:
            raise ValueError("unless: is empty, so the rule would never match. Give it a condition.")
        if self.sample and (self.on != ("ready",) or not self.gives.lets_through):
            raise ValueError('sample: only a rule that accepts work has one. Remove it, or set `on = "ready"`.')
        for on in self.on:
            self.check_for(on)
            self.check_apply_to(on)
            if self.unless:
                self.unless.check_apply_to(on, "unless.")
        return self

    @cached_property
    def gives(self) -> Verdict:
        """Return the verdict that the rule gives when it matches."""
        return self.verdict(self.name)


class Sample(ConfigModel):
    """A signal as a person describes it, in an example or for `policy eval`."""

    on: Annotated[Judged | Literal["pause", "stop"], AnyCase]
    ticket: int | None = None
    executor: str | None = None
    label: Annotated[tuple[str, ...], OneOrMany] = ()
    labels: tuple[str, ...] = ()
    repo: str | None = None
    sandboxed: bool = False
    tool: str | None = None
    command: str | None = None
    host: str | None = None
    path: Annotated[tuple[str, ...], OneOrMany] = ()
    paths: tuple[str, ...] = ()
    args: JsonObject = Field(default_factory=dict)
    lines: int | None = None
    text: str = ""
    form: JsonObject | None = None
    checks: tuple[CheckResult, ...] = ()
    as_approved: bool = False
    checked: bool | None = None
    tests_notice: bool | None = None
    weakens_tests: bool | None = None
    sensitive: bool | None = None
    conflicts: bool | None = None
    transient: bool = False
    attempt: int = 1

    @model_validator(mode="after")
    def _names_its_tool(self) -> Self:
        if self.on == "action" and self.tool is None and self.command is None and self.host is None:
            raise ValueError("tool: an action needs a tool, or a command, or a host.")
        if self.on != "action" and (self.tool or self.command or self.host or self.args):
            raise ValueError(f"on: only an action has a tool, a command, a host or args, and this is {self.on}.")
        return self

    def signal(self) -> Signal:
        args, paths = dict(self.args), self.path + self.paths
        if self.command is not None:
            args["command"] = self.command
        if self.host is not None:
            args["host"] = self.host
        if self.on == "action" and paths:
            args |= {"path": paths[0]} if len(paths) == 1 else {"paths": list(paths)}
        tool = self.tool or None
        if tool is None and self.on == "action":
            tool = "fetch" if self.host else "shell"
        return Signal(
            tool=tool,
            args=args,
            paths=paths if self.on == "ready" else (),
            labels=self.label + self.labels,
            **self.model_dump(
                exclude={"tool", "args", "command", "host", "label", "labels", "path", "paths", "name", "expect"}
            ),
        )


class Example(Sample):
    """One `[[example]]` table: a signal, and the verdict that `policy check` expects for it."""

    name: str | None = None
    expect: Annotated[Literal[Strength, "refuse"], AnyCase]


class PolicyFile(ConfigModel):
    """The top level of the file. Rules and examples are validated later, one by one, so an error can say which."""

    python: Annotated[tuple[str, ...], OneOrMany] = ()
    rule: Annotated[tuple[JsonObject, ...], OneOrMany] = ()
    example: Annotated[tuple[JsonObject, ...], OneOrMany] = ()
    defaults: dict[Annotated[Judged, AnyCase], Outcome] = Field(default_factory=dict)

    @field_validator("python")
    @classmethod
    def _name_functions_in_files(cls, targets: tuple[str, ...]) -> tuple[str, ...]:
        # A module name would not do, because bide must know the file to follow its edits and to guard it.
        for target in targets:
            if not re.fullmatch(r"[^\0]+\.py:\w+", target):
                raise ValueError(f'{target!r} does not name a function in a file. Write it as "hours.py:decide".')
        return targets

    @field_validator("defaults")
    @classmethod
    def _fit_their_signals(cls, defaults: dict[Judged, Outcome]) -> dict[Judged, Outcome]:
        for on, outcome in defaults.items():
            outcome.check_for(on)
        return defaults
