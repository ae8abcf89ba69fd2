"""What a person does with a ticket's workspace: read its diff, take it over, and clear it away."""

import os
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, aclosing
from functools import partial
from pathlib import Path

import anyio

from executors.protocol import LaunchError
from executors.sandbox import SandboxSettings
from orchestrator.clearing import clear_away, why_not_prunable
from orchestrator.files import locked
from orchestrator.lifecycle.masking import for_people
from orchestrator.lifecycle.state import TicketState
from orchestrator.processes.reaper import Reaper
from orchestrator.project import Project
from orchestrator.sandbox.confinement import SandboxError
from orchestrator.sandbox.layers import make_real
from orchestrator.service.feed import wait_until
from orchestrator.service.replies import Replies
from orchestrator.service.reviews import lines_of
from orchestrator.turn.gate import judge_unasked
from orchestrator.turn.place.output import OutputBuffer
from orchestrator.turn.place.slot import Slot
from orchestrator.turn.place.visiting import run_for_a_person
from orchestrator.turn.place.workplace import Workplace, fail
from orchestrator.workspace.diffs import base_of, diff_text, paths_from_the_top
from orchestrator.workspace.generated import Preparation
from orchestrator.workspace.location import Location, tickets_with_workspaces
from orchestrator.workspace.ownership import owns_folder
from orchestrator.workspace.pruning import Manner, Pruned
from orchestrator.workspace.worktree import Worktree
from schemas.actors import Actor, Sender
from schemas.attachments import LARGEST, image_type
from schemas.controls import Pause
from schemas.diffs import read_diff
from schemas.errors import BideError
from schemas.tickets import TicketFilter
from schemas.work import Diff

_SECONDS_FOR_A_TURN_TO_END = 60


