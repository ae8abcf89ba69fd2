"""Tells apart the errors that come from a model's provider, which each agent passes on in words of its own."""

import re
from typing import Literal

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
