"""Draws the attempts at one task side by side."""

from collections.abc import Sequence

from rich import box
from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from orchestrator.ui.display import diffs, views
from orchestrator.ui.display.terminal import plain
from schemas.reviews import evidence_of
from schemas.text.cutting import beginning
from schemas.tickets import Attempt

_NARROWEST_FOR_WORDS, _NARROWEST_FOR_A_DIFF, _LONGEST_SUMMARY = 24, 56, 1500


def name_of(attempt: Attempt) -> str:
    return f"{attempt.ticket}: {' '.join(filter(None, [attempt.executor, attempt.model]))}"


def _table(attempts: Sequence[Attempt]) -> Table:
    drawn = Table(box=box.MINIMAL, expand=True, show_edge=False, show_lines=True, pad_edge=False)
    for attempt in attempts:
        drawn.add_column(plain(name_of(attempt), "bold"), ratio=1, overflow="fold")
    return drawn


def _facts(attempt: Attempt) -> Text:
    size = attempt.work.changes.size() if attempt.work and attempt.work.changes else ""
    lines = [Text(attempt.phase, views.phase_style(attempt.phase)), Text(size), Text(views.usage(attempt.usage))]
    for fact in evidence_of(attempt.work) if attempt.work else ():
        lines.append(plain(f"{views.MARKS[fact.tone]} {fact.text}", views.TONES[fact.tone]))
    return Text("\n").join(line for line in lines if line)


def comparison(attempts: Sequence[Attempt]) -> Table:
    drawn = _table(attempts)
    drawn.add_row(*map(_facts, attempts))
    says = Text("It says: ", "dim")
    drawn.add_row(
        *(Text.assemble(says, plain(beginning(it.summary, _LONGEST_SUMMARY))) if it.summary else "" for it in attempts)
    )
    if any(it.attention for it in attempts):
        drawn.add_row(*(Text(f"bide approve {it.attention}" if it.attention else "", "cyan") for it in attempts))
    return drawn


def _in_rows(attempts: Sequence[Attempt], most: int) -> list[Sequence[Attempt]]:
    return [attempts[start : start + max(most, 1)] for start in range(0, len(attempts), max(most, 1))]


def side_by_side(attempts: Sequence[Attempt], console: Console) -> Text:
    """Those that do not fit across the terminal go below the others."""
    parts: list[RenderableType] = [comparison(row) for row in _in_rows(attempts, console.width // _NARROWEST_FOR_WORDS)]
    for row in _in_rows([it for it in attempts if it.diff], console.width // _NARROWEST_FOR_A_DIFF):
        drawn = _table(row)
        drawn.add_row(*(diffs.whole_diff(it.diff) for it in row))
        parts.append(drawn)
    lines = [line for part in parts for line in (*console.render_lines(part, pad=False), [])]
    return Text("\n").join(Text.assemble(*((it.text, it.style or "") for it in line)) for line in lines)