class Workspaces:
    def __init__(self, project: Project, replies: Replies) -> None:
        self._project, self._store, self._replies = project, project.store, replies

    def _location_here(self, ticket: TicketState) -> Location | None:
        """Return the ticket's workspace, if this host has it."""
        if ticket.run.setup is None or not self._store.queue.is_here(ticket.run.host):
            return None
        location = Location.of(self._project.folders, ticket)
        return (
            location
            if location.root.is_dir() and (location.kind == "project" or owns_folder(ticket, location))
            else None
        )

    async def _worktree_here(self, ticket: TicketState) -> Worktree | None:
        worktree = Worktree.of(self._project.folders, ticket) if ticket.run.worktree else None
        return worktree if worktree and self._location_here(ticket) and await worktree.exists() else None

    async def open_tickets_with_worktrees(self) -> list[TicketState]:
        """Return those whose worktree is on this host, and has no turn running in it."""
        tickets = await self._store.reads.tickets(TicketFilter())
        is_here = self._store.queue.is_here
        return [
            ticket for ticket in tickets if ticket.run.worktree and is_here(ticket.run.host) and not ticket.run.turn
        ]

    async def diff(self, number: int) -> Diff:
        """At a review, return the diff that the card shows. While the work goes on, it is that of the files now."""
        ticket = await self._store.reads.ticket(number)
        if not ticket.run.worktree:
            cause = 'its executor does not have workspace = "worktree"' if ticket.run.setup else "it has not started"
            raise BideError("invalid_input", f"Ticket {number} has no diff: {cause}.", remedy="show", ticket=number)
        is_settled = ticket.outcome == "succeeded" or any(wait.attention.work for wait in ticket.pending.waits)
        if ticket.forgotten and await self._store.reads.diff(number) is None:
            message = f"The files of ticket {number} may have a password that bide no longer knows, and cannot mask."
            raise BideError("invalid_input", f"{message} Open its workspace to read them.")
        is_settled = is_settled or bool(ticket.forgotten)
        if not is_settled and (worktree := await self._worktree_here(ticket)):
            git = worktree.git
            base = await base_of(worktree, await git.commit_of("MERGE_HEAD") or await git("rev-parse", "HEAD"))
            return Diff(whole=for_people(await diff_text(worktree, base, await worktree.files()), ticket.secrets))
        if not is_settled and self._store.queue.is_here(ticket.run.host):
            gone = Worktree.of(self._project.folders, ticket)
            if await gone.repository.commit_of(snapshot := gone.state.snapshot):
                text = await diff_text(gone, await base_of(gone, snapshot), snapshot)
                return Diff(whole=for_people(text, ticket.secrets))
        stored = await self._store.reads.diff(number) or Diff(whole="")
        return stored.model_copy(update={"since_review": None}) if ticket.outcome else stored

    async def lines(self, number: int, commit: str, path: str) -> list[str]:
        """Return all the lines of a file that its finished work changes. `commit` must be that work's snapshot."""
        ticket = await self._store.reads.ticket(number)
        changes, diff = ticket.changes(), await self._store.reads.diff(number)
        if not (changes and diff and commit == changes.snapshot):
            raise BideError("out_of_date", "The work has changed since that page was drawn. Open the ticket again.")
        shown = {file.path for text in (diff.whole, diff.since_review or "") for file in read_diff(text) if file.hunks}
        # A password that bide has forgotten could not be masked.
        lines = await lines_of(self._project, ticket, commit, path) if path in shown and not ticket.forgotten else None
        if lines is None:
            raise BideError("not_found", "No more of that file can be shown here. Open the ticket's workspace.")
        return [for_people(line, ticket.secrets) for line in lines]

    async def image(self, number: int, commit: str, path: str) -> tuple[bytes, str]:
        """Return an image that its finished work changes, from before or after that, with its media type."""
        ticket = await self._store.reads.ticket(number)
        changes, content = ticket.changes(), b""
        if changes and commit in (changes.base, changes.snapshot) and self._store.queue.is_here(ticket.run.host):
            worktree = Worktree.of(self._project.folders, ticket)
            if path in paths_from_the_top(changes, worktree.location):
                size = await worktree.repository.maybe("cat-file", "-s", f"{commit}:{path}")
                if size and int(size) <= LARGEST:
                    content = (await worktree.repository.attempt("cat-file", "blob", f"{commit}:{path}")).stdout
        if kind := image_type(content):
            return content, kind
        raise BideError("not_found", f"The work of ticket {number} has no such image on this host.")

    def _require_location(self, ticket: TicketState) -> Location:
        location = self._location_here(ticket)
        if location is None:
            cause = "it has been removed, or is on another host" if ticket.run.setup else "the ticket has not started"
            if ticket.run.has_done_without_a_folder:
                cause = "its flow runs inside another program, and needs none"
            message = f"Ticket {ticket.id} has no workspace here: {cause}."
            raise BideError("workspace_error", message, remedy="show", ticket=ticket.id)
        return location

    async def has_moved_since_prepare(self, number: int) -> bool:
        """Say whether what `prepare` installed may still name the path that the workspace used to have."""
        ticket = await self._store.reads.ticket(number)
        location, config = self._location_here(ticket), self._project.config.current()
        if location is None or ticket.spec.executor not in config.executors:
            return False
        has_prepare = config.executor_in(ticket.spec.executor, ticket.spec.repo).prepare is not None
        return has_prepare and Preparation(location).was_done_elsewhere

    async def run_in(
        self, by: Actor, number: int, command: Sequence[str], outside: bool, warn: Callable[[str], None]
    ) -> int:
        """Run a command in the ticket's workspace, and in its sandbox unless `outside`. Return its exit status."""
        by.require_person()
        ticket, config = await self._store.reads.ticket(number), self._project.config.current()
        location = self._require_location(ticket)
        is_confined = ticket.run.setup is not None and ticket.run.setup.sandboxed and not outside
        executor = config.executor_in(config.choose_executor(ticket.spec.executor), ticket.spec.repo)
        sandbox = (executor.sandbox or SandboxSettings()) if is_confined else None
        async with AsyncExitStack() as stack:
            if is_confined:
                with anyio.move_on_after(1) as waiting:
                    await stack.enter_async_context(locked(location.visit_lock))
                if waiting.cancelled_caught:
                    raise BideError(
                        "invalid_input",
                        f"Another command of yours is in the sandbox of ticket {number}. End that first.",
                    )
            ticket = await self._store.reads.ticket(number)
            if ticket.run.turn and ticket.run.setup and ticket.run.setup.sandboxed:
                message = f"Ticket {number} has a turn in its sandbox. Wait for that to end, or pause the ticket."
                raise BideError("invalid_input", message, remedy="show", ticket=number)
            worktree, output = await self._worktree_here(ticket), OutputBuffer()
            if not is_confined:
                await make_real(location)
            place = Workplace(
                location=location,
                executor=executor.model_copy(update={"sandbox": sandbox}),
                executor_name=ticket.spec.executor,
                ticket=number,
                output=output,
                reaper=lambda: Reaper(self._store.data, 0, os.getpid()),
                worktree=lambda: worktree,
                ask_about_connection=partial(judge_unasked, self._project, [ticket]),
                stop=fail,
                slot=Slot("ordinary"),
            )
            try:
                return await run_for_a_person(place, command)
            except (LaunchError, SandboxError, OSError) as error:
                raise BideError("workspace_error", f"{command[0]} could not be run. {error}") from None
            finally:
                for _, text in output.take_all().lines:
                    warn(text)

    async def take_over(self, by: Actor, number: int) -> tuple[Path, bool]:
        """Pause the ticket and wait until nothing runs in its workspace. Return that, and whether it was sandboxed."""
        by.require_person()
        ticket = await self._store.reads.ticket(number)
        location, setup = self._require_location(ticket), ticket.run.setup
        assert setup is not None
        if not ticket.outcome:
            await self._replies.control(Sender(by), number, Pause())
        # Only a scheduler can end a turn, so without one there is nothing to wait for.
        if await self._store.leases.alive():
            with anyio.move_on_after(_SECONDS_FOR_A_TURN_TO_END):
                await wait_until(self._store, number, lambda ticket: ticket.run.turn is None)
        if (await self._store.reads.ticket(number)).run.turn:
            message = (
                f"Ticket {number} is paused, but its last turn may still be running. Let a scheduler end it first."
            )
            raise BideError("timeout", message, remedy="start_a_scheduler")
        await self._worktree_here(ticket)
        await make_real(location)
        return location.folder, setup.sandboxed

    async def command_to_continue(self, number: int) -> str | None:
        """Return the line with which a person goes on with the ticket's own conversation by hand, if there is one."""
        ticket = await self._store.reads.ticket(number)
        executor, location = (
            self._project.config.current().executors.get(ticket.spec.executor),
            self._location_here(ticket),
        )
        if not (executor and location and ticket.run.setup):
            return None
        _, journal = await self._store.reads.inputs_and_journal(
            ticket, ticket.counts.inputs, ticket.counts.journal_start
        )
        home = location.home_folder if ticket.run.setup.sandboxed else None
        return executor.command_to_continue(number, journal, home)

    async def prune(
        self, by: Actor, dry_run: bool, only: int | None = None, force: bool = False
    ) -> AsyncIterator[Pruned]:
        """Remove the workspaces of ended tickets, except those that have work which exists nowhere else.

        With `force`, the workspace of the ticket `only` is removed whatever is in it.
        """
        by.require_person()
        if only is not None and (cause := why_not_prunable(self._project, await self._store.reads.ticket(only))):
            raise BideError("invalid_input", f"Ticket {only} {cause}", remedy="show", ticket=only)
        numbers = tickets_with_workspaces(self._project.folders) if only is None else [only]
        manner: Manner = "forced" if force and only is not None else "asked"
        async with aclosing(clear_away(self._project, numbers, manner, dry_run)) as results:
            async for pruned in results:
                yield pruned
