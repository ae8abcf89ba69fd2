"""Checks one value against the JSON Schema of one field. No form or answer can make the check run for long."""

import json
import math
from collections.abc import Iterator
from datetime import datetime
from fractions import Fraction
from functools import lru_cache
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from schemas.values import JsonObject

if TYPE_CHECKING:
    from jsonschema import ValidationError
    from jsonschema.protocols import Validator

_SECONDS_FOR_A_PATTERN = 0.2
_MOST_CHOICES = 1000


class CannotCheck(Exception):
    """The value cannot be called valid or invalid. The message says why, and what to give instead."""


def first_problem(schema: JsonObject, value: Any) -> "ValidationError | None":
    """Return the first way in which the value breaks the schema, or None if it is valid.

    Raises CannotCheck if there is no telling.
    """
    items = value if isinstance(value, list) else [value]
    if len(items) > _MOST_CHOICES:
        raise CannotCheck(f"that is over {_MOST_CHOICES:,} choices. Give fewer.")
    # No field takes an object or a nested list. Only the type of one is checked, because the keywords for objects
    # would match their own patterns with no time limit.
    if any(isinstance(item, dict | list) for item in items):
        schema = {"type": schema["type"], "items": {"type": ["string", "number", "boolean"]}}
    # Every comparison with NaN is false, so it would pass any minimum and maximum.
    if any(isinstance(item, float) and not math.isfinite(item) for item in items):
        raise CannotCheck("that is not a finite number. Give one that is.")
    return next(_validator(json.dumps(schema)).iter_errors(value), None)


@lru_cache(maxsize=512)
def _validator(schema: str) -> "Validator":
    # jsonschema is slow to import, and most commands check no form.
    from jsonschema import Draft202012Validator, FormatChecker, validators

    formats = FormatChecker(["date", "email"])
    formats.checks("uri", ValueError)(_is_a_uri)
    formats.checks("date-time", ValueError)(_is_a_time_with_a_zone)
    own_keywords = {"pattern": _check_pattern, "multipleOf": _check_multiple_of}
    extended = validators.extend(Draft202012Validator, own_keywords)  # type: ignore[no-untyped-call]
    validator: Validator = extended(json.loads(schema), format_checker=formats)
    return validator


def _is_a_uri(value: Any) -> bool:
    return not isinstance(value, str) or bool(urlsplit(value).scheme)


def _is_a_time_with_a_zone(value: Any) -> bool:
    return not isinstance(value, str) or datetime.fromisoformat(value).tzinfo is not None


def _check_pattern(_: "Validator", pattern: str, value: Any, __: JsonObject) -> Iterator["ValidationError"]:
    """Check the `pattern` keyword, with a time limit.

    A pattern that backtracks can take years, and Python's own `re` cannot be interrupted.
    """
    import regex
    from jsonschema import ValidationError

    try:
        if isinstance(value, str) and not regex.search(pattern, value, timeout=_SECONDS_FOR_A_PATTERN):
            yield ValidationError(f"{value!r} does not match {pattern!r}")
    except TimeoutError:
        raise CannotCheck(
            f"matching it against {pattern!r:.80} took too long, which usually means that it does not match. "
            "Give a simpler or shorter value."
        ) from None
    except regex.error as error:
        raise CannotCheck(f"the form's pattern cannot be used ({error}). Reply with a message instead.") from None


def _check_multiple_of(validator: "Validator", step: float, value: Any, _: JsonObject) -> Iterator["ValidationError"]:
    """Check `multipleOf` on the numbers as they are written. In floating point, 19.99 is no multiple of 0.01."""
    from jsonschema import ValidationError

    if validator.is_type(value, "number") and Fraction(str(value)) % Fraction(str(step)):
        yield ValidationError(f"{value!r} is not a multiple of {step}")
