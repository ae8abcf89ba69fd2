"""Submitting tickets, and looking at them."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass

import anyio

from orchestrator.lifecycle.state import TicketState
from orchestrator.lifecycle.view import queue_entry, view
from orchestrator.project import Project
from orchestrator.service import attempts
from orchestrator.service.actors import checked_text
from orchestrator.service.feed import wait_until
from orchestrator.store.store import Store
from schemas.actors import Actor
from schemas.attachments import Upload
from schemas.errors import BideError, suggest
from schemas.forms.typed import fold
from schemas.plans import dependencies_first
from schemas.text.cutting import beginning
from schemas.text.durations import time_ahead
from schemas.tickets import PHASES, Attempt, Facet, NewTicket, Scope, Ticket, TicketFilter
from schemas.values import JsonObject
from schemas.work import QueueEntry

_MOST_URGENT_FIRST = sorted(PHASES, key=lambda phase: (phase.startswith("ended"), phase in ("idle", "working/queued")))


@dataclass(frozen=True)
class Submission:
    """A ticket that somebody wants, before it has been checked."""

    fields: JsonObject
    """The fields of a `NewTicket`. The executor may be left out."""
    where: str = "The ticket"
    """What to call it in a refusal, such as the line of a file."""


class Tickets:
    def __init__(self, project: Project) -> None:
        self._project, self._reads = project, project.store.reads

    async def submit_one(
        self, fields: JsonObject, by: Actor, uploads: tuple[Upload, ...] = (), is_from_a_source: bool = False
    ) -> Ticket:
        """For a key that is known, the first ticket is returned, as `repeated`."""
        specs = await self._checked([Submission(fields)], lambda: None, is_from_a_source)
        (change,) = await self._project.store.submit(specs, by, uploads)
        return view(change.ticket, repeated=change.is_repeat)

    async def ask(self, question: str, fields: JsonObject, by: Actor, uploads: tuple[Upload, ...] = ()) -> Ticket:
        """A question that is too long for a title is the ticket's body."""
        question = checked_text(question, "The question").strip()
        title = beginning(question.splitlines()[0], 200)
        asked = {"title": title, "body": "" if title == question else question, "mode": "ask"}
        return await self.submit_one(fields | asked, by, uploads)

    async def submit_attempts(
        self,
        fields: JsonObject,
        by: Actor,
        executors: Sequence[str] = (),
        models: Sequence[str] = (),
        times: int = 1,
        uploads: tuple[Upload, ...] = (),
    ) -> list[Ticket]:
        """Add several attempts at one task: so many for each of the executors, or of the models, or of their pairs."""
        variants = attempts.variants(executors, models, times)
        keys = [fields.get("key") and f"{fields['key']}/attempt-{index + 1}" for index in range(len(variants))]
        submissions = [Submission(fields | it | {"key": key}) for it, key in zip(variants, keys, strict=True)]
        specs = await self._checked(submissions, lambda: None, False)
        attempts.require_workspaces_of_their_own(self._project.config.current(), specs)
        changes = await self._project.store.submit(specs, by, uploads, are_attempts=len(specs) > 1)
        return [view(change.ticket, repeated=change.is_repeat) for change in changes]

    async def compare(self, ticket: int) -> list[Attempt]:
        return await attempts.compare(self._project, ticket)

    async def submit_many(
        self,
        submissions: Sequence[Submission],
        by: Actor,
        on_checked: Callable[[], object] = lambda: None,
        uploads: tuple[Upload, ...] = (),
    ) -> list[tuple[int, bool]]:
        """Add all of these tickets, or none. Return each one's number, and whether its key was known already."""
        specs = await self._checked(submissions, on_checked, False)
        order = _dependencies_first(specs)
        made = await self._project.store.submit_many([specs[index] for index in order], by, uploads)
        return [result for _, result in sorted(zip(order, made, strict=True))]

    async def _checked(
        self, submissions: Sequence[Submission], on_checked: Callable[[], object], is_from_a_source: bool
    ) -> list[NewTicket]:
        config = self._project.config.current()
        only = submissions[0].fields.get("executor") if len(submissions) == 1 else None
        elsewhere = await self._project.executors_elsewhere(only)
        specs, now = [], self._project.clock()
        for submission in submissions:
            fields = submission.fields
            if isinstance(fields.get("at"), str):
                fields = fields | {"at": time_ahead(fields["at"], now, f"{submission.where}: at")}
            specs.append(config.new_ticket(fields, submission.where, elsewhere))
            if specs[-1].on:
                specs[-1] = await self._on_top_of_others(specs[-1], submission.where)
            on_checked()
        _refuse_clashing_keys(submissions, specs)
        await self._refuse_unknown_dependencies(submissions, specs)
        return await self._with_bases(submissions, specs, is_from_a_source)

    async def _on_top_of_others(self, spec: NewTicket, where: str) -> NewTicket:
        """Give it the repository and the base of the work that it is to start from."""
        for number in spec.on:
            other = await self._reads.ticket(number)
            cause = self._project.config.current().why_not_on(spec.executor, other.spec.executor, other.spec.repo)
            if other.spec.mode != "work":
                cause = f"it only {'plans so far' if other.spec.mode == 'plan' else 'answers a question'}"
            elif other.relatives.starts_from:
                cause = f"its work goes to its parent, ticket {other.relatives.parent}"
            elif spec.repo not in (None, other.spec.repo) or spec.base not in (None, other.base()):
                cause = "that is in another repository, or for another base"
            if cause:
                message = (
                    f"{where} cannot start from the work of ticket {number}: {cause}. Have it come after that one."
                )
                raise BideError("invalid_input", message)
            spec = spec.model_copy(update={"repo": other.spec.repo, "base": other.base()})
        return spec

    async def _refuse_unknown_dependencies(self, submissions: Sequence[Submission], specs: list[NewTicket]) -> None:
        if not any(spec.after for spec in specs):
            return
        last = await self._reads.last_ticket()
        for submission, spec in zip(submissions, specs, strict=True):
            for number in spec.after:
                if not 0 < number <= last:
                    message = f"{submission.where}: after: there is no ticket {number}."
                    raise BideError("not_found", message, remedy="list_tickets")

    async def _with_bases(
        self, submissions: Sequence[Submission], specs: list[NewTicket], is_from_a_source: bool
    ) -> list[NewTicket]:
        if not (self._project.config.current().has_worktrees or any(spec.base or spec.start_from for spec in specs)):
            return specs
        from orchestrator.landing.bases import Bases  # It needs git, which is slow to import.

        bases = Bases(self._project, is_unattended=is_from_a_source)
        return [await bases.give_one_to(spec, it.where) for it, spec in zip(submissions, specs, strict=True)]

    async def queue(self, scope: Scope | None = None) -> list[QueueEntry]:
        """Return what waits to land, branch by branch, in the order of each queue."""
        tickets = await self._reads.some(await self._project.store.queue.to_land())
        tickets.sort(key=lambda ticket: (ticket.spec.repo or "", ticket.base() or "", ticket.place_to_land()))
        return [
            queue_entry(ticket)
            for ticket in tickets
            if (ticket.run.landing or ticket.waits_in_the_queue())
            and (scope is None or scope.covers(ticket.spec.labels, ticket.spec.repo))
        ]

    async def fork(self, attention: str, by: Actor, key: str | None = None) -> Ticket:
        """Make a new ticket that stands at that Attention, open or not. The original is not changed."""
        from orchestrator.service.forks import fork  # It needs git, which is slow to import.

        by.require_person()
        change = await fork(self._project, attention, by, key)
        return view(change.ticket, repeated=change.is_repeat)

    async def show(self, ticket: int) -> Ticket:
        return await view_in_full(self._project, await self._reads.ticket(ticket))

    async def some(self, tickets: Collection[int]) -> list[Ticket]:
        return await views_of(self._project, await self._reads.some(tickets))

    async def page(
        self, wanted: TicketFilter, limit: int | None = None, after: int = 0, newest_first: bool = False
    ) -> list[Ticket]:
        """List tickets. `after` is the last ticket of the page before."""
        return await views_of(self._project, await self._reads.tickets(wanted, limit, after, newest_first))

    async def longest_waiting(self, wanted: TicketFilter, limit: int) -> list[Ticket]:
        numbers = await self._reads.finding.longest_waiting(wanted, limit)
        return sorted(await self.some(numbers), key=lambda ticket: numbers.index(ticket.id))

    async def numbers(self, wanted: TicketFilter) -> list[int]:
        return await self._reads.finding.numbers(wanted)

    async def running(self, limit: int) -> list[Ticket]:
        return await self.page(TicketFilter(phase="working", is_exact=True), limit)

    async def attachment(self, ticket: int, name: str) -> bytes:
        state = await self._reads.ticket(ticket)
        attached = {it.name: it for it in (*(state.run.work.attachments if state.run.work else ()), *state.attachments)}
        if name not in attached:
            raise BideError("not_found", f"Ticket {ticket} has no attachment {name!r}. {suggest(name, attached)}")
        return await self._reads.attached_file(attached[name].digest)

    async def numbers_by_phase(self, words: str = "") -> list[int]:
        """Return the numbers of all tickets that have these words, with those that need a person first.

        Within a phase the oldest comes first, but of those that have ended, the newest.
        """
        phases = await self._project.store.overview.phases()
        matches = await matcher(self._project.store, words)
        by_phase: dict[str, list[int]] = {phase: [] for phase in _MOST_URGENT_FIRST}
        for number, phase in phases:
            if matches(number, phase):
                by_phase[phase].append(number)
        return [
            number for phase, found in by_phase.items() for number in sorted(found, reverse=phase.startswith("ended"))
        ]

    async def family(self, ticket: int, limit: int) -> list[Ticket]:
        """Return the whole tree that a ticket is in, or nothing if it has neither a parent nor children."""
        family = (await self._reads.ticket(ticket)).relatives.family
        return await views_of(self._project, await self._reads.family(family.root, limit)) if family else []

    async def line_of(self, ticket: int) -> list[int]:
        """Return the ticket's number, its parent's, and so on up to the root."""
        parent = (await self._reads.ticket(ticket)).relatives.parent
        return [ticket, *(await self.line_of(parent) if parent else [])]

    async def children(self, ticket: int, limit: int | None) -> list[Ticket]:
        return await views_of(self._project, await self._reads.children(ticket, limit))

    async def counts(self) -> dict[str, int]:
        """Return how many tickets are in each phase."""
        return await self._reads.counts()

    async def counts_by(self, facet: Facet, wanted: TicketFilter) -> dict[str, int]:
        return await self._reads.finding.counts(wanted, facet)

    async def last_attention(self, ticket: int) -> str:
        """Return the id of the last Attention that a ticket opened, or of its first if it has had none."""
        return f"{ticket}.{(await self._reads.ticket(ticket)).counts.attentions or 1}"

    async def wait(self, ticket: int, timeout: float | None = None) -> Ticket:
        """Wait until the ticket needs a person or has ended. `timeout` is in seconds."""
        with anyio.move_on_after(timeout):
            return view(await wait_until(self._project.store, ticket, _needs_a_person_or_has_ended))
        raise BideError("timeout", f"Ticket {ticket} is still busy.", remedy="show", ticket=ticket)


