"""`bide stats`, drawn for a terminal."""

from collections.abc import Iterator
from datetime import timedelta

from rich.console import RenderableType

from orchestrator.service.stats import Stats
from orchestrator.ui.display.terminal import one_line, plain
from orchestrator.ui.display.views import local, table
from schemas.durations import roughly


def figures(stats: Stats) -> Iterator[RenderableType]:
    outcomes = ", ".join(f"{count:,} {outcome}" for outcome, count in sorted(stats.outcomes.items(), reverse=True))
    each = stats.interruptions_per_ticket
    yield plain(f"From {local(stats.since)} to {local(stats.until)}", "dim")
    yield f"Finished       {stats.finished:,}" + (f" ({outcomes})" if outcomes else "")
    yield f"Interruptions  {stats.interruptions:,}" + (
        "" if each is None else f" (a ticket that finished had {each:.1f} on average)"
    )
    yield f"Time           {_time(stats.waiting_seconds)} waiting for people, {_time(stats.working_seconds)} working"
    executors, rules = table("EXECUTOR", "WORKING", "TOKENS", "COST"), table("RULE", "ON", "INTERRUPTIONS")
    for name, used in stats.executors.items():
        executors.add_row(one_line(name), _time(used["seconds"]), f"{used['tokens']:,}", f"{used['cost']:.2f}")
    for rule in stats.rules:
        rules.add_row(one_line(rule["rule"]), rule["on"], f"{rule['interruptions']:,}")
    for drawn in (executors, rules):
        yield from ("", drawn) if drawn.rows else ()
    if any(rule["on"] == "action" for rule in stats.rules):
        yield "\nRules for what you keep approving: bide policy suggest"


def _time(seconds: float) -> str:
    return f"{seconds / 3600:,.1f}h" if seconds >= 3600 else roughly(timedelta(seconds=seconds))
