"""A turn that runs the executor's checks on the work that it called ready."""

from collections.abc import Mapping

import anyio

from executors.protocol import LaunchError
from orchestrator.config.settings import Check
from orchestrator.lifecycle.commands import Checked
from orchestrator.runner.running import RunningTurn
from orchestrator.workspace.diffs import base_of, diff_of
from schemas.durations import roughly
from schemas.work import CheckResult

_TO_A_REVIEWER = """\
Review the work that the data describes: does it do what its ticket asked, and is it correct? Change nothing. \
Report ready, with the result {"passed": true or false, "findings": ["each thing that must change"]}."""


async def run_checks(turn: RunningTurn, checks: Mapping[str, Check]) -> Checked:
    """Reviewers cost more than commands, so they see only work that has passed those."""
    results = await run_commands(turn, checks)
    for name in turn.executor.checks if all(result.passed for result in results) else ():
        if checks[name].executor:
            await _ask_for_a_review(turn, name, checks[name])
    return Checked(results)


async def run_commands(turn: RunningTurn, checks: Mapping[str, Check]) -> tuple[CheckResult, ...]:
    return tuple([await _run(turn, name, checks[name]) for name in turn.executor.checks if checks[name].command])


async def _ask_for_a_review(turn: RunningTurn, name: str, check: Check) -> None:
    ticket, work, worktree = turn.ticket.spec, turn.ticket.run.work, turn.workplace.worktree()
    assert work is not None
    data = {"title": ticket.title, "body": ticket.body, "summary": work.summary, "result": work.result}
    if worktree and work.changes:
        data["diff"] = (
            await diff_of(worktree, await base_of(worktree, work.changes.snapshot), work.changes.snapshot)
        ).whole
    else:
        data["workspace"] = str(turn.workplace.folder)
    body = f"{_TO_A_REVIEWER}\n\n{check.instructions}".strip()
    fields = {"title": f"Review: {ticket.title:.400}", "body": body, "executor": check.executor, "data": data}
    await turn.spawn(fields, key=str(turn.ticket.run.offers), check=name)


async def _run(turn: RunningTurn, name: str, check: Check) -> CheckResult:
    assert check.command is not None
    try:
        process = await turn.workplace.start_command(check.command)
    except LaunchError as error:
        return CheckResult(name=name, passed=False, output=str(error))
    with anyio.move_on_after(check.timeout.total_seconds()):
        status = await process.wait()
        return CheckResult(name=name, passed=status == 0, output=process.tail())
    await process.end()
    output = f"{process.tail()}\nThe check was ended at its time limit of {roughly(check.timeout)}."
    return CheckResult(name=name, passed=False, output=output.strip())
