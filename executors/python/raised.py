"""Stores an exception as JSON and makes it again, with its class, its attributes and its causes.

This is not pickle, which fails on many exceptions and runs whatever its input names. The journal also has to be plain
text, so that passwords can be removed from it.
"""

import copyreg
import importlib
import math
import sys
from collections import Counter, OrderedDict, defaultdict, deque
from contextlib import suppress
from datetime import date, time, timedelta, tzinfo
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from types import MemberDescriptorType
from typing import Any
from zoneinfo import ZoneInfo

from pydantic_core import PydanticCustomError, ValidationError

from schemas import sizes
from schemas.errors import BideError
from schemas.text.cutting import beginning, repaired
from schemas.values import JsonObject

_DEPTH, _MOST_VALUES = 14, 20_000
_COLLECTIONS = {kind.__name__: kind for kind in (list, tuple, set, frozenset)}
_CONSTRUCTED = (date, time, timedelta, tzinfo, Decimal, PurePath, Enum, OrderedDict, defaultdict, Counter, deque)
"""The only classes whose constructors are called."""
_LINKS = ("__cause__", "__context__", "__suppress_context__")


def fields_of(error: BaseException) -> JsonObject:
    """Return the fields of a journal entry. An error that is too large keeps only its class and its message."""
    kind = type(error)
    fields: JsonObject = {"raised": [kind.__module__, kind.__qualname__, repaired(beginning(str(error), sizes.TEXT))]}
    with suppress(BideError):
        whole = _Encoder().encode(error, ())
        sizes.check_size(whole, "The error", sizes.STATE)
        fields["error"] = whole
    return fields


def rebuild(entry: JsonObject) -> BaseException:
    whole = _decode(entry.get("error"))
    if isinstance(whole, BaseException):
        return whole
    module, name, message = entry["raised"]
    try:
        kind = _find_class(module, name)
        error: BaseException = kind.__new__(kind)
    except (TypeError, LookupError):
        error = RuntimeError()
    error.args = (message,)
    return error


class _Encoder:
    def __init__(self) -> None:
        self._count = 0

    def encode(self, value: Any, within: tuple[int, ...]) -> Any:
        """What cannot be stored, such as an open file, becomes None."""
        self._count += 1
        if type(value) is str:
            return value.encode(errors="replace").decode()
        if value is None or type(value) in (bool, int) or (type(value) is float and math.isfinite(value)):
            return value
        if id(value) in within or len(within) > _DEPTH or self._count > _MOST_VALUES:
            return None
        try:
            kind, parts = _take_apart(value)
        except Exception:
            return None
        return {"kind": kind, "parts": [self.encode(part, (*within, id(value))) for part in parts]}


def _take_apart(value: Any) -> tuple[str, list[Any]]:
    kind = type(value)
    if kind in _COLLECTIONS.values():
        return kind.__name__, list(value)
    if kind is dict:
        return "dict", [part for pair in value.items() for part in pair]
    if kind in (bytes, float):
        return kind.__name__, [value.decode("latin-1") if kind is bytes else repr(value)]
    if isinstance(value, type):
        return "class", [value.__module__, value.__qualname__]
    if isinstance(value, ValidationError):
        return "invalid", [value.title, value.errors()]
    if isinstance(value, BaseException):
        slots = [name for base in kind.__mro__ for name, it in vars(base).items() if type(it) is MemberDescriptorType]
        # An OSError words its message differently once one of its slots has been set, even to None.
        named = {name: getattr(value, name) for name in (*slots, *_LINKS) if getattr(value, name, None) is not None}
        return "exception", [kind, value.args, vars(value), named]
    if isinstance(value, Enum | ZoneInfo):
        return "object", [kind, (value.value if isinstance(value, Enum) else value.key,), None, [], {}]
    reduced: list[Any] = [*value.__reduce_ex__(4), None, None, None]
    make, arguments, state, items, pairs = reduced[:5]
    if make is copyreg.__newobj__:  # type: ignore[attr-defined]
        arguments = arguments[1:]
    elif not isinstance(value, _CONSTRUCTED):
        raise TypeError(kind)
    return "object", [kind, arguments, state, list(items or ()), dict(pairs or ())]


def _decode(stored: Any) -> Any:
    """What cannot be made again, as when its class is gone, becomes None."""
    if not isinstance(stored, dict):
        return stored
    try:
        return _put_together(stored["kind"], [_decode(part) for part in stored["parts"]])
    except Exception:
        return None


def _put_together(kind: str, parts: list[Any]) -> Any:
    match kind:
        case "dict":
            return dict(zip(parts[::2], parts[1::2], strict=True))
        case "bytes":
            return parts[0].encode("latin-1")
        case "float":
            return float(parts[0])
        case "class":
            return _find_class(*parts)
        case "invalid":
            return _validation_error(*parts)
        case "exception":
            return _exception(*parts)
        case "object":
            return _object(*parts)
        case _:
            return _COLLECTIONS[kind](parts)


def _validation_error(title: str, problems: list[Any]) -> ValidationError:
    """Only Pydantic's own kinds of problem have a URL."""
    known = [it if "url" in it else it | {"type": PydanticCustomError(it["type"], it["msg"])} for it in problems]
    error = ValidationError.from_exception_data(title, known)
    error.args = ()
    return error


def _exception(kind: Any, arguments: tuple[Any, ...], attributes: JsonObject, slots: JsonObject) -> Any:
    if issubclass(kind, BaseExceptionGroup):
        error = BaseExceptionGroup.__new__(kind, slots["message"], slots["exceptions"])
    else:
        built_in = next(base for base in kind.__mro__ if base.__module__ == "builtins")
        error = built_in.__new__(kind)
    BaseException.__init__(error, *arguments)
    vars(error).update(attributes)
    for name, value in slots.items():
        with suppress(AttributeError):
            object.__setattr__(error, name, value)
    return error


def _object(kind: Any, arguments: tuple[Any, ...], state: Any, items: list[Any], pairs: dict[Any, Any]) -> Any:
    made: Any = kind(*arguments) if issubclass(kind, _CONSTRUCTED) else kind.__new__(kind, *arguments)
    if state is not None and hasattr(kind, "__setstate__"):
        made.__setstate__(state)
    else:
        for attributes in state if isinstance(state, tuple) else [state]:
            for name, value in (attributes or {}).items():
                object.__setattr__(made, name, value)
    for item in items:
        made.append(item)
    for key, value in pairs.items():
        made[key] = value
    return made


def _find_class(module: str, name: str) -> Any:
    """A step may have been the only one to import the module. A class inside a function is found among all classes."""
    with suppress(ImportError, AttributeError):
        found: Any = sys.modules.get(module) or importlib.import_module(module)
        for attribute in name.split("."):
            found = getattr(found, attribute)
        if isinstance(found, type):
            return found
    classes: list[type] = [object]
    while classes:
        found = classes.pop()
        if (found.__qualname__, getattr(found, "__module__", None)) == (name, module):
            return found
        classes += type.__subclasses__(found)
    raise LookupError(name)
