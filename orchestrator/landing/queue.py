"""The queue of one target branch. Each round stacks what merges cleanly, checks it, and lands it or sends it back."""

import asyncio
import hashlib
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import anyio

from orchestrator.files import locked
from orchestrator.git_folders import common_folder_of
from orchestrator.landing.batch import PREPARE, Batch, BatchResult, NewSlot, excuses, settings_of
from orchestrator.landing.half_merged import put_all_back
from orchestrator.landing.stack import Conflict, Stacked, gained, put_on
from orchestrator.landing.target import InTheWay, advance, operation_on
from orchestrator.lifecycle.commands import InTheQueue, Landed, LeavesTheQueue, NotMerged
from orchestrator.lifecycle.draft import Stale
from orchestrator.lifecycle.state import Setback, TicketState
from orchestrator.processes.reaper import Reaper
from orchestrator.project import Project
from orchestrator.workspace.branches import NoBase, require_folder, tip_of_target
from orchestrator.workspace.diffs import paths_from_the_top
from orchestrator.workspace.git.merges import KeepBoth
from orchestrator.workspace.location import Location
from orchestrator.workspace.ownership import owns_folder
from orchestrator.workspace.worktree import Worktree
from schemas.errors import BideError
from schemas.work import CheckResult, QueueStatus

_SECONDS_TO_GATHER, _SECONDS_BETWEEN_LOOKS = 0.25, 1
_MOST_GATHERINGS = 12
_WORKTREES_AT_ONCE = 4


@dataclass(frozen=True)
class Target:
    repository: Path
    """The common git folder."""
    branch: str | None

    @classmethod
    def of(cls, project: Project, ticket: TicketState) -> "Target":
        return cls(common_folder_of(Location.of(project.folders, ticket).checkout), ticket.base())


@dataclass(frozen=True)
class _Settling:
    """A ticket that has been sent back, and that others may have to wait for."""

    ticket: TicketState
    setback: Setback


def _state_of(ticket: TicketState, tip: str) -> object:
    return tip, ticket.acceptance(), ticket.counts.attentions


