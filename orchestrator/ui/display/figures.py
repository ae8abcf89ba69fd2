"""Draws the figures of `bide stats` for a terminal."""

from collections.abc import Iterator
from datetime import timedelta

from rich.console import RenderableType

from orchestrator.service.stats import Stats
from orchestrator.ui.display.terminal import one_line, plain
from orchestrator.ui.display.views import local, table
from schemas.text.durations import roughly


def figures(stats: Stats) -> Iterator[RenderableType]:
    outcomes = ", ".join(f"{count:,} {outcome}" for outcome, count in sorted(stats.outcomes.items(), reverse=True))
    yield plain(f"From {local(stats.since)} to {local(stats.until)}", "dim")
    finished = f"Finished       {stats.finished:,}"
    if outcomes:
        finished += f" ({outcomes})"
    yield finished
    interruptions = f"Interruptions  {stats.interruptions:,}"
    if stats.interruptions_per_ticket is not None:
        interruptions += f" (a ticket that finished had {stats.interruptions_per_ticket:.1f} on average)"
    yield interruptions
    if stats.reviews_per_landed_ticket is not None:
        yield f"Landed         {stats.landed:,} (with {stats.reviews_per_landed_ticket:.2f} reviews each on average)"
    waiting, working = _duration(stats.waiting_seconds), _duration(stats.working_seconds)
    yield f"Time           {waiting} waiting for people, {working} working"
    executors, rules = table("EXECUTOR", "WORKING", "TOKENS", "COST"), table("RULE", "ON", "INTERRUPTIONS")
    for name, used in stats.executors.items():
        executors.add_row(one_line(name), _duration(used["seconds"]), f"{used['tokens']:,}", f"{used['cost']:.2f}")
    for rule in stats.rules:
        rules.add_row(one_line(rule["rule"]), rule["on"], f"{rule['interruptions']:,}")
    accepting = table("RULE", "ACCEPTED", "SAMPLED", "REJECTED", "UNDONE", "NOW")
    for rule in stats.accepting_rules:
        counts = [f"{rule[count]:,}" for count in ("accepted", "sampled", "rejected", "undone")]
        accepting.add_row(one_line(rule["rule"]), *counts, "suspended" if rule["suspended"] else "trusted")
    for drawn in (executors, rules, accepting):
        if drawn.rows:
            yield ""
            yield drawn
    if any(rule["on"] in ("action", "ready") for rule in stats.rules):
        yield "\nRules for what you keep approving: bide policy suggest"


def _duration(seconds: float) -> str:
    return f"{seconds / 3600:,.1f}h" if seconds >= 3600 else roughly(timedelta(seconds=seconds))
