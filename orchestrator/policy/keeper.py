"""Follows the project's policy as it is edited, and judges signals with it."""

import logging
import os
from dataclasses import replace
from pathlib import Path

from evaluator.evaluate import Evaluator, Judgement
from evaluator.guards import guard
from evaluator.policy import FILE, Policy, load_policy, version_of
from orchestrator.files import DATA, Stamp, read_text, replace_text, stamp
from orchestrator.policy.host import PythonHost
from schemas.errors import BideError
from schemas.signals import Signal, Verdict

log = logging.getLogger("bide")


class Judge:
    """One policy, its Python included."""

    def __init__(self, project: Path, policy: Policy) -> None:
        self.files = [project / target.rpartition(":")[0] for target in policy.python]
        sources = [file.read_bytes().hex() for file in self.files if file.is_file()]
        self.policy = replace(policy, version=version_of(policy.version, *sources)) if sources else policy
        self._evaluator = Evaluator(project, self.policy)
        self.python = PythonHost(project, policy.python)

    async def explain(self, signal: Signal) -> Judgement:
        asks_python = self.policy.python and signal.on not in ("pause", "stop")
        opinions = await self.python.ask(signal) if asks_python else []
        try:
            return self._evaluator.judge(signal, opinions)
        except (OSError, ValueError, RecursionError) as error:
            verdict = guard("policy-error", f"The signal could not be judged: {error}")
            return Judgement(verdict.model_copy(update={"policy": self.policy.version}), [], [verdict])


def read_policy(project: Path) -> str:
    return read_text(project / FILE, "invalid_config") if os.path.lexists(project / FILE) else ""


class PolicyKeeper:
    """A broken edit leaves the last good policy in force, across restarts too."""

    def __init__(self, project: Path) -> None:
        self._project = project
        self._file, self._last_good = project / FILE, project / DATA / "policy.last-good.toml"
        self._judge: Judge | None = None
        self._stamps: list[Stamp] = []

    async def judge(self, signal: Signal) -> Verdict:
        while True:
            judge = await self.current()
            judgement = await judge.explain(signal)
            # An edit may have replaced the policy while its Python was being asked.
            if judge is self._judge:
                return judgement.verdict

    async def judge_if_quick(self, signal: Signal) -> Verdict | None:
        """None where Python would have to be asked."""
        judge = await self.current()
        return None if judge.policy.python else (await judge.explain(signal)).verdict

    async def current(self) -> Judge:
        old = self._judge
        stamps = [stamp(file) for file in (self._file, *(old.files if old else ()))]
        if old and stamps == self._stamps:
            return old
        judge = self._judge = Judge(self._project, self._load())
        self._stamps = [stamps[0], *map(stamp, judge.files)]
        if old:
            if old.policy.version != judge.policy.version:
                log.info("The policy is now version %s.", judge.policy.version)
            await old.python.close()
        return judge

    def _load(self) -> Policy:
        kept = self._last_good.read_text(encoding="utf-8") if self._last_good.exists() else None
        try:
            text = read_policy(self._project)
            policy = load_policy(text)
        except BideError as error:
            if kept is None:
                raise
            log.warning("%s The last good policy stays in force.", error)
            return load_policy(kept)
        if text != kept:
            replace_text(self._last_good, text)
        return policy

    async def close(self) -> None:
        if self._judge:
            await self._judge.python.close()
