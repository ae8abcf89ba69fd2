"""Reads a PostgreSQL URL as libpq would, since asyncpg would pass libpq's own parameters on to the server."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from ssl import SSLContext, create_default_context
from urllib.parse import unquote, urlsplit

from schemas.errors import BideError

_DEFAULT_TIMEOUT = 10.0
_IGNORED_PARAMETERS = {
    *("connect_timeout", "channel_binding", "gssencmode", "gssdelegation", "fallback_application_name"),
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
    ssl: SSLContext | None
    """It is given only for the system's own certificates, which asyncpg has no name for."""


def read_url(url: str) -> PostgresUrl:
    parts = urlsplit(url)
    if "@" in parts.path + parts.query + parts.fragment and ":" in parts.netloc and "@" not in parts.netloc:
        raise BideError("invalid_config", "database: write /, ? and # in the password as %2F, %3F and %23.")
    given = dict(parameter.partition("=")[::2] for parameter in parts.query.split("&") if parameter)

    def setting(name: str) -> str:
        return unquote(given.get(name, "")) or os.environ.get(f"PG{name.replace('_', '').upper()}", "")

    for name in ("channel_binding", "gssencmode", "sslcertmode", "require_auth"):
        if setting(name) == "require" or (name == "require_auth" and setting(name)):
            raise BideError(
                "invalid_config",
                f"database: the driver cannot enforce {name}={setting(name)}. Remove it. To be sure of the server, use "
                "sslmode=verify-full, with sslrootcert=system or the path of its certificate.",
            )
    ssl = _trusting_the_system(setting) if setting("sslrootcert") == "system" else None
    timeout = _seconds(setting("connect_timeout")) if setting("connect_timeout") else _DEFAULT_TIMEOUT
    kept = "&".join(f"{name}={value}" for name, value in given.items() if name not in _IGNORED_PARAMETERS)
    address, name = url.partition("?")[0], f"{parts.netloc.rpartition('@')[2]}{parts.path}"
    return PostgresUrl(f"{address}?{kept}" if kept else address, name, timeout, ssl)


def _trusting_the_system(setting: Callable[[str], str]) -> SSLContext:
    """Anybody can get a certificate that the system trusts, so the server's name must be checked too."""
    if setting("sslmode") not in ("", "verify-full"):
        raise BideError(
            "invalid_config", "database: sslrootcert=system is safe only with sslmode=verify-full. Use that."
        )
    context = create_default_context()
    if setting("sslcert"):
        context.load_cert_chain(setting("sslcert"), setting("sslkey") or None, setting("sslpassword"))
    return context


def _seconds(written: str) -> float:
    try:
        seconds = int(written)
    except ValueError:
        raise BideError("invalid_config", f"database: connect_timeout is {written!r}. Give whole seconds.") from None
    # To libpq, zero or less means no limit.
    return seconds if seconds > 0 else float("inf")
