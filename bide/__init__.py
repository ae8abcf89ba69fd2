"""bide: a ticket orchestrator for agents. This is the one public import."""

from importlib import import_module as _import_module
from importlib.util import find_spec as _find_spec
from pathlib import Path as _Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from evaluator.rules import Outcome
    from executors.protocol import Executor, LaunchError, Turn
    from executors.python.errors import Refused, Transient
    from executors.python.job import Job
    from orchestrator.api import Orchestrator
    from schemas.actions import Action
    from schemas.attentions import Attention
    from schemas.errors import BideError
    from schemas.events import Entry, Event
    from schemas.inputs import Result
    from schemas.reports import Ask, Blocked, Failed, Planned, Ready, Report, Waiting
    from schemas.signals import Abilities, Signal, Verdict
    from schemas.tickets import Ticket

__all__ = [
    "Abilities",
    "Action",
    "Ask",
    "Attention",
    "BideError",
    "Blocked",
    "Entry",
    "Event",
    "Executor",
    "Failed",
    "Job",
    "LaunchError",
    "Orchestrator",
    "Outcome",
    "Planned",
    "Ready",
    "Refused",
    "Report",
    "Result",
    "Signal",
    "Ticket",
    "Transient",
    "Turn",
    "Verdict",
    "Waiting",
]

# Each name is imported when it is first used, so that a flow does not pay for loading the orchestrator.
_HOMES = {
    "evaluator.rules": ("Outcome",),
    "executors.protocol": ("Executor", "LaunchError", "Turn"),
    "executors.python.errors": ("Refused", "Transient"),
    "executors.python.job": ("Job",),
    "orchestrator.api": ("Orchestrator",),
    "schemas.actions": ("Action",),
    "schemas.attentions": ("Attention",),
    "schemas.errors": ("BideError",),
    "schemas.events": ("Entry", "Event"),
    "schemas.inputs": ("Result",),
    "schemas.reports": ("Ask", "Blocked", "Failed", "Planned", "Ready", "Report", "Waiting"),
    "schemas.signals": ("Abilities", "Signal", "Verdict"),
    "schemas.tickets": ("Ticket",),
}

for _name in ("schemas", "evaluator", "executors", "orchestrator"):
    _found = getattr(_find_spec(_name), "origin", None)
    if (
        not _found
        or _Path(_found).resolve().parents[1] != _Path(__file__).resolve().parents[1]
        or not _found.endswith("__init__.py")
    ):
        raise ImportError(
            f"Your module {_name!r} ({_found}) hides bide's own package of that name. "
            "Rename it, or move it into a package of yours."
        )

if not TYPE_CHECKING:
    from executors.loading import our_modules as _our_modules

    def __getattr__(name):
        for module, names in _HOMES.items():
            if name in names:
                with _our_modules():
                    return getattr(_import_module(module), name)
        raise AttributeError(f"module 'bide' has no attribute {name!r}")

    def __dir__():
        return __all__
