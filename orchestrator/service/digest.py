"""Gathers a digest: what ended in a period, what is open now, and how spending, reviews and landings went."""

import math
from collections import Counter
from collections.abc import Iterable
from datetime import datetime, timedelta

from orchestrator.project import Project
from orchestrator.service.feed import Feed
from orchestrator.service.tickets import views_of
from schemas.digest import Digest, Item, Point, Spent
from schemas.errors import BideError
from schemas.events import Event, EventFilter
from schemas.reviews import evidence_of
from schemas.text.cutting import beginning
from schemas.text.durations import time_ago
from schemas.tickets import Scope, Ticket, TicketFilter

_MINUTES_OF_STEPS = (1, 5, 15, 30, 60, 180, 360, 720)
_MOST_STEPS, _LONGEST_TEXT = 30, 200
_FAILED_AND_WAITING = ("person/failed", "person/delivery")
_UNDER_WAY = ("working", "working/queued", "idle")


class Digests:
    def __init__(self, project: Project) -> None:
        self._project, self._store = project, project.store

    async def since(self, start: str | timedelta | datetime, scope: Scope | None = None) -> Digest:
        """Return the digest up to now. Text is a duration such as `12h`, or a date."""
        now = self._project.clock()
        if isinstance(start, str):
            start = time_ago(start, "since", now)
        since = now - start if isinstance(start, timedelta) else start.astimezone(now.tzinfo)
        if since > now:
            raise BideError("invalid_input", "since: that is in the future. Give a duration such as 12h, or a date.")
        return await self.between(since, now, scope)

    async def between(self, since: datetime, until: datetime, scope: Scope | None = None) -> Digest:
        """The period includes `since` and leaves out `until`, so periods that follow each other share nothing."""
        # The open tickets are listed first. One that ends in between is then in both lists, and not in neither.
        open_now = await self._store.reads.finding.numbers(TicketFilter(scope=scope))
        events = await self._reviews_and_endings(since, until)
        states = await self._store.reads.some({*open_now, *(event.ticket for event in events)})
        tickets = {
            ticket.id: ticket
            for ticket in await views_of(self._project, states)
            if scope is None or scope.covers(ticket.labels, ticket.repo)
        }
        events = [event for event in events if event.ticket in tickets]
        landings = _latest_first(event for event in events if _is_a_landing(event))
        endings = _latest_first(event for event in events if event.type == "ended")

        def ended(phase: str) -> list[Item]:
            # A ticket that has been retried since is listed as it is now.
            still_so = [event for event in endings if tickets[event.ticket].phase == phase]
            return [_ended(tickets[event.ticket], event) for event in still_so if not _is_a_landing(event)]

        is_open = [_open(ticket) for ticket in tickets.values() if not ticket.phase.startswith("ended")]
        is_open.sort(key=lambda item: (item.at, item.ticket))
        spending = None if scope else await self._store.overview.spending(since, until)
        steps = _Steps(since, until)
        return Digest(
            since=since,
            until=until,
            waiting=[item for item in is_open if item.phase not in (*_FAILED_AND_WAITING, *_UNDER_WAY)],
            failed=[*(item for item in is_open if item.phase in _FAILED_AND_WAITING), *ended("ended/failed")],
            landed=[_ended(tickets[event.ticket], event) for event in landings],
            finished=ended("ended/succeeded"),
            stopped=ended("ended/cancelled"),
            running=[item for phase in _UNDER_WAY for item in is_open if item.phase == phase],
            holds=[] if scope else await self._project.holds_to_show(),
            cost=None if spending is None else round(sum(spent.cost for _, _, spent in spending), 6),
            executors=None if spending is None else _by_executor(spending),
            step_seconds=int(steps.length.total_seconds()),
            series=steps.series(spending, [event for event in events if event.type == "asked"], landings),
        )

    async def _reviews_and_endings(self, since: datetime, until: datetime) -> list[Event]:
        events = []
        async for batch in Feed(self._project).read(0, EventFilter(types=("asked", "ended"), since=since)):
            events += [it for it in batch.events if it.type == "ended" or it.data.get("kind") == "review"]
        return [event for event in events if event.at < until]


