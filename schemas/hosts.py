"""Names of hosts, in one spelling, so that two ways to write a host cannot be judged differently."""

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
    """The host in lower-case ASCII, with no final dot or brackets. None if it is neither a name nor an address."""
    host = written.strip().removeprefix("[").removesuffix("]")
    with suppress(ValueError):
        return str(ipaddress.ip_address(host))
    try:
        host = host.encode("idna").decode().lower().removesuffix(".")
    except UnicodeError:
        return None
    return host if re.fullmatch(r"[a-z0-9_.-]{1,253}", host) else None


def host_pattern(written: str) -> str:
    """A host as a person writes it in a rule or a list, where `*` stands for any text."""
    labels = written.strip().removesuffix(".").split(".")
    spelled = [label.lower() if re.fullmatch(r"[\w*-]*\*[\w*-]*", label) else normal_host(label) for label in labels]
    if pattern := normal_host(written) or (None not in spelled and ".".join(map(str, spelled))):
        return pattern
    example = host_of_url(written) or "*.example.com"
    raise ValueError(f'{written!r} is not a host. Write only its name, such as "{example}".')


HostPattern = Annotated[str, AfterValidator(host_pattern)]


def host_of_url(url: str) -> str | None:
    """None where programs could disagree about which host the URL names."""
    if re.search(r"[\\\s]", url.strip()):
        return None
    try:
        return normal_host(urlsplit(url.strip()).hostname or "")
    except ValueError:
        return None


def host_of_fetch(args: JsonObject) -> str | None:
    """The host that a `fetch` action with these arguments reaches."""
    if isinstance(url := args.get("url"), str):
        return host_of_url(url)
    return normal_host(args["host"]) if isinstance(args.get("host"), str) else None


@dataclass(frozen=True)
class Destination:
    """A host or a pattern of hosts, with one port or with any."""

    host: str
    port: int | None = None

    @classmethod
    def read(cls, written: str) -> "Destination":
        """From text such as `*.example.com` or `localhost:5432`. Raises ValueError if it is neither."""
        with_port = re.fullmatch(r"([^:/]+|\[.+\]):([0-9]+)", written.strip())
        if with_port is None:
            return cls(host_pattern(written))
        if not 0 < int(with_port[2]) < 65536:
            raise ValueError(f"{written!r} has a port that cannot exist. Give one from 1 to 65535.")
        return cls(host_pattern(with_port[1]), int(with_port[2]))

    @classmethod
    def of_url(cls, url: str) -> "Destination | None":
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
