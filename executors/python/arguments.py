"""Describes all that a step is called with, in a way that is the same in every process and every version of Python.

`calls.py` explains parts, which are firm or loose, and their owners.
"""

import dataclasses
import hashlib
import inspect
import re
from collections import deque
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from enum import Enum
from functools import cached_property, partial
from pathlib import PurePath
from types import BuiltinMethodType, FunctionType, MethodType, ModuleType
from typing import Any

from pydantic import BaseModel

from executors.loading import is_a_library

_SCALARS = (type(None), bool, int, float, complex)
_COLLECTIONS = (list, tuple, deque, set, frozenset)
_DEEPEST, _MOST_PARTS, _LONGEST_KEPT = 40, 100, 100


def digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:16]


def members_of(function: Any, args: tuple[Any, ...] = (), kwargs: Mapping[str, Any] = {}) -> dict[str, Any]:
    """Return the arguments by their places, with all that a partial, a method or a closure brings along."""
    if isinstance(function, partial):
        return members_of(function.func, (*function.args, *args), {**function.keywords, **kwargs})
    members = {str(place): value for place, value in (*enumerate(args), *kwargs.items())}
    if not isinstance(function, FunctionType | MethodType | BuiltinMethodType):
        return members | {"the function": function}
    members |= {"the function": function.__name__, "its object": getattr(function, "__self__", None)}
    if isinstance(function, FunctionType):
        members["its defaults"] = function.__defaults__ if "<" in function.__qualname__ else None
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):
                members[f"variable {name}"] = cell.cell_contents
    return members


@dataclasses.dataclass
class Arguments:
    """A digest of each argument of one call. Those of a dict or an object are for each of its parts."""

    parts: dict[str, str]
    loose: set[str]
    """The parts that may differ from turn to turn although the call is the same, such as a list that it adds to."""
    owners: dict[str, object]
    """The argument that each part is of."""

    def firm(self) -> list[str]:
        """Return the places of the arguments that have loose parts, and the names of their other parts."""
        places = {_place_of(name) for name in self.loose}
        return sorted(places | {name for name in self.parts.keys() - self.loose if _place_of(name) in places})

    def those_that_count(self, firm: Collection[str]) -> list[str]:
        return [name for name in self.parts if name in firm or _place_of(name) not in firm]

    def digest(self, firm: Collection[str] = ()) -> str:
        if not firm:
            return self._whole
        return digest(sorted((name, self.parts[name]) for name in self.those_that_count(firm)))

    @cached_property
    def _whole(self) -> str:
        return digest(sorted(self.parts.items()))


def _place_of(part: str) -> str:
    return part.rpartition("/")[0]


