"""Durations as people write them: `30s`, `4h`, `1h 30m`, `7 days`."""

import re
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any

from pydantic import BeforeValidator, PlainSerializer

from schemas.errors import BideError

_UNITS = {
    spelling: seconds
    for spellings, seconds in {
        "ms": 0.001,
        "s sec secs second seconds": 1,
        "m min mins minute minutes": 60,
        "h hr hrs hour hours": 3600,
        "d day days": 86400,
        "w week weeks": 604800,
    }.items()
    for spelling in spellings.split()
}
_TERM = re.compile(r"\s*(\d{1,12}(?:\.\d+)?)\s*([a-z]+)\s*")
_LONGEST = timedelta(days=36500)


def parse_duration(written: Any) -> timedelta:
    if isinstance(written, timedelta):
        return written
    text = str(written).lower()
    terms = _TERM.findall(text)
    if text.strip() != "0" and (not terms or _TERM.sub("", text) or any(u not in _UNITS for _, u in terms)):
        raise ValueError(f'{written!r} is not a duration. Write a number and a unit, such as "30s" or "4h".')
    seconds = sum(float(number) * _UNITS[unit] for number, unit in terms)
    if seconds > _LONGEST.total_seconds():
        raise ValueError(f"{written!r} is over 100 years. Write a shorter duration.")
    return timedelta(seconds=seconds)


def roughly(duration: timedelta) -> str:
    """The duration in its largest unit, for display."""
    seconds = max(duration.total_seconds(), 0)
    for unit in "dhm":
        if seconds >= _UNITS[unit]:
            return f"{seconds // _UNITS[unit]:.0f}{unit}"
    return f"{seconds:.1g}s" if 0.1 <= seconds < 1 else f"{seconds:.0f}s"


Duration = Annotated[
    timedelta,
    BeforeValidator(parse_duration),
    PlainSerializer(lambda duration: f"{duration.total_seconds():.3f}s", when_used="json"),
]


def read_duration(written: str, where: str) -> timedelta:
    """For a flag, where a bare number is seconds."""
    try:
        return parse_duration(f"{written}s" if written.replace(".", "", 1).isdigit() else written)
    except ValueError as error:
        raise BideError("invalid_input", f"{where}: {error}") from None


def time_ago(written: str, where: str) -> datetime:
    """A duration before now, or a local date or time."""
    if re.match(r"\s*(19[89]|[2-8]\d\d)\d-", written):
        try:
            return datetime.fromisoformat(written.strip()).astimezone(UTC)
        except ValueError:
            raise BideError("invalid_input", f"{where}: {written!r} is no date. Write it as 2030-01-31.") from None
    return datetime.now(UTC) - read_duration(written, where)
