"""The tools with which a model asks a person, reports, and hands work to child tickets.

A model must call one of these to wait. bide never reads its prose to guess that it is waiting.
"""

from abc import abstractmethod
from typing import Any, ClassVar, Literal

from pydantic import BaseModel, ConfigDict, Field

from executors.protocol import Turn
from schemas import sizes
from schemas.attachments import FOLDER
from schemas.errors import BideError, suggest
from schemas.forms import forms
from schemas.plans import PlannedTicket
from schemas.reports import Ask, Blocked, Failed, Planned, Ready, Report, Waiting
from schemas.text.cutting import beginning
from schemas.values import JsonObject, parse

_LONGEST_TEXT = 100_000


class Tool(BaseModel):
    """One call. The fields are its arguments, and the docstring is what the model reads."""

    model_config = ConfigDict(extra="forbid")
    name: ClassVar[str]

    @classmethod
    def definition(cls) -> tuple[str, JsonObject]:
        """Return the tool's description and the JSON Schema of its arguments."""
        schema = cls.model_json_schema()
        return " ".join(schema.pop("description").split()), schema


class OwnTool(Tool):
    @abstractmethod
    async def use(self, turn: Turn) -> Report | str:
        """Carry out the call. Return a report to end the turn, or text to give the model as the call's result.

        If this raises BideError, the model is shown the message.
        """


class AskPerson(OwnTool):
    """Ask a person something that you cannot find out or decide yourself. It may take days, so ask everything at
    once. You are stopped now, and go on when the answer comes."""

    name = "ask_person"
    prompt: str
    form: JsonObject = Field(
        default_factory=dict,
        description='Optional: a flat JSON Schema, as {"type": "object", "properties": {...}, "required": [...]}, '
        "of strings, enums, numbers and booleans. With none, the answer is text.",
    )

    async def use(self, turn: Turn) -> Report:
        return Ask(prompt=beginning(self.prompt, _LONGEST_TEXT), form=forms.flatten(self.form) if self.form else None)


class MakeReport(OwnTool):
    """End your turn: `ready` if the work is done, `blocked` if a person must do something first, `failed` if it
    cannot be done."""

    name = "report"
    status: Literal["ready", "blocked", "failed"] = "ready"
    summary: str = Field(description="What you did and how you checked it, or what is in the way.")
    result: JsonObject = Field(default_factory=dict, description="Optional: data that the ticket asked for.")
    attachments: list[str] = Field(
        default_factory=list,
        description=f"Optional: screenshots or logs that show the work running. Save them in the folder {FOLDER}, "
        "which is left out of your changes. Do not commit them. Give their paths here.",
    )

    async def use(self, turn: Turn) -> Report:
        if not self.summary.strip():
            raise BideError("invalid_input", "summary: it is empty. Say what you did, or what is in the way.")
        if self.status == "blocked":
            return Blocked(reason=beginning(self.summary, _LONGEST_TEXT))
        if self.status == "failed":
            return Failed(error=beginning(self.summary, _LONGEST_TEXT))
        sizes.check_size(self.result, "The result", sizes.STATE)
        return ready_report(self.summary, self.result).model_copy(update={"attachments": tuple(self.attachments)})


class ReportPlan(OwnTool):
    """End your turn with a plan, for a person to approve. This is only for a ticket that asks for a plan."""

    name = "plan"
    text: str = Field(description="The plan, in Markdown: what you found, what you would change, and how to test it.")
    tickets: list[PlannedTicket] = Field(
        default_factory=list,
        description="Optional: split large work into tickets that can each be reviewed and merged by themselves. "
        "With none, you do the work yourself once the plan is approved.",
    )

    async def use(self, turn: Turn) -> Report:
        if turn.ticket.mode != "plan":
            raise BideError("invalid_input", "This ticket does not ask for a plan. Go on, and then call report.")
        for name in {it.executor for it in self.tickets if it.executor} - set(turn.executors):
            raise BideError("invalid_input", f"There is no executor {name!r}. {suggest(name, turn.executors)}")
        sizes.check_size(self.model_dump(), "The plan", sizes.TEXT)
        return parse(Planned, self.model_dump(), self.name)


class Spawn(OwnTool):
    """Hand a part of the work to a child ticket, which runs beside you and knows only what you tell it. In a git
    worktree it starts from your files as they are now. Call wait_for_children to hear how it ended."""

    name = "spawn"
    title: str
    key: str = Field(description="Your name for this part. The same key again gives the same ticket.")
    body: str = ""
    executor: str = Field("", description="Optional: another configured executor.")
    data: JsonObject = Field(default_factory=dict)
    after: list[str] = Field(default_factory=list, description="Optional: the keys of earlier children to wait for.")

    async def use(self, turn: Turn) -> str:
        child = await turn.spawn(**self.model_dump())
        return f"That is ticket {child}."


class WaitForChildren(OwnTool):
    """Stop until your child tickets have ended. You go on with their results."""

    name = "wait_for_children"
    until: Literal["all", "any"] = "all"

    async def use(self, turn: Turn) -> Report:
        return Waiting(outcomes=1 if self.until == "any" else 2**31)


def ready_report(summary: str, result: Any = None) -> Ready:
    """Return a `Ready` report. If there is no result, the summary is used as one."""
    summary = beginning(summary, _LONGEST_TEXT)
    return Ready(summary=summary, result=result or ({"summary": summary} if summary else None))


OWN_TOOLS: dict[str, type[OwnTool]] = {
    tool.name: tool for tool in (AskPerson, MakeReport, ReportPlan, Spawn, WaitForChildren)
}
"""The tools that bide itself provides, by name. They do not go through the gate as actions."""