def _needs_a_person_or_has_ended(ticket: TicketState) -> bool:
    return bool(ticket.outcome or ticket.pending.waits)


def _dependencies_first(specs: Sequence[NewTicket]) -> Sequence[int]:
    """Return the order in which to add them, so that each has a higher number than those that it comes after."""
    if not any(spec.after_keys for spec in specs):
        return range(len(specs))
    rows = defaultdict[str, list[int]](list)
    for index, spec in enumerate(specs):
        rows[spec.key or f"\0{index}"].append(index)
    try:
        keys = dependencies_first({key: specs[indexes[0]].after_keys for key, indexes in rows.items()})
    except ValueError as error:
        raise BideError("invalid_input", f"Nothing was added. {error}") from None
    return [index for key in keys for index in rows[key]]


def _refuse_clashing_keys(submissions: Sequence[Submission], specs: list[NewTicket]) -> None:
    """Two different tickets with one key would make one ticket, and the other would be lost without a word."""
    first_with: dict[str, int] = {}
    for index, spec in enumerate(specs):
        first = first_with.setdefault(spec.key, index) if spec.key else index
        if specs[first] != spec:
            raise BideError(
                "invalid_input",
                f"{submissions[index].where} ({spec.title}) differs from {submissions[first].where} "
                f"({specs[first].title}), but has the same key or url: {spec.key}. Give each its own key.",
            )


