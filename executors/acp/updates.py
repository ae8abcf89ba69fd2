"""Passes on what an agent says, thinks, plans and does to the ticket's transcript, and its usage to the meter."""

import json
import time
from datetime import UTC, datetime

from executors.acp.actions import describe
from executors.acp.calls import Call
from executors.acp.meter import Meter
from executors.acp.presets import Preset
from executors.protocol import Turn
from schemas.events import EntryType
from schemas.text.cutting import ending, repaired
from schemas.values import JsonObject

PAUSE_SECONDS = 0.5
"""Text is passed on this often, in whole lines. An unfinished line is passed on once nothing has come for this long."""
_SPEECH: dict[str, EntryType] = {"agent_message_chunk": "text", "agent_thought_chunk": "thought"}
_MARKS = {"completed": "[x]", "in_progress": "[>]"}
_LONGEST_PIECE, _LONGEST_MESSAGE = 4000, 100_000


class Updates:
    def __init__(self, turn: Turn, preset: Preset, meter: Meter) -> None:
        self.resets_at: datetime | None = None
        """When the agent's quota resets, if it has said that the quota is spent."""
        self.has_acted = False
        """Whether the model has written or called anything in this prompt."""
        self._turn, self._preset, self._meter = turn, preset, meter
        self._message, self._message_id, self._error = "", None, ""
        self._unshown, self._shown_at = "", 0.0
        self._speech: EntryType = "text"

    @property
    def has_unshown_text(self) -> bool:
        return bool(self._unshown)

    async def record(self, update: JsonObject) -> None:
        await self._turn.progress("")  # Any update is a sign of life.
        kind = update["sessionUpdate"]
        if kind in _SPEECH:
            self._hear(_SPEECH[kind], update)
        elif kind == "plan":
            self.show_text()
            steps = [f"{_MARKS.get(step.get('status'), '[ ]')} {step['content']}" for step in update["entries"]]
            self._turn.transcribe("plan", "\n".join(steps))
        elif kind == "usage_update":
            self._meter.record(update)
            quota = update.get("_meta", {}).get("_claude/rateLimit", {})
            if quota.get("status") == "rejected" and quota.get("resetsAt"):
                self.resets_at = datetime.fromtimestamp(quota["resetsAt"], UTC)

    def _hear(self, speech: EntryType, update: JsonObject) -> None:
        text, message_id = update["content"].get("text", ""), update.get("messageId")
        if speech != self._speech or message_id != self._message_id:
            self.show_text()
        if speech == "text" and message_id is None and self._preset.says_its_errors:
            self._error = "" if text.startswith("Warning:") else text
        else:
            self.has_acted, self._error = True, ""
            self._meter.model_wrote(len(text))
            if speech == "text":
                is_new = message_id != self._message_id or update.get("_meta", {}).get("reset")
                self._message = ending(text if is_new else self._message + text, _LONGEST_MESSAGE)
        self._speech, self._message_id = speech, message_id
        self._unshown += text
        if len(self._unshown) > _LONGEST_PIECE or time.monotonic() - self._shown_at > PAUSE_SECONDS:
            self._show_whole_lines()

    def _show_whole_lines(self) -> None:
        """A password is masked only if it is in one entry, so text is split between lines, or else between words."""
        while len(self._unshown) > _LONGEST_PIECE:
            start = self._unshown[:_LONGEST_PIECE]
            self._show(start.rfind("\n") + 1 or start.rfind(" ") + 1 or _LONGEST_PIECE)
        self._show(self._unshown.rfind("\n") + 1)

    def show_text(self) -> None:
        self._show(len(self._unshown))

    def _show(self, length: int) -> None:
        # The two halves of one character can arrive in two chunks.
        if length and "\ud800" <= self._unshown[length - 1] <= "\udbff":
            length -= 1
        text, self._unshown = self._unshown[:length], self._unshown[length:]
        if text.strip():
            self._shown_at = time.monotonic()
            self._turn.transcribe(self._speech, text.strip("\n"))

    def record_call(self, call: Call, is_asking: bool = False) -> None:
        """Pass on a call once all of it is known, and its result once it has ended."""
        self.has_acted, self._error = True, ""
        if not call.is_in_transcript:
            self.show_text()
            self._message = ""
        if not call.is_in_transcript and (is_asking or call.is_over or call.is_running):
            call.is_in_transcript = True
            if not call.is_bides_own:
                text = describe(call, self._turn.workspace, self._preset)
                self._turn.transcribe("call", text, call=call.id)
                self._meter.model_wrote(len(text))
        if call.is_over and not call.has_ended:
            if not call.is_bides_own:
                self._turn.transcribe("result", call.result, call=call.id, failed=call.fields["status"] == "failed")
            self._meter.tool_returned(len(call.result))

    def record_own_tool(self, name: str, arguments: JsonObject) -> None:
        """A call of one of bide's own tools is taken from the call itself, since not every agent reports it whole."""
        self.show_text()
        text = f"{name}: {json.dumps(arguments, ensure_ascii=False)}"
        self._turn.transcribe("call", text)
        self._meter.model_wrote(len(text))

    def end_prompt(self) -> tuple[str, str]:
        """Return the model's last message, and the error that the agent gave in place of one, if it did."""
        self.show_text()
        said, error = repaired(self._message).strip(), repaired(self._error).strip()
        self._message, self._error, self._unshown = "", "", ""
        return said, error
