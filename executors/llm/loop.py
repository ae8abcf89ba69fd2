"""One turn of a model: make the calls that are pending, ask it for more, and store each step before the next."""

from contextlib import suppress
from datetime import timedelta

from pydantic_ai.direct import model_request
from pydantic_ai.exceptions import ModelAPIError, UnexpectedModelBehavior
from pydantic_ai.messages import ModelResponse, ToolCallPart
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.tools import ToolDefinition

from executors.agents import prompts
from executors.agents.tools import OWN_TOOLS, OwnTool, Tool, finished
from executors.llm.history import History
from executors.llm.models import failure
from executors.llm.tools import WORK_TOOLS, WorkTool, capped
from executors.protocol import LaunchError, Turn
from schemas.errors import BideError, suggest
from schemas.inputs import Decision, Input, Message
from schemas.reports import Failed, Report
from schemas.values import parse

_TOOLS: dict[str, type[Tool]] = {**WORK_TOOLS, **OWN_TOOLS}
_MOST_MISTAKES = 20
"""In a row. They never reach the gate, so no limit on actions would stop them."""


def _definition(tool: type[Tool]) -> ToolDefinition:
    about, schema = tool.definition()
    return ToolDefinition(name=tool.name, description=about, parameters_json_schema=schema, strict=False)


class Loop:
    def __init__(self, turn: Turn, model: Model, instructions: str, timeout: timedelta) -> None:
        self._turn, self._model, self._timeout = turn, model, timeout
        self._history = History(turn.journal)
        self._tools = ModelRequestParameters(function_tools=[_definition(tool) for tool in _TOOLS.values()])
        self._mistakes = 0
        if not self._history.messages:
            self._history.tell(prompts.opening(turn, instructions))

    async def run(self) -> Report | None:
        turn, history = self._turn, self._history
        self._give_up_on_a_rejected_connection()
        self._hear(turn.inputs)
        while self._mistakes < _MOST_MISTAKES:
            self._hear(await turn.new_inputs())
            await turn.checkpoint(append=history.unsaved())
            if not (pending := history.pending()):
                if report := await self._ask_the_model():
                    return report.model_copy(update={"append": tuple(history.unsaved())})
            elif isinstance(outcome := await self._make(pending[0]), str):
                history.result(pending[0], capped(outcome))
            elif outcome is None:
                return None
            else:
                history.pause(pending[0])
                return outcome.model_copy(update={"append": tuple(history.unsaved())})
        return Failed(error=f"The model made {_MOST_MISTAKES} wrong calls in a row.", append=tuple(history.unsaved()))

    def _give_up_on_a_rejected_connection(self) -> None:
        """The command that was stopped for it is still pending, and would otherwise run again from its start."""
        for item in self._turn.inputs:
            if isinstance(item, Decision) and not item.approved and item.action and item.action.during:
                for call in self._history.pending()[:1]:
                    self._history.result(call, f"It was stopped midway. {prompts.describe(item)}")

    def _hear(self, inputs: list[Input]) -> None:
        history = self._history
        # The gate acts on a decision about an action, so only an approval's note is left to tell.
        told = [i for i in inputs if not (isinstance(i, Decision) and i.action) or (i.approved and i.note)]
        text, pending = prompts.join(map(prompts.describe, told)), history.pending()
        if pending and pending[0].tool_call_id == history.paused_at:
            history.result(pending.pop(0), text or prompts.GO_ON)
        else:
            history.tell(text)
        replies = [i for i in inputs if isinstance(i, Decision) or (isinstance(i, Message) and i.human and i.text)]
        if replies and isinstance(replies[-1], Message):
            for call in pending:
                history.result(call, "Not run, because a person wrote first. Make the call again if it is still right.")

    async def _ask_the_model(self) -> Report | None:
        turn, history = self._turn, self._history
        if isinstance(history.messages[-1], ModelResponse):
            history.tell(prompts.GO_ON)
        try:
            response = await model_request(self._model, history.messages, model_request_parameters=self._tools)
        except ModelAPIError as error:
            return failure(error, turn.now())
        except UnexpectedModelBehavior as error:
            return Failed(error=f"The server's reply made no sense: {error}"[:2000])
        history.add(response)
        cost = 0.0
        with suppress(LookupError, AssertionError):
            cost = float(response.cost().total_price)
        await turn.usage(response.usage.total_tokens, cost)
        await turn.progress(said := (response.text or "").strip())
        if response.tool_calls:
            return None
        if response.finish_reason in ("length", "content_filter", "error"):
            return Failed(error=f"The model stopped early ({response.finish_reason}). {said}".strip())
        return finished(said)

    async def _make(self, call: ToolCallPart) -> Report | str | None:
        """Text is the call's result. None means that the gate has suspended the turn."""
        try:
            if call.tool_name not in _TOOLS:
                raise BideError("invalid_input", f"There is no such tool. {suggest(call.tool_name, _TOOLS)}")
            tool = parse(_TOOLS[call.tool_name], call.args_as_dict(), call.tool_name)
            assert isinstance(tool, OwnTool | WorkTool)
            outcome = await (tool.use(self._turn) if isinstance(tool, OwnTool) else self._work(tool))
        except (BideError, LaunchError, OSError, ValueError) as error:
            self._mistakes += 1
            await self._turn.progress(f"{call.tool_name} failed: {error}"[:500])
            return f"Error: {error}"
        self._mistakes = 0
        return outcome

    async def _work(self, tool: WorkTool) -> str | None:
        action = tool.action(self._turn.workspace)
        gate = await self._turn.gate(action)
        if gate.outcome != "proceed":
            return None if gate.outcome == "suspend" else f"Refused: {gate.reason} Do not make this call again."
        result = await tool.approved(gate.args).run(self._turn, self._timeout)
        return result if gate.args == action.args else f"A person edited the call to {gate.args}.\n{result}"
