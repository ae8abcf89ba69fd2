"""The quick way of drawing a table gives what Rich's own way gives."""

import pytest
from rich.table import Table
from rich.text import Text

from orchestrator.ui.display import views
from orchestrator.ui.display.terminal import make_plain_console, one_line

USUAL = [
    ("1", Text("working", "cyan"), one_line("A short one"), one_line("")),
    (
        "20",
        "idle",
        one_line("你好，世界 " * 12, "dim"),
        Text.assemble(("+1 ", "green"), "-2", style="bold", no_wrap=True),
    ),
    ("300", Text("person/review", "bold yellow"), one_line("Long " * 30), one_line("ends in spaces   ")),
]


def characters(console, drawn):
    lines = console.render_lines(drawn, pad=False)
    return [[(it, None if it == " " else part.style or None) for part in line for it in part.text] for line in lines]


@pytest.mark.parametrize("more", [[], [("4", "idle", Text("Words that wrap " * 9), "")], [("5", "a\nb", "c\td", "")]])
def test_it_looks_the_same_at_every_width(more):
    quick = views.table("ID", "PHASE", "TITLE", "LATEST", wide=("TITLE", "LATEST"))
    usual = Table(*(column.copy() for column in quick.columns), box=None, pad_edge=False, header_style="dim")
    for row in USUAL + more:
        quick.add_row(*row)
        usual.add_row(*row)
    for width in range(1, 140):
        console = make_plain_console(width)
        assert characters(console, quick) == characters(console, usual), width
