"""Decides which connections may leave a sandbox."""

import asyncio
import hashlib
import ipaddress
import json
import socket
from collections.abc import Awaitable, Callable, Collection, Sequence
from pathlib import Path

from orchestrator.files import replace_text
from orchestrator.sandbox.notes import Notes
from schemas.actions import Action, Gate
from schemas.text.hosts import Destination

Ask = Callable[[Action], Awaitable[Gate]]
"""Puts a connection to the gate. Its `during` is the command that was started. It returns only once that is decided."""
_PRIVATE_NETWORKS = [
    ipaddress.ip_network(network)
    for network in (
        *("0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "169.254.0.0/16", "172.16.0.0/12"),
        *("192.0.0.0/24", "192.168.0.0/16", "224.0.0.0/3", "::/127", "fc00::/7", "fe80::/9", "ff00::/8"),
    )
]
"""Not the ranges set aside for tests and examples: VPNs and company proxies give those out for public names."""
_NAT64 = ipaddress.ip_network("64:ff9b::/96")
_LOCAL_ENDINGS = (".localhost", ".local", ".internal", ".lan", ".home.arpa")


class Refused(Exception):
    """The connection may not be made. The message says why, and which key would allow it."""


class Network:
    """What one turn may reach. A decision about a host holds until the turn ends."""

    def __init__(self, ask: Ask, notes: Notes) -> None:
        self._ask, self._notes = ask, notes
        self._opened: set[Destination] = set()
        self._refused: dict[Destination, str] = {}
        self._one_question_at_a_time = asyncio.Lock()
        self.reached: set[Destination] | None = None
        """While this is a set, every public host is open, and is added to it."""

    def open(self, *destinations: Destination) -> None:
        self._opened.update(destinations)

    async def admit(self, destination: Destination, listed: Sequence[Destination], command: str) -> list[str]:
        """Returns the addresses to connect to, or none if the name is not known here. Raises Refused."""
        try:
            return await self._admit(destination, listed, command)
        except Refused as refusal:
            self._notes.add(str(refusal))
            raise

    async def _admit(self, destination: Destination, listed: Sequence[Destination], command: str) -> list[str]:
        entries = [entry for entry in listed if entry.covers(destination)]
        if any(entry.host != "*" for entry in entries):
            return await _addresses(destination)
        # To look up a name is to send it out, so only a name that stays on this network is looked up before asking.
        if _is_local(destination.host):
            await self._public_addresses(destination)
        if not entries and self.reached is None:
            await self._decide(destination, command)
        addresses = await self._public_addresses(destination)
        if self.reached is not None:
            self.reached.add(destination)
        return addresses

    async def _decide(self, destination: Destination, command: str) -> None:
        if self._is_open(destination):
            return
        async with self._one_question_at_a_time:
            if not self._is_open(destination) and destination not in self._refused:
                args = {"host": destination.host, "port": destination.port}
                gate = await self._ask(Action(tool="fetch", args=args, during=command))
                self._refused[destination] = gate.reason or "A person approved another host in its place."
                if gate.outcome == "proceed":
                    self.open(Destination(gate.args["host"].strip().lower(), gate.args["port"]))
        if not self._is_open(destination):
            reason = self._refused[destination].rstrip(".")
            key = self._notes.key("network", destination.host)
            raise Refused(f"The sandbox refused a connection to {destination}: {reason}. {key}")

    def _is_open(self, destination: Destination) -> bool:
        return any(opened.covers(destination) for opened in self._opened)

    async def _public_addresses(self, destination: Destination) -> list[str]:
        """The connection goes to these very addresses, so the name cannot change its answer after the check."""
        addresses = await _addresses(destination)
        if any(map(is_private, addresses)) or destination.host.endswith(".localhost"):
            key = self._notes.key("network", str(destination))
            raise Refused(f"The sandbox refused a connection to {destination}: it is a private address. {key}")
        return addresses


async def resolves_privately(destination: Destination) -> bool:
    return any(map(is_private, await _addresses(destination)))


async def _addresses(destination: Destination) -> list[str]:
    try:
        found = await asyncio.get_running_loop().getaddrinfo(
            destination.host, destination.port, type=socket.SOCK_STREAM
        )
    except (socket.gaierror, UnicodeError):
        return []
    return list(dict.fromkeys(str(address[0]) for *_, address in found))


def _is_local(host: str) -> bool:
    """Whether it is an address, in any of its spellings, or a name that no public server would be asked about."""
    try:
        socket.inet_aton(host)
    except OSError:
        return ":" in host or "." not in host or host.endswith(_LOCAL_ENDINGS)
    return True


def is_private(written: str) -> bool:
    address = ipaddress.ip_address(written)
    if isinstance(address, ipaddress.IPv6Address) and (address.ipv4_mapped or address in _NAT64):
        address = ipaddress.IPv4Address(address.packed[-4:])
    return any(address in network for network in _PRIVATE_NETWORKS)


class PreparedHosts:
    """They are kept for the command and the repository, and not for the ticket, so a child or a fork has them too."""

    def __init__(self, work: Path, repo_path: str | None, command: Sequence[str]) -> None:
        named = [repo_path, command] if repo_path else command
        name = hashlib.sha256(json.dumps(named).encode()).hexdigest()[:16]
        self._file = work / "sandboxes" / f"prepare-{name}.hosts"

    def read(self) -> list[Destination]:
        return [Destination.read(line) for line in self._file.read_text().split()] if self._file.exists() else []

    def add(self, reached: Collection[Destination]) -> None:
        """The earlier ones stay, since a `prepare` that finds all in its cache reaches none."""
        known = set(self.read())
        if not known.issuperset(reached):
            replace_text(self._file, "".join(f"{line}\n" for line in sorted(map(str, known.union(reached)))))
