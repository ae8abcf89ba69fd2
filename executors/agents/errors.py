"""Reads the errors of a model's provider, which each agent passes on in its own words: what kind, and until when."""

import re
from contextlib import suppress
from datetime import UTC, datetime, time, timedelta, tzinfo
from typing import Literal
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

Trouble = Literal["too_long", "login", "credit", "quota", "rate", "passing", "other"]

_PATTERNS: dict[Trouble, str] = {
    "too_long": (
        r"(prompt|input|conversation) is too long|context.?(length|window|size|limit|overflow)|maximum context"
        r"|exceeds the maximum number of tokens|request_too_large|too large to compact"
    ),
    "login": (
        r"\b401\b|unauthori[sz]ed|unauthenticated|authentication[ _](required|error|failed)|not logged in|/login"
        r"|(invalid|incorrect|missing) (x-)?api.?key|api.?key (is missing|not valid)|token has expired"
        r"|refresh token (was already used|has expired|was revoked)|token refresh failed"
    ),
    "credit": (
        r"insufficient[ _](quota|balance|credits)|credit balance is too low|out of (usage )?credits"
        r"|quota exceeded\. check your plan|spend limit|shared budget|usage_not_included"
    ),
    "quota": (
        r"(?<!not your )usage.?limit|hit your [\w ']{0,30}limit|out of extra usage|usage exceeded"
        r"|exhausted your|daily quota|quota will reset"
    ),
    "rate": r"\b429\b|rate.?limit|too many requests|resource.?exhausted|limiting requests|quota",
    "passing": (
        r"\b(408|409|5\d\d)\b|overloaded|server.?error|timed? ?out|connection|high demand|stream disconnected"
        r"|unavailable"
    ),
}
"""The first that matches decides. Only money mends `credit`, `quota` comes back in hours, and `rate` in seconds."""


def trouble_in(text: str) -> Trouble:
    return next((trouble for trouble, pattern in _PATTERNS.items() if re.search(pattern, text, re.I)), "other")


_LONGEST_WAIT = timedelta(days=35)
_SECONDS_IN = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_AMOUNT = (
    r"(\d{1,9}(?:\.\d+)?) ?(ms|milliseconds?|s|secs?|seconds?|m|mins?|minutes?|h|hrs?|hours?|d|days?|w|weeks?)(?![a-z])"
)
_AFTER_A_WHILE = re.compile(rf"(?i)(?:again|retry|resets?) (?:in|after) ((?:{_AMOUNT}(?:,? (?:and )?)?)+)")
_AT_A_TIME = re.compile(
    r"(?i)(?:again at|resets?(?: at| on)?) "
    r"(?:(?P<month>[a-z]{3})[a-z]* (?P<day>\d\d?)(?:st|nd|rd|th)?,?(?: (?P<year>\d{4}),?)?(?: at)? )?"
    r"(?P<hour>\d\d?)(?::(?P<minute>\d\d))?\s?(?P<half>[ap]m)(?: \((?P<zone>[\w/+-]+)\))?"
)
_AT_A_DATE = re.compile(r"(?i)resets (\d{4}-\d\d-\d\d \d\d:\d\d) UTC")
_SINCE_THE_EPOCH = re.compile(r"(?i)limit reached\|(\d{10})\b")
_DAILY = re.compile(r"(?i)exhausted your daily quota")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")


def stated_reset(text: str, now: datetime) -> datetime | None:
    """Return None if the text gives no time, or one that has passed."""
    moment = None
    with suppress(ValueError, OverflowError, ZoneInfoNotFoundError):
        moment = _read(text, now)
    return min(moment, now + _LONGEST_WAIT) if moment and moment > now else None


def _read(text: str, now: datetime) -> datetime | None:
    if found := _SINCE_THE_EPOCH.search(text):
        return datetime.fromtimestamp(int(found[1]), UTC)
    if found := _AT_A_DATE.search(text):
        return datetime.fromisoformat(found[1]).replace(second=59, tzinfo=UTC)
    if found := _AFTER_A_WHILE.search(text):
        amounts = re.findall(_AMOUNT, found[1].lower())
        return now + timedelta(seconds=sum(float(number) * _seconds_in(unit) for number, unit in amounts))
    if found := _AT_A_TIME.search(text):
        return _on_the_clock(found, now)
    if _DAILY.search(text):
        # Google's day ends at midnight in California.
        zone = ZoneInfo("America/Los_Angeles")
        return datetime.combine(now.astimezone(zone).date() + timedelta(days=1), time(), zone)
    return None


def _seconds_in(unit: str) -> float:
    return _SECONDS_IN["ms" if unit.startswith(("ms", "milli")) else unit[0]]


def _on_the_clock(found: re.Match[str], now: datetime) -> datetime:
    """A time with no zone is this machine's, and one with no date or no year is the next such time."""
    zone: tzinfo | None = ZoneInfo(found["zone"]) if found["zone"] else None
    local = now.astimezone(zone).replace(tzinfo=None)
    hour = int(found["hour"]) % 12 + (12 if found["half"].lower() == "pm" else 0)
    # The seconds are left out, so the limit may last until the end of that minute.
    moment = local.replace(hour=hour, minute=int(found["minute"] or 0), second=59, microsecond=0)
    if found["month"]:
        month = _MONTHS.index(found["month"].lower()) + 1
        year = int(found["year"] or local.year + (month < local.month))
        moment = moment.replace(year=year, month=month, day=int(found["day"]))
    elif moment < local:
        moment += timedelta(days=1)
    return moment.replace(tzinfo=zone) if zone else moment.astimezone()
