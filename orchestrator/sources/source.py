"""What a kind of source must do. Its settings are a `Source`, which opens a `Connection`."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractAsyncContextManager, contextmanager
from dataclasses import dataclass
from typing import Annotated

import anyio
from anyio.abc import TaskStatus
from pydantic import AfterValidator

from orchestrator.config.settings import SourceSettings
from orchestrator.service.service import Service
from orchestrator.service.sources import Records
from schemas.errors import how_to_install
from schemas.tickets import Card, Ticket


class Unavailable(Exception):
    """The service cannot be used for now. The message says why and what to do, and never has a token."""

    def __init__(self, message: str, seconds: float | None = None) -> None:
        super().__init__(message)
        self.seconds = seconds
        """How long the service has asked to be left alone."""


class UnknownRefusal(Unavailable):
    """The service has refused a request, and bide cannot tell from its reason whether that will last."""


class Declined(Exception):
    """The service has refused one request, and would refuse it again."""


@dataclass(frozen=True)
class Post:
    """Something to show in a ticket's place: a card, or a few of bide's own words."""

    key: str
    """No other post of this project has it. It is sent along, so that the post can be found again."""
    text: str = ""
    """With a card, this is how it was decided."""
    card: Card | None = None
    page: str | None = None
    """A page of the web app to link to, for a service on which an address in `text` would be no link."""


class Connection(ABC):
    """A place is where a ticket is talked about, such as an issue or a thread. Its id is the service's own."""

    seconds_between_polls: float

    def __init__(self, service: Service, records: Records) -> None:
        self.service, self.records = service, records

    @abstractmethod
    async def check(self) -> str:
        """Say what it has reached, or raise `Unavailable`. This changes nothing."""

    @abstractmethod
    async def poll(self) -> None:
        """Take in what has happened there. Taking in the same thing twice must change nothing."""

    async def listen(self, task_status: TaskStatus[None]) -> None:
        """Take in events as they happen, if the service sends them. Raise `Unavailable` once it stops."""
        task_status.started()
        await anyio.sleep_forever()

    @abstractmethod
    async def place_of(self, ticket: Ticket, has_a_card: bool) -> str | None:
        """Return where to post about a ticket that has changed, or None if that is nowhere."""

    @abstractmethod
    async def send(self, place: str, post: Post) -> str:
        """Return the id of what was posted."""

    @abstractmethod
    async def find(self, place: str, post: Post, since: float) -> str | None:
        """Return the id of a post that may have been sent at about that time, or None if it was not."""

    @abstractmethod
    async def update(self, place: str, id: str, post: Post) -> None: ...


class Source(SourceSettings):
    @abstractmethod
    def connect(self, service: Service, records: Records) -> AbstractAsyncContextManager[Connection]: ...


def _kept_from_executors(name: str) -> str:
    if not name.startswith("BIDE_SOURCE"):
        raise ValueError("start its name with BIDE_SOURCE, so that executors are not given it.")
    return name


SecretVariable = Annotated[str, AfterValidator(_kept_from_executors)]


def secret_in(variable: str) -> str:
    secret = os.environ.get(variable, "").strip()
    if not (secret and secret.isascii() and secret.isprintable()):
        raise Unavailable(f"{variable} does not hold a token. Set it where the scheduler runs.")
    return secret


@contextmanager
def needs_the_extra(name: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise Unavailable(f"It needs {error.name}. {how_to_install(name)}") from None
