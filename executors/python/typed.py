"""Turns a flow's values into JSON for the journal, and a step's result back into the model that it was."""

import dataclasses
import inspect
import json
from collections.abc import Callable, Collection
from functools import lru_cache, partial
from types import SimpleNamespace
from typing import Any, get_args, get_type_hints

from pydantic import BaseModel, PydanticUserError, TypeAdapter
from pydantic_core import to_jsonable_python

from schemas import sizes
from schemas.values import JsonObject

_OF_A_DICT = frozenset(dir(dict)) - {"__class__", "__doc__", "__setattr__", "__delattr__"}


class TypedResult(dict[str, Any]):
    """A model or a dataclass, which is also the dict of its JSON, since flows may read a step's result either way.

    No class can derive from both `dict` and `BaseModel`, so this is a dict that hands every attribute on to the model.
    """

    __slots__ = ("_instance", "_stored")

    def __getattribute__(self, name: str) -> Any:
        instance = _instance_of(self)
        # A field may be called `items` or `values`.
        is_a_field = name in _field_names(instance)
        return super().__getattribute__(name) if name in _OF_A_DICT and not is_a_field else getattr(instance, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(_instance_of(self), name, value)

    def __eq__(self, other: object) -> bool:
        return bool(dict.__eq__(self, other) if isinstance(other, dict) else _instance_of(self) == other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __lt__(self, other: object) -> bool:
        return bool(_instance_of(self) < other)

    def __gt__(self, other: object) -> bool:
        return bool(_instance_of(self) > other)

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(_instance_of(self))

    def __reduce_ex__(self, protocol: object) -> Any:
        return _typed_result, (_instance_of(self), dict(dict.items(self)), object.__getattribute__(self, "_stored"))


class _FieldAndMethod(list[Any]):
    """A list in a field that hides a method of the dict. Calling it calls that method, as `json.dumps` does."""

    method: Callable[..., Any]

    def __call__(self, *args: Any) -> Any:
        return self.method(*args)

    def __reduce_ex__(self, protocol: object) -> Any:
        return list, (list(self),)


def _field_names(instance: Any) -> Collection[str]:
    names: Collection[str] = getattr(instance, "__dataclass_fields__", None) or getattr(
        instance, "__pydantic_fields__", ()
    )
    return names


def _instance_of(result: TypedResult) -> Any:
    return object.__getattribute__(result, "_instance")


@lru_cache(maxsize=256)
def _class_for(model: Any) -> type[TypedResult]:
    """The functions of `dataclasses` look for the fields on the real class."""
    fields = {"__dataclass_fields__": model.__dataclass_fields__} if dataclasses.is_dataclass(model) else {}
    return type(model.__name__, (TypedResult,), {"__slots__": (), **fields})


def _typed_result(instance: Any, contents: JsonObject, stored: tuple[str, Any]) -> TypedResult:
    """`stored` is what the dict and the model were at first, as JSON text and as data."""
    result = _class_for(instance.__class__)(contents)
    object.__setattr__(result, "_instance", instance)
    object.__setattr__(result, "_stored", stored)
    for name in _OF_A_DICT.intersection(_field_names(instance)):
        if isinstance(getattr(instance, name), list):
            both = _FieldAndMethod(getattr(instance, name))
            both.method = partial(getattr(dict, name), result)
            object.__setattr__(instance, name, both)
    return result


def as_annotated(value: Any, function: Callable[..., Any]) -> Any:
    """Return the JSON with the models and dataclasses that the function says it returns. If it does not fit, as is."""
    if not isinstance(value, dict | list):
        return value
    try:
        annotation = _return_annotation(function)
        if not _names_a_model(annotation):
            return value
        return _combined(_adapter(annotation).validate_json(json.dumps(value), by_alias=True, by_name=True), value)
    except (ValueError, TypeError, NameError, AttributeError, PydanticUserError):
        return value


def _return_annotation(function: Callable[..., Any]) -> Any:
    """The parameters are left alone, since their types may be imported only for a type checker."""
    written = SimpleNamespace(__annotations__={"return": inspect.signature(function).return_annotation})
    while isinstance(function, partial):
        function = function.func
    return get_type_hints(written, getattr(inspect.unwrap(function), "__globals__", {}))["return"]


def _names_a_model(annotation: Any) -> bool:
    if isinstance(annotation, type):
        return issubclass(annotation, BaseModel) or dataclasses.is_dataclass(annotation)
    return any(map(_names_a_model, get_args(annotation)))


@lru_cache(maxsize=256)
def _adapter(annotation: Any) -> TypeAdapter[Any]:
    return TypeAdapter(annotation)


def _combined(typed: Any, plain: Any) -> Any:
    if _names_a_model(type(typed)) and isinstance(plain, dict):
        dumped = to_jsonable_python(typed)
        if not _agrees(dumped, plain):
            raise ValueError("A validator changes the value each time that it runs.")
        return _typed_result(typed, plain, (json.dumps(plain), dumped))
    if isinstance(typed, list | tuple) and isinstance(plain, list):
        return [_combined(*pair) for pair in zip(typed, plain, strict=True)]
    if isinstance(typed, dict) and isinstance(plain, dict):
        return {key: _combined(item, plain[key]) for key, item in zip(plain, typed.values(), strict=True)}
    return plain


def _agrees(dumped: Any, plain: Any) -> bool:
    """Either may have fields that the other lacks, and a set may be in any order."""
    if isinstance(dumped, dict) and isinstance(plain, dict):
        return all(_agrees(dumped[name], plain[name]) for name in dumped.keys() & plain.keys())
    if isinstance(dumped, list) and isinstance(plain, list) and len(dumped) == len(plain):
        return all(map(_agrees, dumped, plain)) or sorted(map(repr, dumped)) == sorted(map(repr, plain))
    return bool(dumped == plain)


def as_json(value: Any, what: str) -> Any:
    """Convert a value to plain JSON data, and check its size. `what` names the value in an error."""
    try:
        plain = to_jsonable_python(_as_last_changed(value))
    except (ValueError, RecursionError) as error:
        raise TypeError(f"{what} cannot be stored as JSON. {error}") from None
    sizes.check_size(plain, what, sizes.STATE)
    return plain


def _as_last_changed(value: Any) -> Any:
    """Replace each typed result with its model if only that has been changed, and otherwise with its dict."""
    if isinstance(value, TypedResult):
        contents, (stored, dumped) = (
            _as_last_changed(dict(dict.items(value))),
            object.__getattribute__(value, "_stored"),
        )
        now = to_jsonable_python(_instance_of(value))
        return now if now != dumped and contents == json.loads(stored) else contents
    if type(value) is dict:
        return {key: _as_last_changed(item) for key, item in value.items()}
    return [_as_last_changed(item) for item in value] if type(value) in (list, tuple) else value
