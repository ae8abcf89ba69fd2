"""Reads a PostgreSQL URL as libpq would, since asyncpg would pass libpq's own parameters on to the server."""

from dataclasses import dataclass
from urllib.parse import unquote, urlsplit

from schemas.errors import BideError

_DEFAULT_TIMEOUT = 10.0
_IGNORED_PARAMETERS = {
    *("channel_binding", "gssencmode", "gssdelegation", "fallback_application_name"),
    *("keepalives", "keepalives_idle", "keepalives_interval", "keepalives_count", "tcp_user_timeout"),
    *("sslcompression", "sslsni", "sslcertmode", "sslcrldir", "load_balance_hosts"),
}
"""These are libpq's own parameters. asyncpg has no setting for them, and a server would refuse them."""


@dataclass(frozen=True)
class PostgresUrl:
    driver_url: str
    name: str
    """The host and the database, with no password, for messages."""
    connect_timeout: float


def read_url(url: str) -> PostgresUrl:
    parts = urlsplit(url)
    if "@" in parts.path + parts.query + parts.fragment and ":" in parts.netloc and "@" not in parts.netloc:
        raise BideError("invalid_config", "database: write /, ? and # in the password as %2F, %3F and %23.")
    kept, timeout = [], _DEFAULT_TIMEOUT
    for parameter in filter(None, parts.query.split("&")):
        name, _, value = parameter.partition("=")
        if name == "connect_timeout":
            timeout = _seconds(unquote(value))
        elif name not in _IGNORED_PARAMETERS:
            kept.append(parameter)
    address = url.partition("?")[0]
    name = f"{parts.netloc.rpartition('@')[2]}{parts.path}"
    return PostgresUrl(f"{address}?{'&'.join(kept)}" if kept else address, name, timeout)


def _seconds(written: str) -> float:
    try:
        seconds = int(written)
    except ValueError:
        raise BideError("invalid_config", f"database: connect_timeout is {written!r}. Give whole seconds.") from None
    # To libpq, zero or less means no limit.
    return seconds if seconds > 0 else float("inf")
