"""Writes the phase table into docs/concepts.md."""

import re
from pathlib import Path

from orchestrator.lifecycle.phases import PHASES

PAGE = Path(__file__).parents[1] / "docs" / "concepts.md"


def current() -> str:
    rows = "".join(f"| `{name}` | {condition} |\n" for name, condition, _ in PHASES)
    table = f"<!-- phases -->\n| Phase | Holds when |\n| --- | --- |\n{rows}<!-- /phases -->"
    return re.sub(r"(?s)<!-- phases -->.*<!-- /phases -->", table, PAGE.read_text(encoding="utf-8"))


if __name__ == "__main__":
    PAGE.write_text(current(), encoding="utf-8")
