"""The inputs that an executor is given in a turn."""

from typing import Annotated, Any, Literal

from pydantic import Field

from schemas.actions import Action
from schemas.comments import Comment
from schemas.values import JsonObject, Value


class Message(Value):
    """A message to the ticket, from a person or a machine."""

    type: Literal["message"] = "message"
    text: str
    by: str
    human: bool
    attachments: list[str] = Field(default_factory=list)
    """Their names are stored, and an executor is given their paths."""


class FormAnswer(Value):
    """The answer to a question that the executor asked."""

    type: Literal["answer"] = "answer"
    attention: str
    values: JsonObject


class Decision(Value):
    """The decision on an approval or a review. For a review, `action` is None."""

    type: Literal["decision"] = "decision"
    attention: str
    approved: bool
    note: str | None = None
    action: Action | None = None
    comments: list[Comment] = Field(default_factory=list)
    """Those on the lines of a review. The note has them too, each with its code."""
    plan: str | None = Field(default=None, exclude_if=lambda plan: plan is None)
    """If the decision is on a plan, its text, with any edits that the person made."""


class Refusal(Value):
    """The reason why something that the executor asked for or reported was turned down."""

    type: Literal["refused"] = "refused"
    reason: str


class Result(Value):
    """The outcome of a child or a dependency that has ended."""

    type: Literal["child", "dependency"]
    ticket: int
    phase: str
    result: Any = None
    branch: str | None = None


class RecoveryNote(Value):
    """A note from bide on something that the executor must recover from, such as a turn that was cut short."""

    type: Literal["recovery"] = "recovery"
    reason: str


Input = Annotated[Message | FormAnswer | Decision | Refusal | Result | RecoveryNote, Field(discriminator="type")]
