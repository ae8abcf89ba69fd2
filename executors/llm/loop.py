"""Runs one turn of a model: makes its pending calls, asks it for more, and stores each step before the next."""

import re
from datetime import timedelta

from pydantic_ai.direct import model_request
from pydantic_ai.exceptions import ModelAPIError, ModelHTTPError, UnexpectedModelBehavior
from pydantic_ai.messages import ModelResponse, TextPart, ThinkingPart, ToolCallPart
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.tools import ToolDefinition

from executors.agents import prompts
from executors.agents.tools import OWN_TOOLS, OwnTool, Tool, ready_report
from executors.llm.history import History, with_images
from executors.llm.models import failure_report, is_too_long
from executors.llm.responses import tidied, usage_of
from executors.llm.tools import RESULT_LIMIT, WORK_TOOLS, WorkTool, truncate
from executors.protocol import LaunchError, Turn
from schemas.actions import Action
from schemas.errors import BideError, suggest
from schemas.inputs import Decision, Input, Message
from schemas.reports import Failed, Report
from schemas.text.cutting import beginning, repaired
from schemas.values import parse

_TOOLS: dict[str, type[Tool]] = {**WORK_TOOLS, **OWN_TOOLS}
_MOST_MISTAKES = 20
"""How many wrong calls in a row fail the turn. Such calls may never reach the gate, whose limits would stop them."""
_LOOKS_LIKE_A_CALL = re.compile(
    rf'<tool_call>|<function[=_ ]|"name": ?"({"|".join(_TOOLS)})",\s*"(arguments|parameters)"'
)
_NOT_A_CALL = "You wrote a call as text, so it was not made. Make it as a real tool call."


def _definition(tool: type[Tool]) -> ToolDefinition:
    description, schema = tool.definition()
    return ToolDefinition(name=tool.name, description=description, parameters_json_schema=schema, strict=False)


def _tool_for(call: ToolCallPart) -> OwnTool | WorkTool:
    if call.tool_name not in _TOOLS:
        raise BideError("invalid_input", f"There is no such tool. {suggest(call.tool_name, _TOOLS)}")
    tool = parse(_TOOLS[call.tool_name], call.args_as_dict(), call.tool_name)
    assert isinstance(tool, OwnTool | WorkTool)
    return tool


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


def _is_about_images(error: ModelHTTPError) -> bool:
    """Nothing says beforehand whether a model takes images, and servers refuse them in many words."""
    return error.status_code in (400, 413, 415, 422) or "image" in str(error.body).lower()


