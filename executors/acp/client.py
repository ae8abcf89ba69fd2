"""Receives all that an agent sends, and puts it on one queue.

The turn's own task serves the queue, so nothing more is done for the agent once the turn is cancelled.
"""

import asyncio
import codecs
import logging
from dataclasses import dataclass, field
from typing import Any

from acp.connection import StreamEvent
from acp.schema import PermissionOption, ToolCallUpdate
from pydantic import BaseModel

from executors.acp.calls import Call
from executors.acp.settings import value_at
from schemas.reports import Failed
from schemas.text.cutting import repaired, repaired_json
from schemas.values import JsonObject

# The library logs a traceback for each optional notification that a client does not take.
logging.getLogger("acp").addHandler(logging.NullHandler())
_SECONDS_OF_QUIET = 0.1


@dataclass
class _Request:
    """Something that the agent has asked for. It waits until `reply` is set."""

    reply: asyncio.Future[Any] = field(default_factory=lambda: asyncio.get_running_loop().create_future(), init=False)

    def answer(self, value: Any) -> None:
        if not self.reply.done():
            self.reply.set_result(value)


@dataclass
class Permission(_Request):
    """The agent asks to make a tool call. The answer says whether it may."""

    call: Call


@dataclass
class Elicitation(_Request):
    """The agent has a question for a person. The request is always cancelled, and a later prompt gives the answer."""

    prompt: str
    form: JsonObject | None


@dataclass
class ToolUse(_Request):
    """The agent calls one of bide's own tools. The answer is the text of the result."""

    name: str
    arguments: JsonObject


Request = Permission | Elicitation | ToolUse
Incoming = Request | Call | JsonObject | Failed | None
"""A request, a `Call` that has changed, any other update, a failure that the gateway saw, or None at a prompt's end."""


def to_json_object(model: BaseModel) -> JsonObject:
    """Any broken text in it is repaired."""
    fields: JsonObject = repaired_json(model.model_dump(by_alias=True, exclude_none=True, warnings=False))
    return fields


def only_valid_text(source: asyncio.StreamReader) -> tuple[asyncio.StreamReader, asyncio.Task[None]]:
    """Return a reader that has replaced any bytes that are not UTF-8, and the task that fills it.

    The library would drop a whole message for one such byte, and the agent might then wait for ever.
    """
    reader, decoder = asyncio.StreamReader(), codecs.getincrementaldecoder("utf-8")("replace")

    async def fill() -> None:
        try:
            while data := await source.read(65536):
                reader.feed_data(decoder.decode(data).encode())
                await asyncio.sleep(0)
        finally:
            reader.feed_eof()

    return reader, asyncio.create_task(fill())


class Client:
    """bide's side of the protocol. The `acp` library and the tool server call its methods as messages arrive."""

    def __init__(self) -> None:
        self.incoming = asyncio.Queue[Incoming]()
        self.model = ""
        """The model in use, if the agent has named it in the way that older versions of the protocol had."""
        self.commands: list[str] = []
        self.has_listed_its_commands = asyncio.Event()
        self._calls = dict[str, Call]()

    def observe(self, event: StreamEvent) -> None:
        """See a message before the library does, which drops the fields that it does not know."""
        self.model = str(value_at(event.message, "result", "models", "currentModelId") or self.model)
        if isinstance(listed := value_at(event.message, "params", "update", "availableCommands"), list):
            self.commands = [str(value_at(command, "name")) for command in listed]
            self.has_listed_its_commands.set()

    async def discard_history(self) -> None:
        """Drop the old messages that an agent replays when it loads a session. Gemini sends them after its answer."""
        while not self.incoming.empty():
            self.incoming = asyncio.Queue[Incoming]()
            await asyncio.sleep(_SECONDS_OF_QUIET)
        self._calls.clear()

    def _call(self, id: str) -> Call:
        return self._calls.setdefault(id, Call(id))

    async def session_update(self, session_id: str, update: BaseModel, **_: Any) -> None:
        fields = to_json_object(update)
        if isinstance(text := getattr(getattr(update, "content", None), "text", None), str):
            # Half of a character may be at either end, so this is repaired only once it has been put together.
            fields["content"]["text"] = text
        if "toolCallId" in fields:
            call = self._call(fields["toolCallId"])
            call.merge(fields)
            self.incoming.put_nowait(call)
        else:
            self.incoming.put_nowait(fields)

    async def request_permission(
        self, session_id: str, tool_call: ToolCallUpdate, options: list[PermissionOption], **_: Any
    ) -> JsonObject:
        fields = to_json_object(tool_call)
        call = self._call(fields["toolCallId"])
        allow_once_id = next((option.option_id for option in options if option.kind == "allow_once"), None)
        # opencode asks about leaving the workspace, and then about the edit or the command itself.
        asks_again = fields.get("kind") == "other" and call.kind in ("edit", "execute")
        if not asks_again:
            if call.kind != "other":
                fields.pop("kind", None)
            call.merge(fields)
        if allow_once_id is not None and (asks_again or call.is_bides_own or await self._ask(Permission(call))):
            return {"outcome": {"outcome": "selected", "optionId": allow_once_id}}
        return {"outcome": {"outcome": "cancelled"}}

    async def create_elicitation(self, message: str, mode: BaseModel, **_: Any) -> JsonObject:
        details = to_json_object(mode)
        await self._ask(
            Elicitation(f"{repaired(message)} {details.get('url', '')}".strip(), details.get("requestedSchema"))
        )
        return {"action": "cancel"}

    async def use_tool(self, name: str, arguments: JsonObject) -> str:
        return str(await self._ask(ToolUse(name, arguments)))

    async def _ask(self, request: Request) -> Any:
        self.incoming.put_nowait(request)
        return await request.reply
