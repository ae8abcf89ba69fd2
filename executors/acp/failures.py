"""Turns an agent's error into a report, recognising a missing login, a spent quota and a transient failure."""

import json
import re
from contextlib import suppress
from datetime import datetime, timedelta

from acp import RequestError

from executors.acp.presets import Preset
from schemas.reports import Failed
from schemas.text import beginning

_AUTH_REQUIRED = -32000
_NO_LOGIN = re.compile(r"(?i)\b401\b|unauthori[sz]ed|authentication|not logged in|/login|invalid.{0,3}api.key")
_QUOTA_SPENT = re.compile(r"(?i)usage.?limit|rate.?limit|quota|hit your \w* ?limit")
_TRANSIENT = re.compile(r"(?i)\b(408|429|5\d\d)\b|overloaded|server.?error|timed? ?out|connection|high demand")
_CONVERSATION_LOST = re.compile(r"(?i)(thread|session|conversation) not found")
_DEFAULT_QUOTA_WAIT = timedelta(minutes=15)


def failure_report(error: RequestError, preset: Preset, resets_at: datetime | None, now: datetime) -> Failed:
    """Return the report for an error. `resets_at` is when the agent has said that its quota resets, if it has."""
    text = beginning(f"{error} {json.dumps(error.data, ensure_ascii=False) if error.data else ''}".strip(), 2000)
    if error.code == _AUTH_REQUIRED or _NO_LOGIN.search(text):
        return Failed(error=f"The agent is not logged in. {preset.login}, then resume the ticket.\n{text}")
    if _QUOTA_SPENT.search(text):
        until = resets_at or _stated_reset_time(text, now)
        return Failed(
            error=text, transient=True, retry_at=until if until and until > now else now + _DEFAULT_QUOTA_WAIT
        )
    return Failed(error=text, transient=_TRANSIENT.search(text) is not None)


def is_conversation_lost(error: BaseException | None) -> bool:
    return isinstance(error, RequestError) and _CONVERSATION_LOST.search(f"{error} {error.data}") is not None


def _stated_reset_time(text: str, now: datetime) -> datetime | None:
    """Find in an error's text when the quota resets.

    Codex gives this only in words, in local time, and with no date if it is today.
    """
    if found := re.search(r"try again at (?:(\w{3} \d+)\w\w(, \d{4}) )?(\d+:\d\d [AP]M)", text):
        day = found[1] + found[2] if found[1] else f"{now.astimezone():%b %d, %Y}"
        with suppress(ValueError):
            return datetime.strptime(f"{day} {found[3]}", "%b %d, %Y %I:%M %p").astimezone() + timedelta(minutes=1)
    return None
