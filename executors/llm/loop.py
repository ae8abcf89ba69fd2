"""Runs one turn of a model: makes its pending calls, asks it for more, and stores each step before the next."""

from contextlib import suppress
from datetime import timedelta

from pydantic_ai.direct import model_request
from pydantic_ai.exceptions import ModelAPIError, UnexpectedModelBehavior
from pydantic_ai.messages import ModelResponse, ToolCallPart
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.tools import ToolDefinition

from executors.agents import prompts
from executors.agents.tools import OWN_TOOLS, OwnTool, Tool, ready_report
from executors.llm.history import History
from executors.llm.models import failure_report
from executors.llm.tools import WORK_TOOLS, WorkTool, truncate
from executors.protocol import LaunchError, Turn
from schemas.errors import BideError, suggest
from schemas.inputs import Decision, Input, Message
from schemas.reports import Failed, Report
from schemas.text import beginning
from schemas.values import parse

_TOOLS: dict[str, type[Tool]] = {**WORK_TOOLS, **OWN_TOOLS}
_MOST_MISTAKES = 20
"""How many wrong calls in a row fail the turn. Such calls may never reach the gate, whose limits would stop them."""


def _definition(tool: type[Tool]) -> ToolDefinition:
    description, schema = tool.definition()
    return ToolDefinition(name=tool.name, description=description, parameters_json_schema=schema, strict=False)


def _should_tell(item: Input) -> bool:
    """Say whether to describe an input to the model.

    The gate acts on a decision about an action, so only an approval's note is left to tell.
    """
    if isinstance(item, Decision) and item.action:
        return item.approved and bool(item.note)
    return True


def _is_reply(item: Input) -> bool:
    """Say whether an input is a decision, or a person's message with some text."""
    if isinstance(item, Message):
        return item.human and bool(item.text)
    return isinstance(item, Decision)


class Loop:
    def __init__(self, turn: Turn, model: Model, instructions: str, timeout: timedelta) -> None:
        self._turn, self._model, self._timeout = turn, model, timeout
        self._history = History(turn.journal)
        self._tools = ModelRequestParameters(function_tools=[_definition(tool) for tool in _TOOLS.values()])
        self._mistakes = 0
        if not self._history.messages:
            self._history.add_prompt(prompts.opening(turn, instructions))

    async def run(self) -> Report | None:
        turn, history = self._turn, self._history
        self._give_up_on_a_rejected_connection()
        self._add_inputs(turn.inputs)
        while self._mistakes < _MOST_MISTAKES:
            self._add_inputs(await turn.new_inputs())
            await turn.checkpoint(append=history.take_unsaved())
            pending = history.pending()
            if not pending:
                if report := await self._ask_the_model():
                    return report.model_copy(update={"append": tuple(history.take_unsaved())})
                continue
            outcome = await self._call_tool(pending[0])
            if isinstance(outcome, str):
                history.add_result(pending[0], truncate(outcome))
            elif outcome is None:
                return None
            else:
                history.pause(pending[0])
                return outcome.model_copy(update={"append": tuple(history.take_unsaved())})
        return Failed(
            error=f"The model made {_MOST_MISTAKES} wrong calls in a row.", append=tuple(history.take_unsaved())
        )

    def _give_up_on_a_rejected_connection(self) -> None:
        """Give a result to the command that was stopped for a connection, if a person has rejected that connection.

        The command is still pending, and would otherwise run again from its start.
        """
        for item in self._turn.inputs:
            if isinstance(item, Decision) and not item.approved and item.action and item.action.during:
                pending = self._history.pending()
                if pending:
                    self._history.add_result(pending[0], f"It was stopped midway. {prompts.describe(item)}")

    def _add_inputs(self, inputs: list[Input]) -> None:
        """Add inputs to the conversation, as the result of the call that ended the last turn or else as a prompt.

        If the latest reply is a person's message, the pending calls are not run, since it may change the plan.
        """
        history = self._history
        told = [item for item in inputs if _should_tell(item)]
        text, pending = prompts.join(map(prompts.describe, told)), history.pending()
        if pending and pending[0].tool_call_id == history.paused_at:
            history.add_result(pending.pop(0), text or prompts.GO_ON)
        else:
            history.add_prompt(text)
        replies = [item for item in inputs if _is_reply(item)]
        if replies and isinstance(replies[-1], Message):
            for call in pending:
                history.add_result(
                    call, "Not run, because a person wrote first. Make the call again if it is still right."
                )

    async def _ask_the_model(self) -> Report | None:
        """Get the model's next response. Return None if it has tool calls, and otherwise the turn's report."""
        turn, history = self._turn, self._history
        if isinstance(history.messages[-1], ModelResponse):
            history.add_prompt(prompts.GO_ON)
        try:
            response = await model_request(self._model, history.messages, model_request_parameters=self._tools)
        except ModelAPIError as error:
            return failure_report(error, turn.now())
        except UnexpectedModelBehavior as error:
            return Failed(error=beginning(f"The server's reply made no sense: {error}", 2000))
        history.add(response)
        cost = 0.0
        with suppress(LookupError, AssertionError):
            cost = float(response.cost().total_price)
        await turn.usage(response.usage.total_tokens, cost)
        said = (response.text or "").strip()
        await turn.progress(said)
        if response.tool_calls:
            return None
        if response.finish_reason in ("length", "content_filter", "error"):
            return Failed(error=f"The model stopped early ({response.finish_reason}). {said}".strip())
        return ready_report(said)

    async def _call_tool(self, call: ToolCallPart) -> Report | str | None:
        """Make one call. Return its result as text, a report that ends the turn, or None if the gate suspended it."""
        try:
            if call.tool_name not in _TOOLS:
                raise BideError("invalid_input", f"There is no such tool. {suggest(call.tool_name, _TOOLS)}")
            tool = parse(_TOOLS[call.tool_name], call.args_as_dict(), call.tool_name)
            assert isinstance(tool, OwnTool | WorkTool)
            outcome = await (tool.use(self._turn) if isinstance(tool, OwnTool) else self._gate_and_run(tool))
        except (BideError, LaunchError, OSError, ValueError) as error:
            self._mistakes += 1
            await self._turn.progress(beginning(f"{call.tool_name} failed: {error}", 500))
            return f"Error: {error}"
        self._mistakes = 0
        return outcome

    async def _gate_and_run(self, tool: WorkTool) -> str | None:
        action = tool.action(self._turn.workspace)
        gate = await self._turn.gate(action)
        if gate.outcome == "suspend":
            return None
        if gate.outcome != "proceed":
            return f"Refused: {gate.reason} Do not make this call again."
        result = await tool.with_args(gate.args).run(self._turn, self._timeout)
        return result if gate.args == action.args else f"A person edited the call to {gate.args}.\n{result}"