async def views_of(project: Project, tickets: list[TicketState]) -> list[Ticket]:
    could_be_held = any(not ticket.outcome and not ticket.pending.waits for ticket in tickets)
    holds = await project.holds() if could_be_held else []
    return [view(ticket, holds) for ticket in tickets]


async def view_in_full(project: Project, ticket: TicketState) -> Ticket:
    """Add what only git knows, which would take too long to find out for every ticket of a list."""
    (shown,) = await views_of(project, [ticket])
    has_landed = ticket.outcome == "succeeded" and ticket.lands() and ticket.changes() is not None
    if has_landed and not ticket.relatives.undone_by and project.store.queue.is_here(ticket.run.host):
        from orchestrator.landing.undo import reverted_by_hand  # It needs git, which is slow to import.

        with suppress(BideError):
            return shown.model_copy(update={"reverted_by_hand": await reverted_by_hand(project.folders, ticket)})
    return shown


Matcher = Callable[[int, str], bool]
"""Says whether a ticket, together with some more text about it, has all the words."""


async def matcher(store: Store, typed: str) -> Matcher:
    """A word counts if a search would find it, or if it is part of a label, an executor or a repository."""
    finding = store.reads.finding
    tickets_with = {
        word: {*await finding.numbers(TicketFilter(search=word, ended_too=True)), *await finding.named_by(word)}
        for word in fold(typed).split()
    }

    def matches(ticket: int, more: str) -> bool:
        return all(
            ticket in found or word in f"#{ticket} {more[:500].casefold()}" for word, found in tickets_with.items()
        )

    return matches
