"""Checks a stack of tickets together, and halves it until the first ticket that fails has been found.

The tip is the target branch as it stands, with none of the tickets. The stack is the tip with all of them merged in.
"""

from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import timedelta
from functools import partial

import anyio

from executors.protocol import LaunchError
from orchestrator.config.config import Config
from orchestrator.landing.stack import Stacked
from orchestrator.lifecycle.masking import for_people
from orchestrator.lifecycle.state import TicketState
from orchestrator.processes.reaper import Reaper
from orchestrator.project import Project
from orchestrator.turn.gate import judge_unasked
from orchestrator.turn.place.output import OutputBuffer
from orchestrator.turn.place.preparing import prepare_once
from orchestrator.turn.place.slot import Slot
from orchestrator.turn.place.trials import run_again_if_it_fails, run_check
from orchestrator.turn.place.workplace import Workplace, fail
from orchestrator.workspace.location import Location
from orchestrator.workspace.worktree import Worktree
from schemas.errors import BideError
from schemas.text.durations import roughly
from schemas.work import CheckResult

PREPARE = "prepare"
"""A `prepare` that fails counts as a check of this name."""
_TIME_TO_PREPARE = timedelta(hours=1)
Results = dict[str, CheckResult]
NewSlot = Callable[[], AbstractContextManager[Slot]]


@dataclass(frozen=True)
class BatchResult:
    """What the checks showed about a stack."""

    green: int
    """How many tickets, from the bottom of the stack, can land."""
    passes: tuple[CheckResult, ...] = ()
    """What the checks made of those."""
    failures: tuple[CheckResult, ...] = ()
    """What fails with the next ticket. If one has a `base_output`, it fails on the branch alone, and none can land."""


def settings_of(config: Config, ticket: TicketState) -> str:
    """Return what must be equal for two tickets to be checked together."""
    executor = config.executor_in(ticket.spec.executor, ticket.spec.repo)
    return executor.model_dump_json(include={"prepare", "copies", "checks", "env", "sandbox"})


def excuses(ticket: TicketState, names: Collection[str]) -> bool:
    """Say whether all of those checks were failing when a person accepted the work."""
    return (
        {*names} <= {check.name for check in ticket.run.work.checks if not check.passed} if ticket.run.work else False
    )


class Batch:
    def __init__(
        self, project: Project, stack: Sequence[Stacked], place: Location, reaper: Reaper, new_slot: NewSlot
    ) -> None:
        """`place` is where its workspaces are made, one after another."""
        self._project, self._stack, self._location = project, stack, place
        self._reaper, self._new_slot = reaper, new_slot
        config, first = project.config.current(), stack[0].ticket.spec
        self._executor = config.executor_in(first.executor, first.repo)
        checks = config.settings.checks
        self._checks = {name: checks[name] for name in self._executor.checks if checks[name].command}
        self._fail_on_the_tip: set[str] = set()
        """The names of the checks that fail with none of the tickets. No ticket is blamed for these."""
        self._shared_failures: Results = {}
        """The failures that the tip shares with the stack. Work lands in spite of them if it was accepted with them."""

    async def check(self) -> BatchResult:
        stack, tip = self._stack, self._stack[0].commits.before
        if not (self._checks or self._executor.prepare) or stack[-1].commits.after == tip:
            return BatchResult(len(stack))
        with self._new_slot() as slot:
            with_all = await self._run(slot, len(stack), twice=True)
            if not self._failures(with_all):
                return BatchResult(len(stack), tuple(with_all.values()))
            with_none = await self._run(slot, 0, twice=True)
            failing = {PREPARE, *(failure.name for failure in self._failures(with_all))}
            for failure in self._failures(with_none):
                self._fail_on_the_tip.add(failure.name)
                if failure.name in failing:
                    own = with_all.get(failure.name, failure)
                    self._shared_failures[failure.name] = own.model_copy(
                        update={"base_output": failure.output, "base": tip}
                    )
            if PREPARE in self._shared_failures or not all(excuses(it.ticket, self._shared_failures) for it in stack):
                return BatchResult(0, failures=tuple(self._shared_failures.values()))
            if not self._failures(with_all):
                return BatchResult(len(stack), tuple((with_all | self._shared_failures).values()))
            return await self._halve(slot, with_all)

    async def _halve(self, slot: Slot, with_all: Results) -> BatchResult:
        green, red = 0, len(self._stack)
        passes, failing = Results(), with_all
        while red - green > 1:
            middle = (green + red) // 2
            results = await self._run(slot, middle, twice=False)
            if self._failures(results):
                red, failing = middle, results
            else:
                green, passes = middle, results
        if failing is not with_all:
            again = await self._run(slot, red, twice=False)
            if not self._failures(again):
                flaky = {
                    it.name: it.model_copy(update={"passed": True, "is_flaky": True}) for it in self._failures(failing)
                }
                return BatchResult(red, tuple((again | flaky).values()))
            failing = again
        return BatchResult(green, tuple(passes.values()), self._failures(failing))

    def _failures(self, results: Results) -> tuple[CheckResult, ...]:
        return tuple(
            result for name, result in results.items() if not result.passed and name not in self._fail_on_the_tip
        )

    async def _run(self, slot: Slot, height: int, twice: bool) -> Results:
        """Run `prepare` and the checks in a fresh workspace, on the tip with so many of the tickets."""
        entry = self._stack[max(height - 1, 0)]
        commit, ticket = entry.commits.after if height else entry.commits.before, entry.ticket
        worktree = Worktree.for_a_trial(self._location, commit, self._executor.sandbox is not None, ticket.base())
        place = Workplace(
            location=self._location,
            executor=self._executor,
            executor_name=ticket.spec.executor,
            ticket=ticket.id,
            output=OutputBuffer(),
            reaper=lambda: self._reaper,
            worktree=lambda: worktree,
            ask_about_connection=partial(judge_unasked, self._project, [it.ticket for it in self._stack]),
            stop=fail,
            slot=slot,
        )
        await slot.take("heavy")
        async with place.thrown_away_afterwards(is_users_own=not height):
            prepared = await _prepare(place)
            if not prepared.passed and twice and (await _prepare(place)).passed:
                prepared = prepared.model_copy(update={"passed": True, "is_flaky": True})
            results = [prepared] if prepared.is_flaky or not prepared.passed else []
            for name, check in self._checks.items() if prepared.passed else ():
                assert check.command is not None
                if twice:
                    results.append(await run_again_if_it_fails(place, name, check))
                else:
                    results.append(await run_check(place, name, check.command, check.timeout))
        # One ticket's card must not show another's password.
        secrets = tuple(secret for it in self._stack for secret in it.ticket.secrets)
        return {it.name: it.model_copy(update={"output": for_people(it.output, secrets)}) for it in results}


async def _prepare(place: Workplace) -> CheckResult:
    output = f"It was ended at its time limit of {roughly(_TIME_TO_PREPARE)}."
    with anyio.move_on_after(_TIME_TO_PREPARE.total_seconds()):
        try:
            await prepare_once(place)
            return CheckResult(name=PREPARE, passed=True)
        except (BideError, LaunchError) as error:
            output = str(error).replace(" Correct that, then resume the ticket.", "")
    return CheckResult(name=PREPARE, passed=False, output=output)
