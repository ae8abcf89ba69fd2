"""What an executor is given in a turn."""

from typing import Annotated, Any, Literal

from pydantic import Field

from schemas.actions import Action
from schemas.values import JsonObject, Value


class Message(Value):
    type: Literal["message"] = "message"
    text: str
    by: str
    human: bool


class FormAnswer(Value):
    type: Literal["answer"] = "answer"
    attention: str
    values: JsonObject


class Decision(Value):
    """On an approval, or on a review, which has no `action`."""

    type: Literal["decision"] = "decision"
    attention: str
    approved: bool
    note: str | None = None
    action: Action | None = None


class Refusal(Value):
    type: Literal["refused"] = "refused"
    reason: str


class Result(Value):
    """How another ticket ended."""

    type: Literal["child", "dependency"]
    ticket: int
    phase: str
    result: Any = None
    branch: str | None = None


class RecoveryNote(Value):
    type: Literal["recovery"] = "recovery"
    reason: str


Input = Annotated[Message | FormAnswer | Decision | Refusal | Result | RecoveryNote, Field(discriminator="type")]
