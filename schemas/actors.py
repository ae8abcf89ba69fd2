"""The people, programs and rules that act on tickets."""

from dataclasses import dataclass
from typing import Literal

from schemas.errors import BideError

ActorKind = Literal["person", "bot", "rule", "ticket", "executor", "schedule", "bide"]


@dataclass(frozen=True)
class Actor:
    """Whoever does something to a ticket, such as a person, a bot, a rule or bide itself."""

    kind: ActorKind
    name: str

    def __str__(self) -> str:
        """Return the name that history shows."""
        return f"{self.kind} {self.name}" if self.kind in ("rule", "ticket", "schedule") else self.name

    @property
    def is_person(self) -> bool:
        return self.kind == "person"

    def require_person(self) -> None:
        if not self.is_person:
            raise BideError("not_a_person", f"{self} is a {self.kind}, and only a person can do that.")


BIDE = Actor("bide", "bide")


@dataclass(frozen=True)
class Sender:
    """Who sends a reply or a control, and the conditions on which it should apply."""

    actor: Actor
    key: str | None = None
    """If the same command comes again with this key, it is not applied again."""
    seen: int | None = None
    """The number of the last event that the sender had seen. With None, the command applies whatever has happened."""
