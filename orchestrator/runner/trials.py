"""Tries `prepare` and the checks on one of the user's own commits, in a workspace that is then thrown away.

A check that fails there is no fault of any ticket's. The results are remembered, since many tickets share a base.
"""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path

from executors.protocol import LaunchError
from orchestrator.config.settings import Check
from orchestrator.files import replace_text
from orchestrator.runner.check_commands import run_check
from orchestrator.runner.preparing import prepare_once
from orchestrator.runner.workplace import Workplace
from orchestrator.workspace.worktree import Worktree
from schemas.errors import BideError
from schemas.work import CheckResult


async def try_check(place: Workplace, name: str, check: Check) -> CheckResult:
    """Run a check in a trial's workspace, and remember the result."""
    assert check.command is not None
    result = await run_check(place, name, check.command, check.timeout)
    if worktree := place.worktree():
        file = _file_for(place, check, worktree.state.base)
        file.parent.mkdir(exist_ok=True)
        replace_text(file, result.model_dump_json())
    return result


def _file_for(place: Workplace, check: Check, commit: str) -> Path:
    """The name covers every setting that the result depends on."""
    executor = place.executor
    settings = [commit, check.command, str(check.timeout), executor.prepare, executor.copies, executor.env]
    name = hashlib.sha256(json.dumps([*settings, repr(executor.sandbox)]).encode()).hexdigest()[:32]
    return place.location.folders.data / "base-checks" / f"{name}.json"


async def results_on_the_base(
    place: Workplace, checks: Mapping[str, Check], base: str, afresh: bool
) -> dict[str, CheckResult]:
    """Return how each check does on a ticket's base. One is left out if the base cannot even be prepared."""
    own = place.worktree()
    assert own is not None
    results = {}
    for name, check in checks.items():
        file = _file_for(place, check, base)
        if file.exists() and not afresh:
            results[name] = CheckResult.model_validate_json(file.read_bytes())
    untried = [name for name in checks if name not in results]
    if not untried:
        return results
    await place.end_processes()
    place.output.progress(f"Trying {', '.join(untried)} on the base commit, {base[:12]}")
    into = own.state.into
    trial = place.for_a_trial(Worktree.for_a_trial(place.location.for_a_trial(), base, own.sandboxed, into))
    is_users_own = into is not None and await own.repository.is_ancestor(base, f"refs/heads/{into}")
    try:
        async with trial.thrown_away_afterwards(is_users_own):
            await prepare_once(trial)
            for name in untried:
                results[name] = await try_check(trial, name, checks[name])
    except (BideError, LaunchError) as error:
        place.output.progress(f"The base commit could not be tried. {error}")
    return results
