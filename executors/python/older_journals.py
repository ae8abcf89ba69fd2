"""Reads the journals of formats 0001 to 0003, whose entries do not have a digest of their arguments."""

import hashlib
from collections import Counter, defaultdict
from contextlib import suppress
from contextvars import ContextVar
from pathlib import PurePath
from typing import Any

from pydantic_core import to_json

from schemas.values import JsonObject

_last_call: ContextVar[str] = ContextVar("last_call", default="")


def add_missing_ids(entries: list[JsonObject], forgotten: set[int]) -> None:
    """The first two formats have no ids, since their calls were made one after another."""
    waiting = None
    for position, entry in enumerate(entries):
        if "forget" in entry:
            # What followed a failure can only have been its handling.
            forgotten.update(it for it in range(entry["forget"], position) if "id" not in entries[it])
    for position, entry in enumerate(entries):
        if ("call" in entry or "waiting" in entry) and "id" not in entry:
            entries[position] = entry | {"id": waiting or f"old {position}"}
            waiting = None if "call" in entry else entries[position]["id"]


class OlderCalls:
    """Finds a call's entry as those formats did: by its order, or in a branch by some of its arguments."""

    def __init__(self, entries: list[JsonObject]) -> None:
        self._left = defaultdict[tuple[str, str], dict[str, JsonObject]](dict)
        self._places = Counter[str]()
        for entry in entries:
            self._left[entry.get("call") or entry["waiting"], entry["name"]].setdefault(entry["id"], entry)
        self._namesakes = {key: len(found) for key, found in self._left.items()}

    def take(self, kind: str, name: str, members: dict[str, Any]) -> str | None:
        left = self._left.get((kind, name))
        if not left:
            return None
        place = ascii((kind, name, _last_call.get()))
        self._places[place] += 1
        by_place = hashlib.sha256(f"{place}{self._places[place]}".encode()).hexdigest()[:16]
        hints = _hints(members) if any(entry.get("hints") for entry in left.values()) else []
        hinted = [id for hint in hints for id, entry in left.items() if hint in entry.get("hints", {}).items()]
        is_alone = self._namesakes[kind, name] == 1
        others = [id for id, entry in left.items() if is_alone or "fixed" not in entry.get("hints", {})]
        found = next(iter([*hinted, *([by_place] if by_place in others else others)]), None)
        if found:
            del left[found]
            _last_call.set(found)
        return found


def _hints(members: dict[str, Any]) -> list[tuple[str, str]]:
    values = [it for place, it in members.items() if " " not in place]
    if members.get("the function") == "<lambda>":
        values += [*(members["its defaults"] or ()), *(it for at, it in members.items() if at.startswith("variable "))]
    fixed = [it for it in values if isinstance(it, str | int | PurePath)]
    data = [
        it
        for it in values
        if isinstance(it, str | int | PurePath | dict | list | tuple)
        or hasattr(it, "__pydantic_fields__")
        or hasattr(it, "__dataclass_fields__")
    ]
    hints = []
    for name, found in (("all", data), ("fixed", fixed)):
        with suppress(ValueError):
            hints.append((name, hashlib.sha256(to_json(found, fallback=lambda _: None)).hexdigest()[:12]))
    return hints