class MergeQueue:
    def __init__(
        self, project: Project, target: Target, read: Callable[[], Awaitable[list[TicketState]]], new_slot: NewSlot
    ) -> None:
        """`read` returns the tickets in this queue as they are now, in its order."""
        self._project, self._target, self._read, self._new_slot = project, target, read, new_slot
        self._name = hashlib.sha256(ascii(target).encode()).hexdigest()[:8]
        self._reaper = Reaper(project.folders.data, 0, -int(self._name, 16))
        self._at_rest: object = None
        """The tip and the tickets with which the last round had nothing to do."""
        self._tickets: dict[int, TicketState] = {}
        self._failed_with_the_branch: dict[int, tuple[object, str]] = {}
        """For each ticket, the tip and the work with which it last failed as the branch alone does, and what failed."""

    async def run(self) -> None:
        """Go on until nothing more can be done. One scheduler of a host does that at a time."""
        async with locked(self._project.folders.data / f"queue-{self._name}.lock"):
            while True:
                self._tickets = {ticket.id: ticket for ticket in await self._gather()}
                free = [ticket for ticket in self._tickets.values() if ticket.is_free_to_land()]
                if not free or await self._is_paused() or not await self._round(free):
                    return

    async def _gather(self) -> list[TicketState]:
        """Approvals that are sent together arrive one by one, and should be checked together."""
        tickets = await self._read()
        for _ in range(_MOST_GATHERINGS):
            ages = [(self._project.clock() - ticket.place_to_land()[1]).total_seconds() for ticket in tickets]
            if not any(0 <= age < _SECONDS_TO_GATHER for age in ages):
                break
            await anyio.sleep(_SECONDS_TO_GATHER - max(min(ages), 0))
            tickets = await self._read()
        return tickets

    async def _is_paused(self) -> bool:
        return any(hold.cause == "pause" for hold in await self._project.holds())

    async def _round(self, free: list[TicketState]) -> bool:
        """Return whether another round may have more to do."""
        worktree, branch = self._worktree(free[0]), self._target.branch
        try:
            require_folder(worktree.location.source)
            tip = await tip_of_target(worktree.repository, branch)
        except BideError as error:
            await self._leave(free, NotMerged(error.message, cause="base" if isinstance(error, NoBase) else None))
            return False
        assert branch is not None
        if interrupted := [ticket for ticket in free if ticket.run.landing and ticket.run.landing.commits]:
            await self._recover(interrupted)
            return True
        if command := operation_on(worktree.location.checkout, branch):
            await self._mark(free, "branch_busy", f"the `git {command}` on {branch} to be finished or aborted")
            return False
        if self._at_rest == self._as_it_stands(tip):
            return False
        if stack := await self._stack(free, tip):
            await self._check_and_land(stack, tip)
        else:
            self._at_rest = self._as_it_stands(tip)
        return bool(stack)

    def _as_it_stands(self, tip: str) -> object:
        revisions = [(ticket.id, ticket.revision) for ticket in self._tickets.values()]
        return tip, revisions, self._project.config.current().settings.keep_both

    def _worktree(self, ticket: TicketState) -> Worktree:
        return Worktree.of(self._project.folders, ticket)

    # Stacking

    async def _stack(self, free: list[TicketState], tip: str) -> list[Stacked]:
        """Stack the work that can be checked together, and send back what conflicts with the tip itself."""
        config, stack, conflicts = self._project.config.current(), list[Stacked](), []
        landings = [(ticket, ticket.run.landing) for ticket in self._tickets.values()]
        settling = [_Settling(it, landing.setback) for it, landing in landings if landing and landing.setback]
        for ticket in await self._worth_trying(free, tip):
            if config.executor_in(ticket.spec.executor, ticket.spec.repo).on_accept not in ("merge", "squash"):
                await self._leave([ticket], None)
            elif stack and settings_of(config, ticket) != settings_of(config, stack[0].ticket):
                await self._mark([ticket], "queued")
            elif not await self._is_held_back(ticket, settling):
                worktree, top = self._worktree(ticket), stack[-1].commits.after if stack else tip
                try:
                    result = await put_on(top, ticket, worktree, self._keep_both(ticket))
                except BideError as error:
                    await self._leave([ticket], NotMerged(error.message))
                    continue
                if isinstance(result, Conflict):
                    conflicts.append((ticket, result))
                else:
                    stack.append(result)
        for ticket, conflict in conflicts:
            await self._settle_or_wait(ticket, conflict, stack, settling, tip)
        return stack

    def _keep_both(self, ticket: TicketState) -> KeepBoth:
        location = Location.of(self._project.folders, ticket)
        return KeepBoth(self._project.config.current().settings.keep_both, location.subfolder)

    def _paths(self, ticket: TicketState) -> set[str]:
        changes = ticket.changes()
        return paths_from_the_top(changes, Location.of(self._project.folders, ticket)) if changes else set()

    async def _worth_trying(self, free: list[TicketState], tip: str) -> list[TicketState]:
        """While the branch fails by itself, new work gets one try, since it may mend that. The rest waits.

        One of those that wait is then tried alone and comes to a person, so that somebody knows.
        """
        failed = {
            number: what
            for number, (state, what) in self._failed_with_the_branch.items()
            if number in self._tickets and state == _state_of(self._tickets[number], tip)
        }
        untried, waiting = [it for it in free if it.id not in failed], [it for it in free if it.id in failed]
        if waiting and not untried and not self._has_asked_about_the_branch():
            untried = [min(waiting, key=lambda ticket: getattr(ticket.changes(), "base", None) != tip)]
        for ticket in (ticket for ticket in waiting if ticket not in untried):
            await self._mark([ticket], "branch_fails", f"{failed[ticket.id]} to pass on {ticket.base()} itself")
        return untried

    def _has_asked_about_the_branch(self) -> bool:
        return any(ticket.asks_about_its_branch() for ticket in self._tickets.values())

    async def _is_held_back(self, ticket: TicketState, settling: list[_Settling]) -> bool:
        """Work waits if it would make another ticket's resolution conflict again."""
        for other in settling:
            shared = self._paths(ticket).intersection(other.setback.conflicts)
            if shared and not other.ticket.pending.waits:
                await self._wait_for(ticket, other.ticket, "settle its conflicts", shared)
                return True
        return False

    async def _settle_or_wait(
        self, ticket: TicketState, conflict: Conflict, stack: list[Stacked], settling: list[_Settling], tip: str
    ) -> None:
        """Those that touch the same files are settled one at a time, each once the one before has landed."""
        keep_both = self._keep_both(ticket)
        own = {path for path in self._paths(ticket) if not keep_both.covers(path)}.union(conflict.files)
        # One that is blocked, paused or has failed may never come back. One that waits for its review will.
        ahead = [
            it.ticket for it in settling if all(wait.attention.kind == "review" for wait in it.ticket.pending.waits)
        ]
        for other in (*(entry.ticket for entry in stack), *ahead):
            if shared := own & self._paths(other):
                await self._wait_for(ticket, other, "land", shared)
                return
        met = await gained(self._worktree(ticket).repository, ticket, tip, conflict.files)
        setback = Setback(tip=tip, conflicts=conflict.files, met=met)
        await self._leave([ticket], setback)
        settling.append(_Settling(ticket, setback))

    async def _wait_for(self, ticket: TicketState, other: TicketState, what: str, shared: set[str]) -> None:
        await self._mark([ticket], "conflicts", f"ticket {other.id} to {what}, since both change {min(shared)}")

    # Checking and landing

    async def _check_and_land(self, stack: list[Stacked], tip: str) -> None:
        project, tickets, branch = self._project, [entry.ticket for entry in stack], self._target.branch
        others = f", with {len(stack) - 1} more" if len(stack) > 1 else ""
        await self._mark(tickets, "checking", f"the checks on {branch} with its work{others}")
        place = Location(
            project.folders, "worktree", f"queue-{self._name}", self._worktree(tickets[0]).location.repo_path
        )
        # A scheduler that was killed may have left a check running there.
        await anyio.to_thread.run_sync(self._reaper.end_all)
        try:
            outcome = await self._unless_it_changes(stack, Batch(project, stack, place, self._reaper, self._new_slot))
        except (BideError, OSError) as error:
            await self._leave(tickets, NotMerged(f"The merge queue could not check the work. {error}"))
            return
        if outcome is None:
            await self._mark(tickets, "queued")
            return
        if any(failure.base_output is not None for failure in outcome.failures):
            await self._report_the_branch(tickets, outcome.failures, tip)
            return
        with anyio.CancelScope(shield=True):
            if outcome.green and not await self._land(stack[: outcome.green], outcome):
                return
        if outcome.failures:
            ticket, under = stack[outcome.green].ticket, stack[outcome.green].commits.before
            met = await gained(self._worktree(ticket).repository, ticket, under)
            await self._leave([ticket], Setback(tip=under, failures=outcome.failures, met=met), outcome.failures)

    async def _unless_it_changes(self, stack: list[Stacked], batch: Batch) -> BatchResult | None:
        """Give the checks up as soon as a ticket is taken back or the branch moves, since they would be for nothing."""
        git, checking = self._worktree(stack[0].ticket).repository, anyio.CancelScope()

        async def watch() -> None:
            while True:
                await anyio.sleep(_SECONDS_BETWEEN_LOOKS)
                with suppress(BideError):
                    now = {
                        (ticket.id, ticket.acceptance()) for ticket in await self._read() if ticket.is_free_to_land()
                    }
                    has_moved = await git.tip_of(self._target.branch or "") != stack[0].commits.before
                    if has_moved or any((it.ticket.id, it.ticket.acceptance()) not in now for it in stack):
                        checking.cancel()

        watching = asyncio.create_task(watch())
        try:
            with checking:
                return await batch.check()
            return None
        finally:
            watching.cancel()

    async def _report_the_branch(self, tickets: list[TicketState], failures: tuple[CheckResult, ...], tip: str) -> None:
        """One fix lets all of them land, so a person is asked about only one at a time."""
        names = [failure.name for failure in failures]
        if len(tickets) > 1 or self._has_asked_about_the_branch():
            for ticket in (ticket for ticket in tickets if not excuses(ticket, names)):
                self._failed_with_the_branch[ticket.id] = _state_of(ticket, tip), ", ".join(names)
            return
        self._failed_with_the_branch.pop(tickets[0].id, None)
        if PREPARE in names:
            reason = f"{self._target.branch} cannot be prepared. Correct that, then resume the ticket."
            await self._leave(tickets, NotMerged(f"{reason}\n{failures[0].base_output}", cause="branch"))
        else:
            await self._leave(tickets, Setback(tip=tip, failures=failures), failures)

    async def _land(self, stack: list[Stacked], outcome: BatchResult) -> bool:
        """Return whether they have landed. They have not if one was taken back, or the user has moved the branch."""
        tickets, branch = [entry.ticket for entry in stack], self._target.branch
        assert branch is not None
        if await self._is_paused():
            await self._mark(tickets, "queued")
            return False
        reason = f"{branch} to be moved on to its work"
        marks = [
            self._send(it.ticket, InTheQueue(it.ticket.acceptance(), "landing", reason, it.commits)) for it in stack
        ]
        has_landed, old, new = False, stack[0].commits.before, stack[-1].commits.after
        git = self._worktree(tickets[0]).repository
        try:
            if all(await asyncio.gather(*marks)):
                has_landed = old == new or await advance(self._project.folders.data, git, branch, old, new)
        except BideError as error:
            paths = error.paths if isinstance(error, InTheWay) else ()
            in_the_way = [ticket for ticket in tickets if not self._paths(ticket).isdisjoint(paths)]
            await self._leave(in_the_way or tickets, NotMerged(error.message))
        if has_landed:
            await self._finish(stack, outcome.passes)
        else:
            await self._mark(tickets, "queued")
        return has_landed

    async def _recover(self, tickets: list[TicketState]) -> None:
        """A scheduler ended between storing their commits and storing that the branch had moved, or had not."""
        await put_all_back(self._project.folders.data)
        git, landed = self._worktree(tickets[0]).repository, []
        for ticket in tickets:
            assert ticket.run.landing is not None and ticket.run.landing.commits is not None
            if await git.is_ancestor(ticket.run.landing.commits.after, f"refs/heads/{self._target.branch}"):
                landed.append(Stacked(ticket, ticket.run.landing.commits))
            else:
                await self._mark([ticket], "queued")
        with anyio.CancelScope(shield=True):
            await self._finish(landed, ())

    async def _finish(self, landed: Sequence[Stacked], checks: tuple[CheckResult, ...]) -> None:
        """Bring each worktree to what has landed, so that later work starts from there, and end its ticket."""
        few = anyio.Semaphore(_WORKTREES_AT_ONCE)
        checks = tuple(it if it.is_flaky or not it.passed else it.model_copy(update={"output": ""}) for it in checks)

        async def finish(entry: Stacked) -> None:
            ticket, commits = entry.ticket, entry.commits
            worktree, note, has_followed = self._worktree(ticket), None, False
            async with few:
                try:
                    if worktree.state.refs != "":
                        await worktree.repository("update-ref", worktree.ref(commits.after), commits.after)
                    is_free = owns_folder(ticket, worktree.location) and not worktree.lent_mark.exists()
                    if is_free and await worktree.exists():
                        note, has_followed = await worktree.go_back_to(commits.after), True
                except (BideError, OSError) as error:
                    note = f"Its worktree stays as it was. {error}"
            await self._send(
                ticket,
                LeavesTheQueue(ticket.acceptance(), Landed(commits, has_followed, entry.kept_both), checks, note),
            )

        await asyncio.gather(*(finish(each) for each in landed))

    # Writing to the tickets

    async def _send(self, ticket: TicketState, command: InTheQueue | LeavesTheQueue) -> bool:
        with suppress(Stale):
            self._tickets[ticket.id] = (await self._project.store.apply(ticket.id, command)).ticket
            return True
        return False

    async def _mark(self, tickets: Iterable[TicketState], status: QueueStatus, reason: str = "") -> None:
        landings = [(ticket, self._tickets[ticket.id].run.landing) for ticket in tickets]
        changed = [ticket for ticket, it in landings if it is None or (it.status, it.reason) != (status, reason)]
        await asyncio.gather(
            *(self._send(ticket, InTheQueue(ticket.acceptance(), status, reason)) for ticket in changed)
        )

    async def _leave(
        self, tickets: Iterable[TicketState], how: Setback | NotMerged | None, checks: tuple[CheckResult, ...] = ()
    ) -> None:
        await asyncio.gather(*(self._send(it, LeavesTheQueue(it.acceptance(), how, checks)) for it in tickets))
