"""Takes the tickets that a limited token may not see out of what it is shown of those that it may.

Pages pass their tickets, cards and events through a `Sight`, and the API's routes pass all of their JSON.
"""

import json
import re
from collections.abc import Callable, Collection, Coroutine
from typing import Any, TypeVar, cast

from fastapi import Request, Response
from fastapi.routing import APIRoute
from pydantic import BaseModel

from orchestrator.ui.web.sessions import scope_of, service_of
from schemas.attentions import split_id
from schemas.tickets import Origin, TicketFilter
from schemas.values import JsonObject

Shown = TypeVar("Shown")
_NUMBERS = {
    "after",
    "not_after",
    "on",
    "attempts",
    "conflicts_with",
    "tickets",
    "parent",
    "child",
    "undoes",
    "undone_by",
}
_SENTENCES = {"waiting_for", "activity", "reason", "prompt", "text", "summary", "since_approval", "by", "closed_by"}
"""The fields in which bide itself can name another ticket."""
_HIDDEN = "a ticket that this token may not see"
_NOT_BIDES = {"action", "values", "edit", "form", "state", "result", "result_for_people", "plan", "diff"}
_NAMED = re.compile(
    r"^ticket (\d+): .*|\b[Tt]ickets? (\d+(?:, \d+)*)(?:,(?: which[^,]*,)?)?(?: is \w+/\w+)?", re.DOTALL
)


class Sight:
    def __init__(self, visible: Collection[int] | None) -> None:
        """With None, every ticket is visible."""
        self._visible = visible

    def __call__(self, value: Shown) -> Shown:
        """Return one of bide's values, or its JSON, or a list of either, with nothing of a hidden ticket."""
        return value if self._visible is None else cast(Shown, self._any(value))

    def sentence(self, text: str) -> str:
        def named(found: re.Match[str]) -> str:
            is_visible = all(self._sees(int(number[:10])) for number in (found[1] or found[2]).split(", "))
            return found[0] if is_visible else _HIDDEN.capitalize() if found[0].startswith("T") else _HIDDEN

        return _NAMED.sub(named, text)

    def _sees(self, number: int) -> bool:
        return self._visible is None or number in self._visible

    def _sees_attention(self, id: str | None) -> bool:
        return id is None or self._sees(split_id(id)[0])

    def _any(self, value: Any) -> Any:
        if isinstance(value, BaseModel):
            return value.model_copy(update=self._fields(dict(value)))
        if isinstance(value, list | tuple):
            return type(value)(self._any(item) for item in value)
        return self._fields(value) if isinstance(value, dict) else value

    def _fields(self, fields: JsonObject) -> JsonObject:
        shown = {name: self._field(name, value, fields) for name, value in fields.items()}
        # That a hidden ticket has ended or moved on is not told either.
        if fields.get("type") == "heard" and shown.get("text") != fields.get("text"):
            shown["text"] = f"news of {_HIDDEN}"
        if fields.get("type") == "forked" and not self._sees_attention(fields.get("attention")):
            shown |= {"text": f"from {_HIDDEN}", "attention": None, "data": {}}
        return shown

    def _field(self, name: str, value: Any, beside: JsonObject) -> Any:
        is_a_tickets_data = name == "data" and "title" in beside
        is_being_approved = (name == "prompt" and beside.get("action")) or (name == "args" and beside.get("tool"))
        if name in _NOT_BIDES or is_a_tickets_data or is_being_approved:
            return value
        if name == "forked" and isinstance(value, Origin | dict):
            return value if self._sees_attention(dict(value).get("attention")) else None
        if name in _NUMBERS and isinstance(value, int):
            return value if self._sees(value) else None
        if name in _NUMBERS and isinstance(value, list | tuple):
            return type(value)(it for it in value if not isinstance(it, int) or self._sees(it))
        if name in _SENTENCES and isinstance(value, str):
            return self.sentence(value)
        return self._any(value)


async def sight_of(request: Request) -> Sight:
    if (scope := scope_of(request)) is None:
        return Sight(None)
    return Sight(set(await service_of(request).tickets.numbers(TicketFilter(scope=scope, ended_too=True))))


class RouteWithinSight(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_within_sight(request: Request) -> Response:
            response = await handle(request)
            if scope_of(request) and response.media_type == "application/json" and response.body:
                response.body = json.dumps((await sight_of(request))(json.loads(bytes(response.body)))).encode()
                response.headers["Content-Length"] = str(len(response.body))
            return response

        return handle_within_sight