Spending = list[tuple[datetime, str, Spent]]


class _Steps:
    """Divides a period into a few equal steps. Spending is kept by the minute, so they begin on one."""

    def __init__(self, since: datetime, until: datetime) -> None:
        self._start = since.replace(second=0, microsecond=0)
        shortest = (until - self._start) / _MOST_STEPS
        lengths = (timedelta(minutes=minutes) for minutes in _MINUTES_OF_STEPS)
        self.length = next((it for it in lengths if it >= shortest), timedelta(math.ceil(shortest / timedelta(1))))
        self._count = max(math.ceil((until - self._start) / self.length), 1)

    def _step_of(self, moment: datetime) -> int:
        return (moment - self._start) // self.length

    def series(self, spending: Spending | None, reviews: list[Event], landings: list[Event]) -> list[Point]:
        costs = [0.0] * self._count
        for minute, _, spent in spending or ():
            costs[self._step_of(minute)] += spent.cost
        reviewed, landed = (Counter(self._step_of(event.at) for event in events) for events in (reviews, landings))
        return [
            Point(
                at=self._start + step * self.length,
                cost=None if spending is None else round(cost, 6),
                reviews=reviewed[step],
                landed=landed[step],
            )
            for step, cost in enumerate(costs)
        ]


def _by_executor(spending: Spending) -> dict[str, Spent]:
    totals: dict[str, Spent] = {}
    for _, executor, spent in spending:
        before = totals.get(executor, Spent(tokens=0, cost=0))
        totals[executor] = Spent(tokens=before.tokens + spent.tokens, cost=round(before.cost + spent.cost, 6))
    return totals


def _is_a_landing(event: Event) -> bool:
    return event.type == "ended" and event.data.get("on_accept", "keep") != "keep"


def _latest_first(events: Iterable[Event]) -> list[Event]:
    """Keep only the last of each ticket's events."""
    return sorted({event.ticket: event for event in events}.values(), key=lambda event: event.at, reverse=True)


def _ended(ticket: Ticket, event: Event) -> Item:
    reason = event.text.partition(": ")[2]
    if ticket.undone_by:
        reason = f"undone by ticket {ticket.undone_by}"
    elif ticket.phase == "ended/cancelled":
        reason = reason or f"by {event.by}"
    elif ticket.mode == "ask" and ticket.phase == "ended/succeeded":
        reason = ticket.summary
    return _item(ticket, event.at, reason or ticket.summary)


def _open(ticket: Ticket) -> Item:
    if not ticket.attentions:
        text = f"waits for {ticket.waiting_for}" if ticket.waiting_for else ticket.activity
        return _item(ticket, ticket.updated_at, text if ticket.waiting_for or ticket.phase == "working" else "queued")
    attention = ticket.attentions[0]
    text = f"MAY HAVE RUN: {attention.prompt}" if attention.may_have_run else attention.prompt
    if attention.work and attention.work.changes:
        worst_first = sorted(evidence_of(attention.work), key=lambda fact: (fact.tone != "bad", fact.tone == "good"))
        text = ", ".join([*(fact.brief for fact in worst_first if fact.brief), attention.work.changes.size()])
    return _item(ticket, attention.opened_at, text).model_copy(
        update={"attention": attention.id, "kind": attention.kind}
    )


def _item(ticket: Ticket, at: datetime, text: str) -> Item:
    return Item(
        ticket=ticket.id,
        title=ticket.title,
        phase=ticket.phase,
        executor=ticket.executor,
        repo=ticket.repo,
        at=at,
        text=beginning(" ".join(text[: 10 * _LONGEST_TEXT].split()), _LONGEST_TEXT),
        cost=round(ticket.usage.cost, 6),
    )
