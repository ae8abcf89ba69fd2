"""Counts how the time of a period was spent, and what interrupted people during it."""

from collections import Counter, defaultdict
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
    landed: int
    reviews_per_landed_ticket: float | None
    accepting_rules: list[JsonObject]
    """For each rule, how much work was `accepted`, `sampled`, `rejected` and `undone`, and if it is `suspended`."""


async def stats(project: Project, since: datetime, until: datetime) -> Stats:
    store, outcomes = project.store, dict[int, str]()
    landed, reviews, by_rule = set[int](), 0, await _accepted_by_rules(project, since, until)
    async for batch in Feed(project).read(0, EventFilter(types=("ended",), since=since)):
        outcomes |= {event.ticket: event.data["outcome"] for event in batch.events if event.at <= until}
        landed |= {it.ticket for it in batch.events if it.at <= until and it.data.get("on_accept", "keep") != "keep"}
    rules, of_finished, waiting = Counter[tuple[str, str]](), 0, 0.0
    async for attention in store.overview.attentions_until(until):
        waited = min(attention.closed_at or until, until) - max(attention.opened_at, since)
        waiting += max(waited.total_seconds(), 0)
        # A person who pauses a ticket has not been interrupted.
        if attention.on == "pause":
            continue
        reviews += attention.kind == "review" and attention.ticket in landed
        if attention.sampled and attention.opened_at >= since:
            by_rule[attention.rule].update(sampled=1, rejected=attention.resolution == "rejected")
        if attention.ticket in outcomes:
            of_finished += 1
        if attention.opened_at >= since:
            rules[attention.rule, attention.on] += 1
    usage = await store.overview.usage(since, until)
    suspended = await store.holds.suspended_rules()
    return Stats(
        landed=len(landed),
        reviews_per_landed_ticket=reviews / len(landed) if landed else None,
        accepting_rules=[
            {"rule": name, "suspended": suspended.get(name)}
            | {count: int(by_rule[name][count]) for count in ("accepted", "sampled", "rejected", "undone")}
            for name in sorted({*by_rule, *suspended})
        ],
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


async def _accepted_by_rules(project: Project, since: datetime, until: datetime) -> defaultdict[str, Counter[str]]:
    """Count the tickets that each rule accepted in the period, and those of them that have been undone."""
    by_rule, accepted, undone = defaultdict[str, Counter[str]](Counter), dict[int, list[str]](), set[int]()
    async for batch in Feed(project).read(0, EventFilter(types=("noted",), since=since)):
        for event in batch.events:
            if "accepting" in event.data and event.at <= until:
                accepted[event.ticket] = event.data["accepting"]
            elif "undone_by" in event.data:
                undone.add(event.ticket)
    for ticket, rules in accepted.items():
        for rule in rules:
            by_rule[rule].update(accepted=1, undone=ticket in undone)
    return by_rule
