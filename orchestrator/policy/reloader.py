"""Follows the project's policy as it is edited, and judges signals with it."""

import logging
from collections.abc import Callable

from evaluator.policy import FILE, load_policy
from orchestrator.files import replace_text
from orchestrator.folders import Folders
from orchestrator.policy.loaded import LoadedPolicy, read_policy
from orchestrator.reloader import Reloader, warn_of_a_broken_edit
from schemas.errors import BideError
from schemas.signals import Signal, Verdict

log = logging.getLogger("bide")


class PolicyReloader:
    def __init__(self, folders: Folders) -> None:
        self._folders, self._last_good = folders, folders.data / "policy.last-good.toml"
        self._reloader = Reloader("policy", folders.project / FILE, self._load, lambda loaded: loaded.python_files)
        self._in_force = self._reloader.current()

    async def judge(self, signal: Signal) -> Verdict:
        while True:
            loaded = await self.current()
            judgement = await loaded.explain(signal)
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
