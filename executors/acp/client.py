"""What an agent sends, as one queue. The turn's own task serves it, so nothing is done once the turn is cut."""

import asyncio
import logging
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from acp.schema import PermissionOption, ToolCallUpdate
from pydantic import BaseModel

from executors.acp.calls import Call
from schemas.values import JsonObject

# It logs a traceback for each optional notification that a client does not take.
logging.getLogger("acp").addHandler(logging.NullHandler())


@dataclass
class _Request:
    reply: asyncio.Future[Any] = field(default_factory=lambda: asyncio.get_running_loop().create_future(), init=False)

    def answer(self, value: Any) -> None:
        if not self.reply.done():
            self.reply.set_result(value)


@dataclass
class Permission(_Request):
    """Answered with whether the call may run."""

    call: Call


@dataclass
class Elicitation(_Request):
    prompt: str
    form: JsonObject | None


@dataclass
class ToolUse(_Request):
    """Answered with the text of the result."""

    name: str
    arguments: JsonObject


Request = Permission | Elicitation | ToolUse
Sent = Request | Call | JsonObject | None
"""A `Call` has changed, an object is any other update, and None says that the prompt has ended."""


def plain(model: BaseModel) -> JsonObject:
    return model.model_dump(mode="json", by_alias=True, exclude_none=True)


class Client:
    def __init__(self) -> None:
        self.sent = asyncio.Queue[Sent]()
        self._calls = defaultdict[str, Call](Call)

    def forget(self) -> None:
        """What has come so far was history, replayed as a session was loaded."""
        self.sent = asyncio.Queue[Sent]()
        self._calls.clear()

    async def session_update(self, session_id: str, update: BaseModel, **_: Any) -> None:
        facts = plain(update)
        if "toolCallId" in facts:
            (call := self._calls[facts["toolCallId"]]).merge(facts)
            self.sent.put_nowait(call)
        else:
            self.sent.put_nowait(facts)

    async def request_permission(
        self, session_id: str, tool_call: ToolCallUpdate, options: list[PermissionOption], **_: Any
    ) -> JsonObject:
        call, facts = self._calls[tool_call.tool_call_id], plain(tool_call)
        once = next((option.option_id for option in options if option.kind == "allow_once"), None)
        # opencode asks about leaving the workspace, and then about the edit or the command itself.
        asks_again = facts.get("kind") == "other" and call.kind in ("edit", "execute")
        if not asks_again:
            if call.kind != "other":
                facts.pop("kind", None)
            call.merge(facts)
        if once is not None and (asks_again or call.is_bides_own or await self._ask(Permission(call))):
            return {"outcome": {"outcome": "selected", "optionId": once}}
        return {"outcome": {"outcome": "cancelled"}}

    async def create_elicitation(self, message: str, mode: BaseModel, **_: Any) -> JsonObject:
        asked = plain(mode)
        await self._ask(Elicitation(f"{message} {asked.get('url', '')}".strip(), asked.get("requestedSchema")))
        return {"action": "cancel"}

    async def use_tool(self, name: str, arguments: JsonObject) -> str:
        return str(await self._ask(ToolUse(name, arguments)))

    async def _ask(self, request: Request) -> Any:
        self.sent.put_nowait(request)
        return await request.reply
