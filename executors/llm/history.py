"""Keeps a model's conversation in the journal, one step at a time.

An entry is one of these:

- `{"message"}`: a message, in Pydantic AI's own JSON.
- `{"paused"}`: the id of the call that ended a turn.
- `{"afresh"}`: the conversation outgrew the model's context, and starts again here. The number is how many characters
  of the earlier one the new one may recap.
"""

from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic_ai.messages import (
    BinaryContent,
    ModelMessage,
    ModelMessagesTypeAdapter,
    ModelRequest,
    ModelResponse,
    TextPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)

from executors.agents import prompts
from executors.agents.prompts import images_named_in
from schemas.text.cutting import middle_cut
from schemas.values import JsonObject

_LEAST_ROOM = 200
_LONGEST_RESULT_IN_A_RECAP = 600


class History:
    def __init__(self, journal: list[Any]) -> None:
        self.messages: list[ModelMessage] = []
        self.paused_at: str | None = None
        """The id of the call that ended the last turn, until another message is added."""
        self.room: int | None = None
        """The most characters for a recap, once the model's context has turned out to be too small."""
        self._unsaved: list[JsonObject] = []
        self._notes: list[str] = []
        """All that has happened, across every fresh start."""
        for entry in journal:
            if "message" in entry:
                self._append(ModelMessagesTypeAdapter.validate_python([entry["message"]])[0])
            elif "afresh" in entry:
                self.messages, self.room = [], entry["afresh"]
            self.paused_at = entry.get("paused")

    def _append(self, message: ModelMessage) -> None:
        """Add a message to the conversation, merging two requests in a row into one."""
        last = self.messages[-1] if self.messages else None
        if last:  # The first is the ticket itself, with any recap.
            self._notes += _notes_on(message)
        if isinstance(message, ModelRequest) and isinstance(last, ModelRequest):
            # Providers want every result straight after the calls, and only then what else there is to say.
            last.parts = sorted([*last.parts, *message.parts], key=lambda part: not isinstance(part, ToolReturnPart))
        else:
            self.messages.append(message)

    def size(self) -> int:
        """Return about how many characters the conversation has."""
        return sum(len(note) for message in self.messages for note in _notes_on(message, longest=None))

    def start_afresh(self, opening: str) -> bool:
        """Start again from the ticket and a recap, in half the room. Return False if that would be no shorter."""
        room = min(self.size() - len(opening), prompts.LONGEST_RECAP * 2) // 2
        if len(self.messages) == 1 and self.room:
            room = min(room, self.room // 2)
        if room < _LEAST_ROOM:
            return False
        self._unsaved.append({"afresh": room})
        self.messages, self.room = [], room
        self.add_prompt(prompts.join([opening, prompts.recap(self._notes, room), prompts.GO_ON]))
        return True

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


def _notes_on(message: ModelMessage, longest: int | None = _LONGEST_RESULT_IN_A_RECAP) -> list[str]:
    """Describe a message for a recap. What people wrote is kept whole, and calls and results are cut to `longest`."""
    notes = []
    for part in message.parts:
        if isinstance(part, UserPromptPart):
            notes.append(str(part.content))
        elif isinstance(part, TextPart):
            notes.append(f"You said: {part.content}")
        elif isinstance(part, ToolCallPart | ToolReturnPart):
            text = part.args_as_json_str() if isinstance(part, ToolCallPart) else str(part.content)
            is_whole = longest is None or part.tool_name == "ask_person"
            verb = "You called" if isinstance(part, ToolCallPart) else "You got from"
            notes.append(f"{verb} {part.tool_name}: {text if is_whole else middle_cut(text, longest or 0)}")
    return notes


def with_images(messages: list[ModelMessage], attachments_folder: Path) -> list[ModelMessage]:
    """Each image goes with the first request that names it."""
    shown, result = set[Path](), []
    for message in messages:
        if isinstance(message, ModelRequest):
            texts = [str(part.content) for part in message.parts if isinstance(part, UserPromptPart | ToolReturnPart)]
            images = [it for it in images_named_in("\n".join(texts), attachments_folder) if it.path not in shown]
            shown.update(image.path for image in images)
            if images:
                pictures = UserPromptPart([BinaryContent(it.content, media_type=it.media_type) for it in images])
                message = replace(message, parts=[*message.parts, pictures])
        result.append(message)
    return result
