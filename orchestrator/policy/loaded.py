"""One version of a policy, ready to judge signals."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from evaluator.evaluate import Evaluator, Judgement
from evaluator.guards import guard
from evaluator.policy import FILE, Policy, version_of
from orchestrator.files import read_text
from orchestrator.folders import Folders, usual_place_for_work
from orchestrator.policy.host import PythonHost
from schemas.signals import Signal, Verdict


class LoadedPolicy:
    """A policy's rules together with the process that runs its Python. Call `python.close` when done with it."""

    def __init__(self, folders: Folders, policy: Policy) -> None:
        project = folders.project
        self.python_files = [project / target.rpartition(":")[0] for target in policy.python]
        sources = [file.read_bytes().hex() for file in self.python_files if file.is_file()]
        self.policy = replace(policy, version=version_of(policy.version, *sources)) if sources else policy
        self._evaluator = Evaluator(project, self.policy, folders.work, (folders.data, usual_place_for_work()))
        self.python = PythonHost(project, policy.python)

    async def explain(self, signal: Signal) -> Judgement:
        asks_python = self.policy.python and signal.on not in ("pause", "stop")
        return self.explain_with(signal, await self.python.ask(signal) if asks_python else [])

    def explain_with(self, signal: Signal, opinions: Sequence[Verdict]) -> Judgement:
        """`opinions` are those of the policy's Python."""
        try:
            return self._evaluator.judge(signal, opinions)
        except (OSError, ValueError, RecursionError) as error:
            verdict = guard("policy-error", f"The signal could not be judged: {error}")
            return Judgement(verdict.model_copy(update={"policy": self.policy.version}), [], [verdict])


def read_policy(project: Path) -> str:
    """Return the text of the project's policy, which is empty if it has none."""
    return read_text(project / FILE, "invalid_config") if os.path.lexists(project / FILE) else ""
