"""A flow in a child process, or in the caller's own."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pydantic import field_validator

from executors.interpreter import PACKAGES
from executors.protocol import Executor, LaunchError, Locate, Turn
from executors.python.flow import run_flow
from executors.python.loading import split_target
from executors.sandbox import Needs
from executors.stdio import converse
from schemas.reports import Report


class Python(Executor):
    target: str
    python: str | None = None

    @field_validator("target")
    @classmethod
    def _names_a_function(cls, target: str) -> str:
        split_target(target)
        return target

    def check_setup(self, project: Path, locate: Locate) -> str:
        source, _ = split_target(self.target)
        if source.endswith(".py") and not (project / source).is_file():
            raise LaunchError(f"{source} does not exist. Restore it, or correct the target.")
        return f"{self.target} on {locate([self.python or sys.executable])[0]}"

    async def run(self, turn: Turn) -> Report | None:
        interpreter = turn.locate([self.python])[0] if self.python else sys.executable
        source, _ = split_target(self.target)
        flow = [turn.project / source] if source.endswith(".py") else []
        needs = Needs(project=True, programs=(Path(interpreter),), read=(*PACKAGES, *flow))
        command = [interpreter, "-P", "-m", "bide._flow", str(turn.project), self.target]
        return await converse(turn, command, needs)


class Function(Executor):
    """A function handed to `Orchestrator.open`."""

    kind: str = "python"
    function: Callable[..., Any]

    async def run(self, turn: Turn) -> Report | None:
        return await run_flow(self.function, turn)
