"""Finds the journal's entry for a call.

The flow's own task makes its calls in the same order on every turn, so each is known by its place. Branches can start
in another order, as under `as_completed`, or share out their work differently after a retry. So a call in a branch is
first looked for by its arguments. Those are only a hint, because a list or a counter may differ from turn to turn.
"""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from pathlib import PurePath
from typing import Any

from pydantic_core import to_json

from executors.python.calls import Call
from executors.python.journal import CallIds, Journal
from schemas.values import JsonObject


def arguments_of(function: Callable[..., Any], args: Iterable[Any], kwargs: JsonObject) -> list[Any]:
    """Return what a step is called with, including what a `partial` or a lambda brings along."""
    arguments = [*args, *kwargs.values()]
    if isinstance(function, partial):
        return arguments_of(function.func, function.args, function.keywords) + arguments
    if getattr(function, "__name__", None) == "<lambda>":
        arguments += function.__defaults__ or ()
        for cell in function.__closure__ or ():
            with suppress(ValueError):
                arguments.append(cell.cell_contents)
    return arguments


def _hints_from(arguments: list[Any]) -> dict[str, str]:
    """Return a digest of all the arguments that are data, and one of those that cannot have been changed in place."""
    kinds = {
        "all": [
            it for it in arguments if isinstance(it, str | int | PurePath | dict | list | tuple) or _is_a_model(it)
        ],
        "fixed": [it for it in arguments if isinstance(it, str | int | PurePath)],
    }
    hints = {}
    for name, values in kinds.items():
        with suppress(ValueError):
            if values:
                hints[name] = hashlib.sha256(to_json(values, fallback=lambda _: None)).hexdigest()[:12]
    return hints


def _is_a_model(value: Any) -> bool:
    return hasattr(value, "__pydantic_fields__") or hasattr(value, "__dataclass_fields__")


class Matcher:
    def __init__(self, journal: Journal) -> None:
        self._journal, self._ids = journal, CallIds()
        self.is_in_any_order = any("in_any_order" in entry for entry in journal.entries)
        """Whether the branches have been seen to start in different orders."""
        self._taken: set[str] = set()
        self._uses = Counter[tuple[str, ...]]()
        self._by_hint = {
            (_kind_of(entry), entry["name"], *hint): entry["id"]
            for entry in (journal.entries[position] for position in journal.recorded.values())
            for hint in entry.get("hints", {}).items()
        }
        in_branches = {it["id"]: (_kind_of(it), it["name"]) for it in journal.entries if "branch" in it}
        self._namesakes = Counter(in_branches.values())

    def in_order(self, kind: str, name: str) -> str:
        """Return the id of a call that the flow's own task makes."""
        return self._ids.next(kind, name)

    def in_a_branch(self, kind: str, name: str, after: str, arguments: list[Any]) -> tuple[str, dict[str, str]]:
        """Return the id of the call and its hints. `after` is the id of the last call of its branch."""
        hints = _hints_from(arguments)
        keys = [(kind, name, *hint) for hint in hints.items()]
        self._uses.update(keys)
        id = place = self._ids.next(kind, name, after)
        known = [self._by_hint[key] for key in keys if key in self._by_hint and self._by_hint[key] not in self._taken]
        if known:
            id = known[0]
        while id in self._taken or (not known and self._is_anothers(id)):
            id = CallIds().next(kind, name, f"instead of {id}")
        self._taken.add(id)
        self.is_in_any_order |= id != place
        return id, hints

    def _is_anothers(self, id: str) -> bool:
        """Say whether the entry in a call's place is of a call with the same name and other arguments."""
        if id not in self._journal.recorded:
            return False
        entry = self._journal.entries[self._journal.recorded[id]]
        return "fixed" in entry.get("hints", {}) and self._namesakes[_kind_of(entry), entry["name"]] > 1

    def fields_of(self, call: Call) -> JsonObject:
        """Return what every entry about the call has. A hint that another call shares is left out."""
        if not call.is_in_a_branch:
            return {"name": call.name, "id": call.id}
        hints = {name: hint for name, hint in call.hints.items() if self._uses[call.kind, call.name, name, hint] == 1}
        fields: JsonObject = {"name": call.name, "id": call.id, "branch": True, "hints": hints}
        return fields | {"in_any_order": True} if self.is_in_any_order else fields


def _kind_of(entry: JsonObject) -> str:
    return str(entry.get("call") or entry["waiting"])
