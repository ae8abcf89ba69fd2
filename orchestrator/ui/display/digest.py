"""Draws a digest on one screen of a terminal."""

import math

from rich.cells import cell_len
from rich.text import Text

from orchestrator.ui.display.terminal import one_line
from schemas.digest import Digest, Item
from schemas.digest_lines import headline, notes_on, period_of, sections_of

_STYLES = {"waiting": "bold yellow", "failed": "bold red", "landed": "bold green", "running": "bold cyan"}
_BARS = "▁▂▃▄▅▆▇█"


def digest_screen(digest: Digest, width: int, height: int) -> list[Text]:
    """Return at most `height` lines, if that leaves room for the headings. None is wider than `width`."""
    top = [one_line(headline(digest), "bold"), Text.assemble((period_of(digest), "dim"), _spending_over_time(digest))]
    top += [one_line(note) for note in notes_on(digest)]
    sections = sections_of(digest, height - len(top) - 1)
    items = [item for section in sections for item in section.items]
    lines = [*top, Text()] if sections else top
    for section in sections:
        lines.append(one_line(section.heading, _STYLES.get(section.name, "bold")))
        lines += [_row(item, items, width) for item in section.items]
    for line in lines:
        line.truncate(width, overflow="ellipsis")
    return lines


def _spending_over_time(digest: Digest) -> Text:
    costs = [point.cost or 0 for point in digest.series]
    if not any(costs):
        return Text()
    bars = (_BARS[math.ceil(cost / max(costs) * (len(_BARS) - 1))] for cost in costs)
    return Text.assemble(("  cost ", "dim"), ("".join(bars), "cyan"))


def _id(item: Item) -> str:
    return item.attention or str(item.ticket)


def _row(item: Item, beside: list[Item], width: int) -> Text:
    """The columns are as wide as all the items `beside` it need."""
    start = Text(f"  {_id(item):<{max(len(_id(it)) for it in beside)}}  ")
    title = one_line(item.title)
    title.truncate(min(max(cell_len(it.title) for it in beside), width * 2 // 5), overflow="ellipsis", pad=True)
    cost = f"{item.cost:6.2f}" if item.cost else " " * 6 * any(it.cost for it in beside)
    kind = f"{item.kind}: " if item.kind not in (None, "failed") else ""
    row = Text.assemble(start, title, (cost, "dim"), "  ", one_line(kind + item.text, "dim"))
    row.rstrip()
    return row
