"""The controls, which act on a whole ticket. Every front end takes its commands, routes and words from here."""

from dataclasses import dataclass, field
from typing import Any, ClassVar


def _option(default: Any, help: str, metavar: str | None = None) -> Any:
    return field(default=default, metadata={"help": help, "metavar": metavar})


@dataclass(frozen=True, kw_only=True)
class Control:
    """A control's docstring is its help, and its fields are its options."""

    name: ClassVar[str]
    done: ClassVar[str]
    """The word that reports it, as in "Paused ticket 12"."""
    warning: ClassVar[str] = ""
    """What a front end with buttons says as it asks whether to go ahead. If there is none, it does not ask."""


class Pause(Control):
    """Cancel a ticket's turn and block it."""

    name, done = "pause", "Paused"


class Resume(Control):
    """Release a paused, blocked or failed ticket."""

    name, done = "resume", "Released"


class Stop(Control):
    """End a ticket as cancelled."""

    name, done, warning = "stop", "Stopped", "Its children stop too."


@dataclass(frozen=True, kw_only=True)
class Retry(Control):
    """Run a ticket again in place, an ended one too."""

    name, done, warning = "retry", "Retrying", "It keeps its state and its workspace."
    say: str | None = _option(None, "Follow up with this message.", "TEXT")
    fresh: bool = _option(False, "Start a flow from the top, or a new conversation with a recap.")
    executor: str | None = _option(None, "Hand its workspace and a recap to this one.", "NAME")


class Check(Control):
    """Run a ticket's checks again, with any edits made by hand."""

    name, done = "check", "Rechecking"


class Undo(Control):
    """Take a merged ticket's work out again, as a ticket of its own."""

    name, done = "undo", "Undoing"
    warning = "A new ticket takes its work out of the branch, through the merge queue and with no review."


CONTROLS: dict[str, type[Control]] = {kind.name: kind for kind in (Pause, Resume, Stop, Retry, Check, Undo)}
