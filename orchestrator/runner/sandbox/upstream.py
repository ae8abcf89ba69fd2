"""Makes the proxy's own connections: straight to a host, or through the proxy that the user's environment names."""

import asyncio
import base64
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from urllib.parse import unquote, urlsplit

from executors.sandbox import proxy_for
from schemas.hosts import Destination

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]
_SECONDS_TO_CONNECT = 20


class Unreachable(Exception):
    """The connection was allowed, but could not be made."""


@dataclass(frozen=True)
class UsersProxy:
    url: str

    @property
    def headers(self) -> list[tuple[bytes, bytes]]:
        parts = urlsplit(self.url)
        if parts.username is None:
            return []
        login = f"{unquote(parts.username)}:{unquote(parts.password or '')}"
        return [(b"Proxy-Authorization", b"Basic " + base64.b64encode(login.encode()))]

    async def connect(self) -> Streams:
        scheme, place = self.url.partition("://")[0].lower(), Destination.of_url(self.url)
        if scheme not in ("http", "https") or place is None:
            raise Unreachable(
                "bide can only use a proxy whose address starts with http or https. Set HTTPS_PROXY to one."
            )
        try:
            async with asyncio.timeout(_SECONDS_TO_CONNECT):
                return await asyncio.open_connection(place.host, place.port, ssl=scheme == "https")
        except OSError as error:
            raise Unreachable(f"Your proxy at {place} cannot be reached: {error or 'it timed out'}.") from None


def users_proxy(variables: Mapping[str, str], scheme: str, destination: Destination) -> UsersProxy | None:
    url = proxy_for(variables, scheme, destination)
    return UsersProxy(url) if url else None


async def connect(destination: Destination, addresses: Sequence[str]) -> Streams:
    cause = "its name is not known"
    for address in addresses:
        try:
            async with asyncio.timeout(_SECONDS_TO_CONNECT):
                return await asyncio.open_connection(address, destination.port)
        except OSError as error:
            cause = str(error) or "it timed out"
    raise Unreachable(f"{destination} cannot be reached: {cause}.")
