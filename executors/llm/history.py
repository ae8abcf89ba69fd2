"""A model's conversation, kept in the journal a step at a time.

An entry is `{"message"}`, in Pydantic AI's own JSON, or `{"paused"}`, the id of the call that ended a turn.
"""

from typing import Any

from pydantic_ai.messages import (
    ModelMessage,
    ModelMessagesTypeAdapter,
    ModelRequest,
    ModelResponse,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)

from schemas.values import JsonObject


class History:
    def __init__(self, journal: list[Any]) -> None:
        self.messages: list[ModelMessage] = []
        self.paused_at: str | None = None
        self._unsaved: list[JsonObject] = []
        for entry in journal:
            if "message" in entry:
                self._keep(ModelMessagesTypeAdapter.validate_python([entry["message"]])[0])
            self.paused_at = entry.get("paused")

    def _keep(self, message: ModelMessage) -> None:
        last = self.messages[-1] if self.messages else None
        if isinstance(message, ModelRequest) and isinstance(last, ModelRequest):
            # Providers want every result straight after the calls, and only then what else there is to say.
            last.parts = sorted([*last.parts, *message.parts], key=lambda part: not isinstance(part, ToolReturnPart))
        else:
            self.messages.append(message)

    def add(self, message: ModelMessage) -> None:
        self._unsaved.append({"message": ModelMessagesTypeAdapter.dump_python([message], mode="json")[0]})
        self._keep(message)
        self.paused_at = None

    def tell(self, text: str) -> None:
        if text:
            self.add(ModelRequest([UserPromptPart(text)]))

    def result(self, call: ToolCallPart, text: str) -> None:
        self.add(ModelRequest([ToolReturnPart(call.tool_name, text, call.tool_call_id)]))

    def pause(self, call: ToolCallPart) -> None:
        self._unsaved.append({"paused": call.tool_call_id})

    def pending(self) -> list[ToolCallPart]:
        """The calls that have no result yet."""
        responses = [message for message in self.messages[-2:] if isinstance(message, ModelResponse)]
        if not responses:
            return []
        done = {part.tool_call_id for part in self.messages[-1].parts if isinstance(part, ToolReturnPart)}
        return [call for call in responses[0].tool_calls if call.tool_call_id not in done]

    def unsaved(self) -> list[JsonObject]:
        entries, self._unsaved = self._unsaved, []
        return entries
