"""The two executors that run a flow: one in a child process, and one in the process that embeds bide."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pydantic import field_validator

from executors.interpreter import FLOW_COMMAND, PACKAGES
from executors.loading import split_target
from executors.protocol import Executor, LaunchError, Locate, Turn
from executors.python.flow import run_flow
from executors.sandbox import Needs
from executors.stdio import converse
from schemas.reports import Report


class Python(Executor):
    """Runs the flow that `target` names in a child process."""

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
        needs = Needs(project=True, programs=(Path(interpreter),), read=(*PACKAGES, *flow), is_a_flow=not self.python)
        command = [interpreter, *FLOW_COMMAND[1:], str(turn.project), self.target]
        # With a fixed seed, a set of texts has the same order on every turn.
        return await converse(turn, command, needs, {"PYTHONHASHSEED": self.env.get("PYTHONHASHSEED", "0")})


class Function(Executor):
    """Runs a flow that was handed to `Orchestrator.open`, in the caller's own process."""

    kind: str = "python"
    function: Callable[..., Any]

    def uses_its_folder(self) -> bool:
        """The function is not told of one, so only the commands around it could use it."""
        return bool(
            self.workspace != "directory" or self.checks or self.prepare or self.copies or self.on_accept != "keep"
        )

    async def run(self, turn: Turn) -> Report | None:
        return await run_flow(self.function, turn)
