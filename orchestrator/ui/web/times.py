"""Times on a page. They are drawn in the server's zone, and a script puts them into the reader's."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from markupsafe import Markup

from orchestrator.ui.display.views import ago
from schemas.text.escapes import readable

_LOCAL_TIME = re.compile(r"(\d{4}-\d\d-\d\d \d\d:\d\d:\d\d)")


def time_of(moment: datetime) -> Markup:
    shown = f"{moment.astimezone():%Y-%m-%d %H:%M:%S %Z}"
    return Markup('<time datetime="{}">{}</time>').format(moment.isoformat(timespec="seconds"), shown)


def age_of(moment: datetime) -> Markup:
    return Markup('<time class="age" datetime="{}">{}</time>').format(moment.isoformat(timespec="seconds"), ago(moment))


def with_times(sentence: str) -> Markup:
    """Mark the times in a sentence of bide's own, which has them in the server's zone."""
    pieces = [readable(piece) for piece in _LOCAL_TIME.split(sentence)]
    for index in range(1, len(pieces), 2):
        with suppress(ValueError, OverflowError):
            pieces[index] = time_of(datetime.fromisoformat(pieces[index]).astimezone(UTC))
    return Markup("").join(pieces)


def read_local_time(typed: str, zone: str) -> datetime:
    """Read a date-and-time control, or raise ValueError. With no script to name a zone, it is in UTC."""
    try:
        moment = datetime.fromisoformat(typed)
        moment = moment if moment.tzinfo else moment.replace(tzinfo=ZoneInfo(zone or "UTC"))
        exists = moment.astimezone(UTC).astimezone(moment.tzinfo).hour == moment.hour
    except (ValueError, LookupError, OSError, OverflowError):
        raise ValueError(f"{typed!r:.80} is not a date and time. Choose one.") from None
    if not exists:
        raise ValueError("the clocks skip that time, for summer time. Choose another.")
    return moment
