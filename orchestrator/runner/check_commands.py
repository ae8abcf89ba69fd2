"""Runs one command as a check, within a time limit."""

from collections.abc import Sequence
from datetime import timedelta

import anyio

from executors.protocol import LaunchError
from executors.sandbox import NO_NEEDS, Needs
from orchestrator.config.settings import Check
from orchestrator.runner.workplace import Workplace
from schemas.durations import roughly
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
        return CheckResult(name=name, passed=False, output=str(error))
    with anyio.move_on_after(timeout.total_seconds()):
        status = await process.wait()
        return CheckResult(name=name, passed=status == 0, output=process.tail())
    await process.end()
    output = f"{process.tail()}\nThe check was ended at its time limit of {roughly(timeout)}."
    return CheckResult(name=name, passed=False, output=output.strip())


async def run_until_it_is_sure(place: Workplace, name: str, check: Check) -> CheckResult:
    """One failure may be chance, so a check that fails is run once more."""
    assert check.command is not None
    first = await run_check(place, name, check.command, check.timeout)
    if first.passed:
        return first
    await place.end_processes()
    second = await run_check(place, name, check.command, check.timeout)
    return first.model_copy(update={"passed": True, "is_flaky": True}) if second.passed else second
