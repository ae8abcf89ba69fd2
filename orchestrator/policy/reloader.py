"""Follows the project's policy as it is edited, and judges signals with it."""

import logging
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from evaluator.evaluate import Evaluator, Judgement
from evaluator.guards import guard
from evaluator.policy import FILE, Policy, load_policy, version_of
from orchestrator.files import read_text, replace_text
from orchestrator.folders import Folders, usual_place_for_work
from orchestrator.policy.host import PythonHost
from orchestrator.reloader import Reloader, warn_of_a_broken_edit
from schemas.errors import BideError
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

    async def explain(self, signal: Signal, suspended: Mapping[str, str] = {}) -> Judgement:
        asks_python = self.policy.python and signal.on not in ("pause", "stop")
        return self.explain_with(signal, await self.python.ask(signal) if asks_python else [], suspended)

    def explain_with(self, signal: Signal, opinions: Sequence[Verdict], suspended: Mapping[str, str] = {}) -> Judgement:
        """`opinions` are those of the policy's Python."""
        try:
            return self._evaluator.judge(signal, opinions, suspended)
        except (OSError, ValueError, RecursionError) as error:
            verdict = guard("policy-error", f"The signal could not be judged: {error}")
            return Judgement(verdict.model_copy(update={"policy": self.policy.version}), [], [verdict])


def read_policy(project: Path) -> str:
    """Return the text of the project's policy, which is empty if it has none."""
    return read_text(project / FILE, "invalid_config") if os.path.lexists(project / FILE) else ""


log = logging.getLogger("bide")


class PolicyReloader:
    def __init__(self, folders: Folders) -> None:
        self._folders, self._last_good = folders, folders.data / "policy.last-good.toml"
        self._reloader = Reloader("policy", folders.project / FILE, self._load, lambda loaded: loaded.python_files)
        self._in_force = self._reloader.current()

    async def judge(self, signal: Signal, suspended: Mapping[str, str] = {}) -> Verdict:
        while True:
            loaded = await self.current()
            judgement = await loaded.explain(signal, suspended)
            # An edit may have replaced the policy while its Python was being asked.
            if loaded is self._in_force:
                return judgement.verdict

    def judge_of_the_moment(self) -> Callable[[Signal], Verdict] | None:
        """Return a function that judges at once, unless the policy has Python to ask or has just been edited."""
        loaded = self._reloader.current()
        if loaded is not self._in_force or loaded.policy.python:
            return None
        return lambda signal: loaded.explain_with(signal, []).verdict

    async def current(self) -> LoadedPolicy:
        old, new = self._in_force, self._reloader.current()
        if new is not old:
            self._in_force = new
            if old.policy.version != new.policy.version:
                log.info("The policy is now version %s.", new.policy.version)
            await old.python.close()
        return new

    def _load(self) -> LoadedPolicy:
        """The last good text is kept on disk, so that a restart after a broken edit does not lose the rules."""
        kept = self._last_good.read_text(encoding="utf-8") if self._last_good.exists() else None
        try:
            text = read_policy(self._folders.project)
            policy = load_policy(text)
        except BideError as error:
            if kept is None:
                raise
            warn_of_a_broken_edit("policy", error)
            return LoadedPolicy(self._folders, load_policy(kept))
        if text != kept:
            replace_text(self._last_good, text)
        return LoadedPolicy(self._folders, policy)

    async def close(self) -> None:
        await self._in_force.python.close()
