"""Runs a command as a check, and tries the checks on a ticket's base in a workspace that is then thrown away.

A check that fails on the base is no fault of any ticket's. Tickets that have the same base share one trial of it.
"""

import hashlib
import json
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from pathlib import Path

import anyio

from executors.protocol import LaunchError
from executors.sandbox import NO_NEEDS, Needs
from orchestrator.config.settings import Check
from orchestrator.files import locked, replace_text
from orchestrator.turn.place.preparing import prepare_once
from orchestrator.turn.place.workplace import Workplace
from orchestrator.workspace.git.remotes import accepted_tips
from orchestrator.workspace.worktree import Worktree
from schemas.errors import BideError
from schemas.text.durations import roughly
from schemas.values import Clock, Value
from schemas.work import CheckResult


async def run_check(
    place: Workplace, name: str, command: Sequence[str], timeout: timedelta, needs: Needs = NO_NEEDS
) -> CheckResult:
    # Where tickets share the project's folder, `slots` is what keeps a check from running beside another's work.
    if place.location.kind != "project":
        await place.slot.take("heavy")
    try:
        process = await place.start_command(command, needs)
    except LaunchError as error:
        return CheckResult(name=name, passed=False, output=str(error), was_cut_short=True)
    with anyio.move_on_after(timeout.total_seconds()):
        status = await process.wait()
        return CheckResult(name=name, passed=status == 0, output=process.tail())
    await process.end()
    output = f"{process.tail()}\nThe check was ended at its time limit of {roughly(timeout)}."
    return CheckResult(name=name, passed=False, output=output.strip(), was_cut_short=True)


async def run_again_if_it_fails(place: Workplace, name: str, check: Check) -> CheckResult:
    """Run a check, and once more if it fails. One that passes the second time has passed, and is marked as flaky."""
    assert check.command is not None
    first = await run_check(place, name, check.command, check.timeout)
    if first.passed:
        return first
    await place.end_processes()
    second = await run_check(place, name, check.command, check.timeout)
    return first.model_copy(update={"passed": True, "is_flaky": True}) if second.passed else second


_A_FAILURE_HOLDS_FOR = timedelta(minutes=15)


class _Trial(Value):
    result: CheckResult
    ended_at: datetime


def _file_for(place: Workplace, settings: object) -> Path:
    """The name covers every setting that the result depends on."""
    executor = place.executor
    key = json.dumps([settings, executor.prepare, executor.copies, executor.env, repr(executor.sandbox)])
    return place.location.folders.data / "trials" / hashlib.sha256(key.encode()).hexdigest()[:32]


async def results_on_the_base(
    place: Workplace, checks: Mapping[str, Check], base: str, since: datetime, clock: Clock
) -> dict[str, CheckResult]:
    """Return how each check does on a ticket's base. One is left out if the base cannot even be prepared.

    Results are remembered, and a pass is always reused. A failure may have been due to the machine, so it is reused
    only if it is recent and was found at `since` or later. Otherwise the check is run again.
    """
    files = {name: _file_for(place, [base, check.command, str(check.timeout)]) for name, check in checks.items()}

    def remembered() -> dict[str, CheckResult]:
        trials = {name: _Trial.model_validate_json(file.read_bytes()) for name, file in files.items() if file.exists()}
        oldest = max(since, clock() - _A_FAILURE_HOLDS_FOR)
        return {name: it.result for name, it in trials.items() if it.result.passed or it.ended_at >= oldest}

    if len(results := remembered()) == len(checks):
        return results
    await place.end_processes()
    place.slot.give_up()
    async with locked(_file_for(place, base).with_suffix(".lock")):
        results = remembered()
        for result in await try_on(place, {name: it for name, it in checks.items() if name not in results}, base):
            results[result.name] = result
            replace_text(files[result.name], _Trial(result=result, ended_at=clock()).model_dump_json())
    return results


async def try_on(
    place: Workplace, checks: Mapping[str, Check], base: str, called: str = "the base commit"
) -> list[CheckResult]:
    """Run the checks on that commit. There are no results if it cannot be prepared."""
    own = place.worktree()
    if not (own and checks):
        return []
    place.output.progress(f"Trying {', '.join(checks)} on {called}, {base[:12]}")
    into = own.state.into
    trial = place.for_a_trial(Worktree.for_a_trial(place.location.for_a_trial(), base, own.sandboxed, into))
    # A commit that is on the user's branch has no unaccepted work, so its `prepare` may reach any public host.
    is_users_own = any([await own.repository.is_ancestor(base, it) for it in await accepted_tips(own.repository, into)])
    try:
        async with trial.thrown_away_afterwards(is_users_own):
            await prepare_once(trial)
            results = [await run_again_if_it_fails(trial, name, check) for name, check in checks.items()]
    except (BideError, LaunchError) as error:
        place.output.progress(f"{called.capitalize()} could not be tried. {error}")
        return []
    for result in (result for result in results if result.is_flaky):
        place.output.progress(f"{result.name} is flaky: on {called} it failed, and then passed")
    return results
