"""A turn that runs the executor's checks on the work that it called ready."""

from collections.abc import Mapping

import anyio

from executors.protocol import LaunchError, Turn
from orchestrator.config import Check
from orchestrator.lifecycle.commands import Checked
from orchestrator.scheduler.handle import TurnHandle
from schemas.durations import roughly
from schemas.work import CheckResult


async def run_checks(turn: TurnHandle, checks: Mapping[str, Check]) -> Checked:
    return Checked(tuple([await _run(turn, name, checks[name]) for name in turn.executor.checks]))


async def _run(turn: Turn, name: str, check: Check) -> CheckResult:
    try:
        process = await turn.start_process(turn.locate(check.command))
    except LaunchError as error:
        return CheckResult(name=name, passed=False, output=str(error))
    with anyio.move_on_after(check.timeout.total_seconds()):
        status = await process.wait()
        return CheckResult(name=name, passed=status == 0, output=process.tail())
    await process.end()
    output = f"{process.tail()}\nThe check was ended at its time limit of {roughly(check.timeout)}."
    return CheckResult(name=name, passed=False, output=output.strip())
