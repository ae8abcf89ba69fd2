"""Counts how the time of a period was spent, and what interrupted people during it."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime

from orchestrator.project import Project
from orchestrator.service.feed import Feed
from schemas.events import EventFilter
from schemas.values import JsonObject

_MOST_RULES = 10


@dataclass(frozen=True)
class Stats:
    since: datetime
    until: datetime
    finished: int
    outcomes: dict[str, int]
    interruptions: int
    interruptions_per_ticket: float | None
    """The average over the whole lives of the tickets that finished in the period."""
    waiting_seconds: float
    working_seconds: float
    executors: dict[str, JsonObject]
    rules: list[JsonObject]


async def stats(project: Project, since: datetime, until: datetime) -> Stats:
    store, outcomes = project.store, dict[int, str]()
    async for batch in Feed(project).read(0, EventFilter(types=("ended",), since=since)):
        outcomes |= {event.ticket: event.data["outcome"] for event in batch.events if event.at <= until}
    rules, of_finished, waiting = Counter[tuple[str, str]](), 0, 0.0
    async for attention in store.overview.attentions_until(until):
        waited = min(attention.closed_at or until, until) - max(attention.opened_at, since)
        waiting += max(waited.total_seconds(), 0)
        # A person who pauses a ticket has not been interrupted.
        if attention.on == "pause":
            continue
        if attention.ticket in outcomes:
            of_finished += 1
        if attention.opened_at >= since:
            rules[attention.rule, attention.on] += 1
    usage = await store.overview.usage(since, until)
    return Stats(
        since=since,
        until=until,
        finished=len(outcomes),
        outcomes=dict(Counter(outcomes.values())),
        interruptions=rules.total(),
        interruptions_per_ticket=of_finished / len(outcomes) if outcomes else None,
        waiting_seconds=waiting,
        working_seconds=sum(used.seconds for used in usage.values()),
        executors={name: used.model_dump(include={"tokens", "cost", "seconds"}) for name, used in usage.items()},
        rules=[
            {"rule": rule, "on": on, "interruptions": count} for (rule, on), count in rules.most_common(_MOST_RULES)
        ],
    )