class Loop:
    def __init__(self, turn: Turn, model: Model, instructions: str, timeout: timedelta) -> None:
        self._turn, self._model, self._timeout = turn, model, timeout
        self._history = History(turn.journal)
        self._tools = ModelRequestParameters(function_tools=[_definition(tool) for tool in _TOOLS.values()])
        self._mistakes = self._nudges = self._tokens = 0
        self._cost, self._sends_images = 0.0, True
        self._opening = prompts.opening(turn, instructions)
        if not self._history.messages:
            self._history.add_prompt(self._opening)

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
                self._add_result(pending[0], outcome)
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
        """Get the model's next response. Return the turn's report, or None if the turn goes on."""
        turn, history = self._turn, self._history
        if isinstance(history.messages[-1], ModelResponse):
            history.add_prompt(prompts.GO_ON)
        messages = with_images(history.messages, turn.attachments_folder) if self._sends_images else history.messages
        try:
            raw = await model_request(
                self._model, messages, model_settings={"cache": True}, model_request_parameters=self._tools
            )
        except ModelAPIError as error:
            if messages != history.messages and isinstance(error, ModelHTTPError) and _is_about_images(error):
                self._sends_images = False
                await turn.progress("The model refused the attached images, so it is given only their paths.")
                return None
            if not is_too_long(error):
                return failure_report(error, turn.now())
            return await self._start_afresh(error.message)
        except (UnexpectedModelBehavior, ValueError) as error:
            return Failed(error=beginning(repaired(f"The server's reply made no sense: {error}"), 2000))
        response, problems = tidied(raw)
        tokens, cost = usage_of(response, history.size())
        self._tokens, self._cost = self._tokens + tokens, self._cost + cost
        turn.set_usage(self._tokens, self._cost, estimated=self._cost)
        self._transcribe(response)
        said = (response.text or "").strip()
        if said or response.tool_calls:
            history.add(response)
        for call in response.tool_calls:
            if problem := problems.get(call.tool_call_id):
                self._transcribe_call(call)
                self._add_result(call, self._mistake(problem))
        return None if response.tool_calls else self._after_only_text(said, response.finish_reason)

    async def _start_afresh(self, error: str) -> Report | None:
        if not self._history.start_afresh(self._opening):
            return Failed(error=beginning(f"{prompts.TOO_LONG_EVEN_AFRESH}\n{repaired(error)}", 2000))
        await self._turn.progress(f"{prompts.OUTGROWN} A fresh one gets a recap.")
        return None

    def _after_only_text(self, said: str, finish_reason: str | None) -> Report | None:
        if finish_reason in ("content_filter", "error"):
            return Failed(error=f"The model stopped early ({finish_reason}). {said}".strip())
        if finish_reason == "length":
            nudge, failure = prompts.CUT_OFF_REPLY, f"The model's replies keep being cut off. {said}"
        elif not said:
            nudge, failure = prompts.EMPTY_REPLY, "The model keeps giving empty replies."
        elif _LOOKS_LIKE_A_CALL.search(said):
            nudge, failure = _NOT_A_CALL, f"The model keeps writing its calls as text, so none was made. {said}"
        else:
            return ready_report(said)
        self._nudges += 1
        self._history.add_prompt(nudge)
        return Failed(error=beginning(failure.strip(), 2000)) if self._nudges > prompts.MOST_NUDGES else None

    def _transcribe(self, response: ModelResponse) -> None:
        for part in response.parts:
            if isinstance(part, TextPart | ThinkingPart) and part.content.strip():
                self._turn.transcribe("text" if isinstance(part, TextPart) else "thought", part.content.strip())

    def _transcribe_call(self, call: ToolCallPart, action: Action | None = None) -> None:
        text = f"{call.tool_name}: {call.args_as_json_str()}"
        if action:
            text = "\n".join(filter(None, [action.headline(), action.diff]))
        self._turn.transcribe("call", text, call=call.tool_call_id)

    def _add_result(self, call: ToolCallPart, text: str) -> None:
        """Once the context has turned out to be small, a result is kept short enough to fit in it."""
        self._turn.transcribe("result", text, call=call.tool_call_id, failed=text.startswith(("Error:", "Refused:")))
        room = self._history.room
        self._history.add_result(
            call, truncate(text, limit=min(max(room // 2, 500), RESULT_LIMIT) if room else RESULT_LIMIT)
        )

    def _mistake(self, problem: str) -> str:
        self._mistakes += 1
        return f"Error: {problem}"

    async def _call_tool(self, call: ToolCallPart) -> Report | str | None:
        """Make one call. Return its result as text, a report that ends the turn, or None if the gate suspended it."""
        action = None
        try:
            try:
                tool = _tool_for(call)
                action = tool.action(self._turn) if isinstance(tool, WorkTool) else None
            finally:
                self._transcribe_call(call, action)
            if isinstance(tool, OwnTool):
                outcome: Report | str | None = await tool.use(self._turn)
            else:
                assert action is not None
                outcome = await self._gate_and_run(tool, action)
        except (BideError, LaunchError, OSError, ValueError) as error:
            return self._mistake(str(error))
        self._mistakes = 0
        return outcome

    async def _gate_and_run(self, tool: WorkTool, action: Action) -> str | None:
        gate = await self._turn.gate(action)
        if gate.outcome == "suspend":
            return None
        if gate.outcome != "proceed":
            return f"Refused: {gate.reason} Do not make this call again."
        result = repaired(await tool.with_args(gate.args).run(self._turn, self._timeout))
        return result if gate.args == action.args else f"A person edited the call to {gate.args}.\n{result}"
