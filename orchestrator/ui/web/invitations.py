"""The link with which `bide serve --open` signs in the person who ran it."""

import hmac
import ipaddress
import secrets
import threading
import time
import webbrowser
from contextlib import suppress

from schemas.actors import Actor
from schemas.errors import BideError

MINUTES = 5


class Invitation:
    """It can be used once, and only soon, because its link is left in a terminal and in a browser's history."""

    def __init__(self, by: Actor, host: str) -> None:
        if not _is_this_machine(host):
            raise BideError(
                "invalid_input",
                "--open is only for a server that no other machine can reach. Leave out --host, or leave out --open "
                "and sign in with a token from: bide token add NAME",
            )
        self._by, self._code = by, secrets.token_urlsafe(32)
        self._ends_at = time.monotonic() + 60 * MINUTES

    def link(self, address: str) -> str:
        return f"{address}/login?code={self._code}"

    def open_in_a_browser(self, address: str) -> None:
        # With some browsers this returns only when the browser is closed.
        threading.Thread(target=webbrowser.open, args=[self.link(address)], daemon=True).start()

    def accept(self, code: str, host: str) -> Actor | None:
        """Return who it is for, if it is still good. `host` is the name by which the request reached the server."""
        if time.monotonic() >= self._ends_at or not _is_this_machine(host):
            return None
        if not hmac.compare_digest(code.encode(), self._code.encode()):
            return None
        self._ends_at = 0
        return self._by


def _is_this_machine(host: str) -> bool:
    with suppress(ValueError):
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    return False
