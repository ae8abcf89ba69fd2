"""Keeps a model's conversation in the journal, one step at a time.

An entry is either `{"message"}`, which holds a message in Pydantic AI's own JSON, or `{"paused"}`, which holds the id
of the call that ended a turn.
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
        """The id of the call that ended the last turn, until another message is added."""
        self._unsaved: list[JsonObject] = []
        for entry in journal:
            if "message" in entry:
                self._append(ModelMessagesTypeAdapter.validate_python([entry["message"]])[0])
            self.paused_at = entry.get("paused")

    def _append(self, message: ModelMessage) -> None:
        """Add a message to the conversation, merging two requests in a row into one."""
        last = self.messages[-1] if self.messages else None
        if isinstance(message, ModelRequest) and isinstance(last, ModelRequest):
            # Providers want every result straight after the calls, and only then what else there is to say.
            last.parts = sorted([*last.parts, *message.parts], key=lambda part: not isinstance(part, ToolReturnPart))
        else:
            self.messages.append(message)

    def add(self, message: ModelMessage) -> None:
        self._unsaved.append({"message": ModelMessagesTypeAdapter.dump_python([message], mode="json")[0]})
        self._append(message)
        self.paused_at = None

    def add_prompt(self, text: str) -> None:
        if text:
            self.add(ModelRequest([UserPromptPart(text)]))

    def add_result(self, call: ToolCallPart, text: str) -> None:
        self.add(ModelRequest([ToolReturnPart(call.tool_name, text, call.tool_call_id)]))

    def pause(self, call: ToolCallPart) -> None:
        """Record that this call ends the turn. The next turn's inputs become its result."""
        self._unsaved.append({"paused": call.tool_call_id})

    def pending(self) -> list[ToolCallPart]:
        """Return the calls in the model's last response that have no result yet."""
        responses = [message for message in self.messages[-2:] if isinstance(message, ModelResponse)]
        if not responses:
            return []
        answered = {part.tool_call_id for part in self.messages[-1].parts if isinstance(part, ToolReturnPart)}
        return [call for call in responses[0].tool_calls if call.tool_call_id not in answered]

    def take_unsaved(self) -> list[JsonObject]:
        """Return the entries that were added since the last call. The caller must store them."""
        entries, self._unsaved = self._unsaved, []
        return entries
