"""Where the time and the interruptions of a period went."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime

from orchestrator.store.store import Store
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
    """Over the whole lives of the tickets that finished in the period."""
    waiting_seconds: float
    working_seconds: float
    executors: dict[str, JsonObject]
    rules: list[JsonObject]


async def stats(store: Store, since: datetime, until: datetime) -> Stats:
    outcomes = {
        event.ticket: event.data["outcome"]
        async for _, event in store.reads.events(0, ["ended"], since)
        if event.at <= until
    }
    rules, of_finished, waiting = Counter[tuple[str, str]](), 0, 0.0
    async for attention in store.overview.attentions_until(until):
        waiting += max((min(attention.closed_at or until, until) - max(attention.opened_at, since)).total_seconds(), 0)
        # A person who pauses a ticket has not been interrupted.
        if attention.on != "pause":
            of_finished += attention.ticket in outcomes
            rules.update([(attention.rule, attention.on)] if attention.opened_at >= since else [])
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
