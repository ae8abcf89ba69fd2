"""Reads and shows durations as people write them, such as `30s`, `4h`, `1h 30m` or `7 days`."""

import re
from datetime import UTC, datetime, time, timedelta
from typing import Annotated, Any

from pydantic import BeforeValidator, PlainSerializer

from schemas.errors import BideError

_SECONDS_PER_UNIT = {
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
    """Return the duration that the text describes, or raise ValueError. Only `0` needs no unit."""
    if isinstance(written, timedelta):
        return written
    text = str(written).lower()
    terms = _TERM.findall(text)
    left_over = _TERM.sub("", text)
    has_unknown_unit = any(unit not in _SECONDS_PER_UNIT for _, unit in terms)
    if text.strip() != "0" and (not terms or left_over or has_unknown_unit):
        raise ValueError(f'{written!r} is not a duration. Write a number and a unit, such as "30s" or "4h".')
    seconds = sum(float(number) * _SECONDS_PER_UNIT[unit] for number, unit in terms)
    if seconds > _LONGEST.total_seconds():
        raise ValueError(f"{written!r} is over 100 years. Write a shorter duration.")
    return timedelta(seconds=seconds)


def roughly(duration: timedelta) -> str:
    """Return the duration in its largest unit, for display."""
    seconds = max(duration.total_seconds(), 0)
    for unit in "dhm":
        if seconds >= _SECONDS_PER_UNIT[unit]:
            return f"{seconds // _SECONDS_PER_UNIT[unit]:.0f}{unit}"
    return f"{seconds:.1g}s" if 0.1 <= seconds < 1 else f"{seconds:.0f}s"


Duration = Annotated[
    timedelta,
    BeforeValidator(parse_duration),
    PlainSerializer(lambda duration: f"{duration.total_seconds():.3f}s", when_used="json"),
]


def read_duration(written: str, where: str) -> timedelta:
    """Read the duration given to a flag, where a bare number means seconds. `where` names the flag in errors."""
    try:
        return parse_duration(f"{written}s" if written.replace(".", "", 1).isdigit() else written)
    except ValueError as error:
        raise BideError("invalid_input", f"{where}: {error}") from None


def time_ago(written: str, where: str, now: datetime | None = None) -> datetime:
    """Return the moment that the text names, either as a duration before now or as a local date or time."""
    if re.match(r"\s*(19[89]|[2-8]\d\d)\d-", written):
        try:
            return datetime.fromisoformat(written.strip()).astimezone(UTC)
        except ValueError:
            raise BideError("invalid_input", f"{where}: {written!r} is no date. Write it as 2030-01-31.") from None
    return (now or datetime.now(UTC)) - read_duration(written, where)


def time_ahead(written: str, now: datetime, where: str) -> datetime:
    """Return the moment that the text names: a duration after now, a date and time, or the next such time of day."""
    text = written.strip()
    try:
        if re.fullmatch(r"\d\d?:\d\d", text):
            today = datetime.combine(now.astimezone().date(), time.fromisoformat(text.zfill(5)))
            return (today if today.astimezone() > now else today + timedelta(days=1)).astimezone(UTC)
        if re.match(r"\d{4}-", text):
            return datetime.fromisoformat(text.upper()).astimezone(UTC)
        return now + parse_duration(text.lower().removeprefix("in "))
    except (ValueError, OverflowError):
        forms = '"2h", "18:30" or "2030-01-31 18:30"'
        raise BideError("invalid_input", f"{where}: {written!r} is not a time. Write one such as {forms}.") from None
