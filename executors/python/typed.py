"""Turns a flow's values into JSON for the journal, and a step's result back into the model that it was."""

import dataclasses
import inspect
import json
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache, partial
from types import FunctionType, SimpleNamespace
from typing import Any, get_args, get_type_hints

from pydantic import BaseModel, TypeAdapter, ValidationError
from pydantic_core import to_jsonable_python

from executors.python.journal import label
from executors.python.objects import put_together, take_apart
from schemas import sizes
from schemas.values import JsonObject, copied, explain


def as_json(value: Any, what: str) -> Any:
    """Convert a value to plain JSON data, and check its size. `what` names the value in an error."""
    try:
        plain = to_jsonable_python(value)
    except (ValueError, RecursionError) as error:
        raise TypeError(f"{what} cannot be stored as JSON. {error}") from None
    sizes.check_size(plain, what, sizes.STATE)
    return plain


def fields_for(value: Any, function: Callable[..., Any], what: str) -> JsonObject:
    """Return the fields of a result's entry. A model that JSON would alter is stored part by part."""
    if (annotation := _model_of(function)) is None:
        return {"value": as_json(value, what)}
    with suppress(Exception):
        plain = as_json(value, what)
        if _validated(plain, annotation) == value:
            return {"value": plain}
    if not _has_a_model(value):
        return {"value": as_json(value, what)}
    parts = take_apart(value, what)
    sizes.check_size(parts, what, sizes.STATE)
    return {"value": None, "object": parts}


def result_from(entry: JsonObject, function: Callable[..., Any]) -> Any:
    """Return a new copy of the result, so that what the flow does to it cannot reach the journal."""
    if "object" in entry:
        return put_together(entry["object"])
    if (annotation := _model_of(function)) is None:
        return copied(entry["value"])
    try:
        return _validated(entry["value"], annotation)
    except ValidationError as error:
        raise TypeError(
            f"The result of {label(entry['call'], entry['name'])} does not fit the function's annotation: "
            f"{explain(error)} Correct the annotation or the model, then resume the ticket. It is not run again."
        ) from None


def _validated(plain: Any, annotation: Any) -> Any:
    return _adapter(annotation).validate_json(json.dumps(plain), by_alias=True, by_name=True)


def _model_of(function: Callable[..., Any]) -> Any:
    """Return what the function says that it returns, if that has a model, a dataclass or bytes in it."""
    with suppress(ValueError, TypeError, NameError, AttributeError):
        return annotation if _names_a_model(annotation := _return_annotation(function)) else None
    return None


def _has_a_model(value: Any) -> bool:
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple | set) else ()
    return _names_a_model(type(value)) or any(map(_has_a_model, items))


def _return_annotation(function: Callable[..., Any]) -> Any:
    """The parameters are left alone, since their types may be imported only for a type checker."""
    while isinstance(function, partial):
        function = function.func
    if isinstance(function, FunctionType) and "return" not in function.__annotations__:
        return None
    written = SimpleNamespace(__annotations__={"return": inspect.signature(function).return_annotation})
    return get_type_hints(written, getattr(inspect.unwrap(function), "__globals__", {}))["return"]


def _names_a_model(annotation: Any) -> bool:
    if isinstance(annotation, type):
        return issubclass(annotation, BaseModel | bytes) or dataclasses.is_dataclass(annotation)
    return any(map(_names_a_model, get_args(annotation)))


@lru_cache(maxsize=256)
def _adapter(annotation: Any) -> TypeAdapter[Any]:
    return TypeAdapter(annotation)
