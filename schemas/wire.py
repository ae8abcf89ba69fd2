"""The JSON lines of the stdio protocol, by which bide talks to an executor's program.

bide writes a `TurnLine` first. The program writes requests, some of which get a reply, and ends with a report.
"""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import Field

from schemas.actions import Actions, ToolName
from schemas.inputs import Input
from schemas.reports import Ask, Blocked, Failed, Planned, Ready, Report, Waiting
from schemas.tickets import Brief
from schemas.values import JsonObject, OneOrMany, Value


class TurnLine(Value):
    type: Literal["turn"] = "turn"
    ticket: Brief
    state: JsonObject
    journal: list[Any]
    inputs: list[Input]
    now: datetime


class InputsReply(Value):
    type: Literal["inputs"] = "inputs"
    inputs: list[Input]


class SavedReply(Value):
    type: Literal["saved"] = "saved"


class SpawnedReply(Value):
    type: Literal["spawned"] = "spawned"
    ticket: int


class ProgressLine(Value):
    type: Literal["progress"] = "progress"
    text: str


class UsageLine(Value):
    type: Literal["usage"] = "usage"
    tokens: Annotated[int, Field(ge=0, le=10**12)] | None = None
    cost: Annotated[float, Field(ge=0, le=10**12)] | None = None


class CheckpointLine(Value):
    type: Literal["checkpoint"] = "checkpoint"
    state: JsonObject | None = None
    append: tuple[Any, ...] = ()
    actions: Actions = "finished"


class InputsLine(Value):
    type: Literal["inputs"] = "inputs"


class ActionLine(Value):
    type: Literal["action"] = "action"
    tool: ToolName
    args: JsonObject = Field(default_factory=dict)
    diff: str | None = None
    description: str | None = None


class SpawnLine(Value):
    type: Literal["spawn"] = "spawn"
    title: str
    key: str
    body: str = ""
    executor: str | None = None
    data: JsonObject | None = None
    after: Annotated[tuple[str | int, ...], OneOrMany] = ()


Request = ProgressLine | UsageLine | CheckpointLine | InputsLine | ActionLine | SpawnLine
LINES: dict[str, type[Request | Report]] = {
    "progress": ProgressLine,
    "usage": UsageLine,
    "checkpoint": CheckpointLine,
    "inputs": InputsLine,
    "action": ActionLine,
    "spawn": SpawnLine,
    "ask": Ask,
    "ready": Ready,
    "plan": Planned,
    "blocked": Blocked,
    "failed": Failed,
    "waiting": Waiting,
}
"""The model of each line that a program may write, by the line's `type`."""