class Describer:
    def __init__(self, package: str, stand_ins: list[str]) -> None:
        """`stand_ins` are texts that are left out, such as the path of a workspace, which can be moved."""
        self._package, self.stand_ins = package, stand_ins
        self._changing: dict[tuple[int, str], object] = {}
        """The parts that a step has been seen to change, by the identity of their owner."""

    def describe(self, members: Mapping[str, Any], is_the_runs_own: Callable[[str], bool] = bool) -> Arguments:
        """`is_the_runs_own` says whether a variable is of this run of the flow, and not of the program around it."""
        found = Arguments({}, set(), {})
        for place, value in members.items():
            is_a_variable = place.startswith("variable ")
            is_shared = is_a_variable and not _is_fixed(value) and not is_the_runs_own(place.removeprefix("variable "))
            for key, part, is_loose in self._parts_of(value, is_a_variable):
                name = f"{place}/{key}"
                text = ascii(self._plain(part, (), is_a_variable))
                found.parts[name], found.owners[name] = text if len(text) < _LONGEST_KEPT else digest(text), value
                if (
                    is_loose
                    or (id(value), key) in self._changing
                    or (is_shared and not _is_fixed(part))
                    or (is_shared and isinstance(value, dict))
                ):
                    found.loose.add(name)
        return found

    def note_changes(self, before: Arguments, members: Mapping[str, Any]) -> None:
        """What a step changes is not changed when it is replayed, so that cannot tell it from another."""
        if all(map(_is_fixed, members.values())) and not any(place.startswith("variable") for place in members):
            return
        after = self.describe(members)
        for name, owner in (after.owners | before.owners).items():
            if before.parts.get(name) != after.parts.get(name):
                before.loose.add(name)
                self.mark_as_changing(name, owner)

    def mark_as_changing(self, name: str, owner: object) -> None:
        if not _is_fixed(owner):
            self._changing[id(owner), name.rpartition("/")[2]] = owner

    def _parts_of(self, value: Any, is_a_variable: bool) -> Iterator[tuple[str, Any, bool]]:
        fields = None if _is_fixed(value) else value if type(value) is dict else self._fields(value, is_a_variable)
        if fields is None or len(fields) > _MOST_PARTS:
            yield "", value, False
            return
        yield "type", type(value).__name__, False
        is_data = isinstance(value, dict | BaseModel) or dataclasses.is_dataclass(value)
        for key, part in list(fields.items()):
            yield digest(self._plain(key, (), False))[:8], part, not (is_data or _is_fixed(part))

    def _fields(self, value: Any, is_a_variable: bool) -> dict[str, Any] | None:
        """A library's object, such as a client, is known only by its class, unless it is data that is passed in."""
        kind = type(value)
        if isinstance(value, BaseModel) or dataclasses.is_dataclass(kind):
            if is_a_variable and is_a_library(kind.__module__, self._package):
                return None
        elif is_a_library(kind.__module__, self._package) or isinstance(value, (dict, *_COLLECTIONS)):
            return None
        slots = [name for base in kind.__mro__ for name in getattr(base, "__slots__", ()) if name[:2] != "__"]
        extra = value.model_extra or {} if isinstance(value, BaseModel) else {}
        return {name: getattr(value, name, None) for name in slots} | getattr(value, "__dict__", {}) | extra

    def _plain(self, value: Any, within: tuple[int, ...], is_a_variable: bool) -> Any:
        if isinstance(value, Enum):
            return type(value).__name__, value.name
        if isinstance(value, _SCALARS):
            return value
        if isinstance(value, str | PurePath):
            return self.without_stand_ins(str(value))
        if isinstance(value, bytes | bytearray):
            return hashlib.sha256(value).digest()
        if isinstance(value, type | ModuleType):
            return "" if isinstance(value, ModuleType) else value.__name__
        if id(value) in within or len(within) > _DEEPEST:
            return None
        plain = partial(self._plain, within=(*within, id(value)), is_a_variable=is_a_variable)
        if isinstance(value, dict):
            return sorted(ascii((plain(key), plain(item))) for key, item in list(value.items()))
        if isinstance(value, _COLLECTIONS):
            items = [plain(item) for item in list(value)]
            return sorted(map(ascii, items)) if isinstance(value, set | frozenset) else items
        if isinstance(value, partial | FunctionType | MethodType):
            is_opaque = isinstance(value, FunctionType) and is_a_library(value.__module__, self._package)
            return getattr(value, "__name__", "") if is_opaque or is_a_variable else plain(members_of(value))
        if inspect.iscoroutine(value):
            return value.__name__, plain(dict(inspect.getcoroutinelocals(value)))
        if (fields := self._fields(value, is_a_variable)) is not None:
            return type(value).__name__, plain(fields)
        # A time that JSON has been made of has another class of zone.
        text = value.isoformat() if hasattr(type(value), "isoformat") else repr(value) if _is_fixed(value) else ""
        return type(value).__name__, re.sub(r" at 0x\w+", "", text)

    def without_stand_ins(self, text: str) -> str:
        for stand_in in self.stand_ins:
            text = text.replace(stand_in, "\0")
        return text


def _is_fixed(value: Any) -> bool:
    """Say whether it is a value that cannot be changed, such as text, a date or a UUID."""
    if isinstance(value, tuple):
        return all(map(_is_fixed, value))
    hashed: object = type(value).__hash__
    return value is None or isinstance(value, Enum) or hashed not in (None, object.__hash__)
