"""A turn that checks the work that an executor called ready: the commit hooks, the commands, and then the reviewers."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext

from orchestrator.config.settings import Check
from orchestrator.lifecycle.commands import Checked
from orchestrator.turn.place.trials import results_on_the_base, run_check
from orchestrator.turn.running import RunningTurn
from orchestrator.turn.stages.evidence import examine, with_what_its_tests_notice
from orchestrator.turn.stages.hooks import run_hooks
from orchestrator.workspace.diffs import base_of, diff_text
from orchestrator.workspace.generated import Preparation
from schemas.text.cutting import beginning
from schemas.work import Changes, CheckResult

_TO_A_REVIEWER = """\
Review the work that the data describes: does it do what its ticket asked, and is it correct? Change nothing. \
Report ready, with the result {"passed": true or false, "findings": ["each thing that must change"]}."""


async def run_checks(turn: RunningTurn, checks: Mapping[str, Check]) -> Checked:
    run, place, worktree = turn.ticket.run, turn.workplace, turn.workplace.worktree()
    assert run.work is not None
    changes, newer, results = run.work.changes, None, []
    was_rebuilt = worktree and changes and changes.base not in (None, worktree.state.base)
    if worktree and (run.is_recheck or was_rebuilt):
        newer = await examine(turn, worktree, await worktree.snapshot())
        changes = newer[0]
    if worktree and changes:
        message = turn.ticket.squash_message() if turn.executor.on_accept == "squash" else None
        results = await run_hooks(place, worktree, changes, message)
        if results:
            # What a hook has reformatted is part of the work, as it would be part of a commit.
            newer = await examine(turn, worktree, await worktree.snapshot())
            changes = newer[0]
    results += await _compare_with_the_base(turn, checks, await _run_commands(turn, checks), changes)
    # Reviewers cost more than commands, so they see only work that has passed those, and that is new to them.
    if all(result.passed for result in results) and not (changes and changes.as_approved):
        for name in turn.executor.checks:
            if checks[name].executor:
                await _ask_for_a_review(turn, name, checks[name], changes)
    if changes and not turn.ticket.waits_on_a_connection():
        changes = await with_what_its_tests_notice(turn, changes, results)
    return Checked(tuple(results), newer, (changes.tests_notice, changes.why_tests_notice) if changes else None)


async def _run_commands(turn: RunningTurn, checks: Mapping[str, Check]) -> list[CheckResult]:
    results, location, worktree = [], turn.workplace.location, turn.workplace.worktree()
    git = worktree.git if worktree else None
    for name in turn.executor.checks:
        check = checks[name]
        if check.command:
            async with nullcontext() if location.kind == "project" else Preparation(location).building(git):
                results.append(await run_check(turn.workplace, name, check.command, check.timeout))
    return results


async def _compare_with_the_base(
    turn: RunningTurn, checks: Mapping[str, Check], results: Sequence[CheckResult], changes: Changes | None
) -> list[CheckResult]:
    """Add to each failure what the same check prints without the ticket's work, if it fails then too."""
    failing = {result.name: checks[result.name] for result in results if not result.passed}
    # A check that is still waiting for leave to connect has not had its chance.
    if not failing or not (changes and changes.base) or turn.ticket.waits_on_a_connection():
        return list(results)
    # A person who asks for the checks again may have mended something outside the repository.
    since = turn.project.clock() if turn.ticket.run.is_recheck else turn.ticket.created_at
    on_the_base = await results_on_the_base(turn.workplace, failing, changes.base, since, turn.project.clock)
    outputs = {name: result.output for name, result in on_the_base.items() if not result.passed}
    return [result.model_copy(update={"base_output": outputs.get(result.name)}) for result in results]


async def _ask_for_a_review(turn: RunningTurn, name: str, check: Check, changes: Changes | None) -> None:
    ticket, work, worktree = turn.ticket.spec, turn.ticket.run.work, turn.workplace.worktree()
    assert work is not None
    data = {"title": ticket.title, "body": ticket.body, "summary": work.summary, "result": work.result}
    if worktree and changes:
        base = changes.base or await base_of(worktree, changes.snapshot)
        data["diff"] = await diff_text(worktree, base, changes.snapshot)
    else:
        data["workspace"] = str(turn.workplace.location.folder)
    body = f"{_TO_A_REVIEWER}\n\n{check.instructions}".strip()
    fields = {
        "title": f"Review: {beginning(ticket.title, 400)}",
        "body": body,
        "executor": check.executor,
        "data": data,
    }
    await turn.spawn(fields, key=str(turn.ticket.run.offers), check=name)
