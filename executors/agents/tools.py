"""The tools through which a model ends its turn. Its prose is never read to guess at a wait."""

from abc import abstractmethod
from typing import Any, ClassVar, Literal

from pydantic import BaseModel, Field

from executors.protocol import Turn
from schemas import forms
from schemas.reports import Ask, Blocked, Failed, Ready, Report
from schemas.values import JsonObject


class Tool(BaseModel):
    """One call. The fields are its arguments, and the docstring is what the model reads."""

    name: ClassVar[str]

    @classmethod
    def definition(cls) -> tuple[str, JsonObject]:
        schema = cls.model_json_schema()
        return " ".join(schema.pop("description").split()), schema


class OwnTool(Tool):
    @abstractmethod
    async def use(self, turn: Turn) -> Report | str:
        """A report ends the turn, and text is the call's result. A BideError goes back to the model."""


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
        return Ask(prompt=self.prompt, form=forms.flatten(self.form) if self.form else None)


class MakeReport(OwnTool):
    """End your turn: `ready` if the work is done, `blocked` if a person must do something first, `failed` if it
    cannot be done."""

    name = "report"
    status: Literal["ready", "blocked", "failed"] = "ready"
    summary: str = Field(description="What you did and how you checked it, or what is in the way.")
    result: JsonObject = Field(default_factory=dict, description="Optional: data that the ticket asked for.")

    async def use(self, turn: Turn) -> Report:
        if self.status == "blocked":
            return Blocked(reason=self.summary)
        if self.status == "failed":
            return Failed(error=self.summary)
        return finished(self.summary, self.result)


def finished(summary: str, result: Any = None) -> Ready:
    return Ready(summary=summary, result=result or ({"summary": summary} if summary else None))


OWN_TOOLS: dict[str, type[OwnTool]] = {tool.name: tool for tool in (AskPerson, MakeReport)}
