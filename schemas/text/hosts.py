"""Gives each host name one spelling, so that two ways to write a host cannot be judged differently."""

import ipaddress
import re
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator

from schemas.values import JsonObject


def normal_host(written: str) -> str | None:
    """Return the host in lower-case ASCII, with no final dot or brackets, or None if it is not a name or an address."""
    host = written.strip().removeprefix("[").removesuffix("]")
    with suppress(ValueError):
        return str(ipaddress.ip_address(host))
    try:
        host = host.encode("idna").decode().lower().removesuffix(".")
    except UnicodeError:
        return None
    return host if re.fullmatch(r"[a-z0-9_.-]{1,253}", host) else None


def host_pattern(written: str) -> str:
    """Return the normal spelling of a host in a rule or a list, where `*` stands for any text.

    Raises ValueError if it is not a host or a pattern of hosts.
    """
    labels = written.strip().removesuffix(".").split(".")
    spelled = [label.lower() if re.fullmatch(r"[\w*-]*\*[\w*-]*", label) else normal_host(label) for label in labels]
    if host := normal_host(written):
        return host
    if None not in spelled:
        return ".".join(map(str, spelled))
    example = host_of_url(written) or "*.example.com"
    raise ValueError(f'{written!r} is not a host. Write only its name, such as "{example}".')


HostPattern = Annotated[str, AfterValidator(host_pattern)]


def host_of_url(url: str) -> str | None:
    """Return the host of a URL, or None if it has none or programs could disagree about which it is."""
    if re.search(r"[\\\s]", url.strip()):
        return None
    try:
        return normal_host(urlsplit(url.strip()).hostname or "")
    except ValueError:
        return None


def host_of_fetch(args: JsonObject) -> str | None:
    """Return the host that a `fetch` action with these arguments reaches, or None if that is unclear."""
    url = args.get("url")
    if isinstance(url, str):
        return host_of_url(url)
    return normal_host(args["host"]) if isinstance(args.get("host"), str) else None


@dataclass(frozen=True)
class Destination:
    """A host or a pattern of hosts, with one port or with any."""

    host: str
    port: int | None = None

    @classmethod
    def read(cls, written: str) -> "Destination":
        """Read text such as `*.example.com` or `localhost:5432`. Raise ValueError if its host or port is not valid."""
        with_port = re.fullmatch(r"([^:/]+|\[.+\]):([0-9]+)", written.strip())
        if with_port is None:
            return cls(host_pattern(written))
        if not 0 < int(with_port[2]) < 65536:
            raise ValueError(f"{written!r} has a port that cannot exist. Give one from 1 to 65535.")
        return cls(host_pattern(with_port[1]), int(with_port[2]))

    @classmethod
    def of_url(cls, url: str) -> "Destination | None":
        """Return the host and port that a URL leads to, or None if they are unclear."""
        try:
            parts, host = urlsplit(url.strip()), host_of_url(url)
            return cls(host, parts.port or (80 if parts.scheme == "http" else 443)) if host else None
        except ValueError:
            return None

    def covers(self, other: "Destination") -> bool:
        return self.port in (None, other.port) and fnmatchcase(other.host, self.host)

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{host}:{self.port}" if self.port else host
