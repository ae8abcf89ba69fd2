"""Turns an agent's error into a report, or into a hold on its executor."""

import json
import re
from datetime import datetime, timedelta

from acp import RequestError

from executors.acp.presets import Preset
from executors.agents.errors import stated_reset, trouble_in
from executors.protocol import AccountError
from schemas.reports import Failed
from schemas.text.cutting import beginning, repaired

_AUTH_REQUIRED = -32000
_CONVERSATION_LOST = re.compile(r"(?i)(thread|session|conversation) not found")
_FIRST_WAIT, _LONGEST_WAIT = timedelta(seconds=10), timedelta(minutes=15)
"""These are for a limit whose end nobody has said."""


def text_of(error: RequestError) -> str:
    parts = [str(error), json.dumps(error.data, ensure_ascii=False) if error.data else ""]
    if error.code == _AUTH_REQUIRED:
        parts.append("" if "Authentication required" in parts[0] else "(Authentication required)")
    elif 400 <= error.code < 600:  # Gemini gives the status of the provider's response.
        parts.append(f"({error.code})")
    return beginning(repaired(" ".join(filter(None, parts))), 2000)


def failure_report(text: str, preset: Preset, now: datetime, resets_at: datetime | None, limited_before: int) -> Failed:
    """Raise AccountError if only a person can mend it.

    `resets_at` is when the agent has said that its quota comes back, outside the error itself. `limited_before` is
    how many turns in a row have already ended at a rate limit.
    """
    trouble, until = trouble_in(text), resets_at or stated_reset(text, now)
    if trouble == "login":
        raise AccountError(f"The agent is not logged in.\n{preset.login}.\n{text}")
    if trouble == "credit" and not until:
        raise AccountError(f"The agent's account has no credit.\nAdd some, or raise its limit.\n{text}")
    if trouble in ("credit", "quota", "rate"):
        # Some agents say the same of a limit for the minute and of one for the day, so the wait grows.
        wait = _LONGEST_WAIT if trouble == "quota" else min(_FIRST_WAIT * 3 ** min(limited_before, 9), _LONGEST_WAIT)
        return Failed(error=text, transient=True, retry_at=until if until and until > now else now + wait)
    return Failed(error=text, transient=trouble == "passing")


def is_conversation_lost(text: str) -> bool:
    return _CONVERSATION_LOST.search(text) is not None
