"""Stores an exception or a model as JSON and makes it again, with its class, its attributes and its causes.

This is not pickle, which fails on many exceptions and runs whatever its input names. The journal also has to be plain
text, so that passwords can be removed from it.
"""

import copyreg
import importlib
import math
import re
import sys
from collections import Counter, OrderedDict, defaultdict, deque
from contextlib import suppress
from datetime import date, time, timedelta, tzinfo
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from pathlib import PurePath
from types import MemberDescriptorType, SimpleNamespace
from typing import Any
from zoneinfo import ZoneInfo

from pydantic_core import PydanticCustomError, ValidationError

from schemas import sizes
from schemas.errors import BideError
from schemas.text.cutting import beginning, repaired
from schemas.values import JsonObject

_DEPTH, _MOST_VALUES = 14, 20_000
_COLLECTIONS = {kind.__name__: kind for kind in (list, tuple, set, frozenset)}
_CONSTRUCTED = (
    date,
    time,
    timedelta,
    tzinfo,
    Decimal,
    Fraction,
    PurePath,
    Enum,
    OrderedDict,
    defaultdict,
    Counter,
    deque,
)
"""The only classes whose constructors are called."""
_SECRET = (
    r"auth(?!or(?!i[sz]))|cookie|credential|passw|secret|signature|token(?!s)|userinfo|(api|access|private)[-_]?key"
)
_NAMES_A_SECRET = re.compile(f"(?i){_SECRET}")
_SECRET_IN_TEXT = re.compile(
    rf"""(?i)((?<=://)(?=[^\s/@]+@)|\b(?:bearer|basic)\s+(?=[\w+/=.-]{{12}})|[?&](?:key|sig|code)="""
    rf"""|(?:{_SECRET})[\w-]{{0,20}}(?:=|["']?:\s+["']?(?:\w{{1,6}} )?(?=\S{{12}})))[^\s&"'@]+"""
)
_HARMLESS_HEADERS = re.compile(r"(?i)^(content-|retry-after|date$|etag$|server$|x-should-retry)|rate-?limit|request-id")
_HEADER_CLASSES = re.compile(r"Headers|MultiDict|CaseInsensitiveDict|HTTPMessage|HeaderDict")
_LINKS = ("__cause__", "__context__", "__suppress_context__")


def fields_of(error: BaseException) -> JsonObject:
    """Return the fields of a journal entry. An error that is too large keeps only its class and its message."""
    kind, message = type(error), repaired(beginning(str(error), sizes.TEXT))
    fields: JsonObject = {"raised": [kind.__module__, kind.__qualname__, _without_credentials(message)]}
    with suppress(BideError):
        whole = _ErrorEncoder().encode(error, ())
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


class _Headers(dict[str, str]):
    """The harmless headers of a request or a response, which can be looked up in any letter case."""

    def __missing__(self, name: str) -> str:
        return dict(self)[name.lower()]

    def __contains__(self, name: object) -> bool:
        return super().__contains__(str(name).lower())

    def get(self, name: str, default: Any = None) -> Any:
        return super().get(name.lower(), default)


def _without_credentials(text: str) -> str:
    return _SECRET_IN_TEXT.sub(r"\1***", text)


def take_apart(value: Any, what: str) -> Any:
    """Raise TypeError unless all of it can be stored."""
    if value is None or type(value) in (bool, int, str) or (type(value) is float and math.isfinite(value)):
        return value
    try:
        kind, parts = _take_apart(value)
        return {"kind": kind, "parts": [take_apart(part, what) for part in parts]}
    except (TypeError, RecursionError):
        raise TypeError(f"{what} cannot be stored, because a part of it is not data.") from None


def put_together(stored: Any) -> Any:
    if not isinstance(stored, dict):
        return stored
    return _put_together(stored["kind"], [put_together(part) for part in stored["parts"]])


class _ErrorEncoder:
    """Leaves out credentials, and what cannot be stored, such as an open file."""

    def __init__(self) -> None:
        self._count = 0

    def encode(self, value: Any, within: tuple[int, ...], name: object = "") -> Any:
        """`name` is that of the attribute or the key that has the value."""
        self._count += 1
        if value is None or type(value) in (bool, int) or (type(value) is float and math.isfinite(value)):
            return value
        if id(value) in within or len(within) > _DEPTH or self._count > _MOST_VALUES:
            return None
        if isinstance(name, str) and _NAMES_A_SECRET.search(name):
            return None
        if type(value) is str:
            return _without_credentials(value.encode(errors="replace").decode())
        try:
            kind, parts = self._take_apart(value, str(name))
        except Exception:
            return None
        names = ["", *parts] if kind == "dict" else []
        return {
            "kind": kind,
            "parts": [
                self.encode(part, (*within, id(value)), names[at] if names and at % 2 else "")
                for at, part in enumerate(parts)
            ],
        }

    @staticmethod
    def _take_apart(value: Any, name: str) -> tuple[str, list[Any]]:
        kind = type(value)
        if name.lower().endswith("headers") or name == "hdrs" or _HEADER_CLASSES.search(kind.__name__):
            return "headers", [
                [str(key).lower(), str(it)] for key, it in value.items() if _HARMLESS_HEADERS.search(key)
            ]
        if kind.__name__ == "URL":
            return "url", [kind, str(value)]
        if kind.__name__.endswith(("Request", "RequestInfo")):
            return "request", [{part: getattr(value, part, None) for part in ("method", "url", "headers")}]
        if kind.__name__ == "Response" and isinstance(getattr(value, "extensions", None), dict):
            # httpx keeps these with the connection, and leaves them out of a response's state.
            more = {"extensions": {key: it for key, it in value.extensions.items() if isinstance(it, bytes)}}
            with suppress(RuntimeError):
                more["elapsed"] = value.elapsed
            return "object", [*_take_apart(value)[1], more]
        return _take_apart(value)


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
        case "headers":
            return _Headers(parts)
        case "url":
            return parts[0](parts[1])
        case "request":
            return SimpleNamespace(**parts[0], real_url=parts[0]["url"])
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


def _object(kind: Any, arguments: Any, state: Any, items: list[Any], pairs: dict[Any, Any], more: Any = None) -> Any:
    """`more` has the attributes that the object's own state leaves out."""
    made: Any = kind(*arguments) if issubclass(kind, _CONSTRUCTED) else kind.__new__(kind, *arguments)
    if state is not None and hasattr(kind, "__setstate__"):
        made.__setstate__(state)
        state = None
    for attributes in (*state, more) if isinstance(state, tuple) else (state, more):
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
