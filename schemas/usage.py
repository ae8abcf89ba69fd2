"""What tickets use up, the limits on that, and the holds that keep new turns from starting."""

from datetime import datetime, timedelta
from typing import Annotated, Literal

from pydantic import Field, FiniteFloat

from schemas.text.durations import Duration, roughly
from schemas.values import ConfigModel, Value, parse

Count = Annotated[int, Field(ge=1)]


class Usage(Value):
    """The amounts that have been used, of each thing that has a limit."""

    turns: int = 0
    actions: int = 0
    tokens: int = 0
    cost: FiniteFloat = 0
    estimated: FiniteFloat = 0
    """The part of `cost` that bide has worked out from tokens and list prices, because no cost was reported."""
    seconds: FiniteFloat = 0

    def __add__(self, other: "Usage") -> "Usage":
        if not self.model_fields_set:
            return other
        return Usage(
            turns=self.turns + other.turns,
            actions=self.actions + other.actions,
            tokens=self.tokens + other.tokens,
            cost=self.cost + other.cost,
            estimated=round(self.estimated + other.estimated, 9),
            seconds=self.seconds + other.seconds,
        )


_Amount = Annotated[FiniteFloat, Field(le=10**12)]


class _Reported(Value):
    tokens: _Amount
    cost: _Amount


def reported_usage(tokens: int, cost: float) -> Usage:
    """Check what an executor says that it has used. A negative amount counts as none."""
    reported = parse(_Reported, {"tokens": tokens, "cost": cost}, "The usage")
    return Usage(tokens=max(round(reported.tokens), 0), cost=max(reported.cost, 0))


class Limits(ConfigModel):
    """The allowance of a ticket and its descendants since a person last wrote to one of them."""

    turns: Count = 50
    actions: Count = 500
    tokens: Count = 10_000_000
    cost: Annotated[float, Field(gt=0)] = 25
    time: Duration = timedelta(hours=4)
    silence: Duration = timedelta(minutes=30)
    repeats: Count = 3
    depth: Annotated[int, Field(ge=0)] = 4
    children: Annotated[int, Field(ge=0)] = 1000

    def spent(self, used: Usage, before: Literal["turns", "actions"] | None = None) -> str | None:
        """Describe the limit that has been reached, or return None if none has.

        Tokens, cost and time are always checked. The number of turns or actions is checked only when `before` says
        that another of them is about to start.
        """
        if before == "turns" and used.turns >= self.turns:
            return f"Took {used.turns} turns (limits.turns is {self.turns})"
        if before == "actions" and used.actions >= self.actions:
            return f"Asked for {used.actions} actions (limits.actions is {self.actions})"
        if used.tokens >= self.tokens:
            return f"Used {used.tokens:,} tokens (limits.tokens is {self.tokens:,})"
        if used.cost >= self.cost:
            return f"Cost {used.cost:.2f} (limits.cost is {self.cost:g})"
        if used.seconds >= self.time.total_seconds():
            return f"Ran for {roughly(timedelta(seconds=used.seconds))} (limits.time is {roughly(self.time)})"
        return None


class Budget(ConfigModel):
    """What the whole project may use in one local day."""

    cost: Annotated[float, Field(gt=0)] | None = None
    tokens: Count | None = None

    def spent(self, tokens: int, cost: float) -> str | None:
        """Describe the part of the budget that is spent, or return None if some of each is left."""
        if self.cost and cost >= self.cost:
            return f"today's budget is spent (cost {cost:.2f}; budget.cost is {self.cost:g})"
        if self.tokens and tokens >= self.tokens:
            return f"today's budget is spent ({tokens:,} tokens; budget.tokens is {self.tokens:,})"
        return None


class Hold(Value):
    """A reason not to start turns."""

    cause: Literal["quota", "budget", "pause", "account", "machine"]
    executor: str | None = None
    """The executor that is held. None holds every executor."""
    reason: str
    until: datetime | None = None
    ticket: int | None = None
    """The ticket that is asking a person to mend the executor's account. Resuming it lifts the hold."""

    def describe(self) -> str:
        scope = f"Executor {self.executor}" if self.executor else "All work"
        end = f"ticket {self.ticket} is resumed" if self.ticket else "a person lifts the hold"
        if self.cause == "machine":
            end = "this machine has room"
        if self.until:
            end = f"{self.until.astimezone():%Y-%m-%d %H:%M:%S}"
        return f"{scope} is held until {end}: {self.reason}"
