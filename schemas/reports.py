"""The reports with which a turn ends. A report is only a claim, until a verdict makes it a wait or an outcome."""

from typing import Annotated, Any, Literal

from pydantic import Field

from schemas.plans import Plan
from schemas.values import JsonObject, Moment, Value


class _Report(Value):
    state: JsonObject | None = None
    append: tuple[Any, ...] = ()
    """The entries to add to the executor's journal."""


class Ask(_Report):
    """A question for a person. With no form, the answer's values are `{"text": ...}`."""

    type: Literal["ask"] = "ask"
    prompt: str
    form: JsonObject | None = None
    until: Moment | None = None
    """When the executor stops waiting. The question is then withdrawn, and the executor gets a turn."""


class Ready(_Report):
    """The work is done."""

    type: Literal["ready"] = "ready"
    summary: str = ""
    result: Any = None
    attachments: tuple[str, ...] = ()
    """The paths of screenshots and logs in the workspace, which the card shows."""


class Planned(Plan, _Report):
    """A plan is ready. Only a ticket whose mode is `plan` can report one."""

    type: Literal["plan"] = "plan"


class Blocked(_Report):
    """The work cannot go on until a person does something."""

    type: Literal["blocked"] = "blocked"
    reason: str


class Failed(_Report):
    """The turn went wrong. `retry_at` holds the whole executor until its quota is back."""

    type: Literal["failed"] = "failed"
    error: str
    transient: bool = False
    retry_at: Moment | None = None


class Waiting(_Report):
    """There is nothing to do until an input arrives or the time `until` comes."""

    type: Literal["waiting"] = "waiting"
    until: Moment | None = None
    outcomes: Annotated[int, Field(ge=0)] = 0
    """How many children's outcomes must arrive before they wake the ticket. It also wakes when no child is open."""


Report = Ask | Ready | Planned | Blocked | Failed | Waiting
