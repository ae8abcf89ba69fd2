"""Rewrites the reference in docs/commands.md from the commands themselves."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import typer.main

from orchestrator.ui.cli.main import app

PAGE = Path(__file__).parents[1] / "docs" / "commands.md"
MARK = "<!-- The rest is generated: python scripts/command_reference.py -->"
_ON_EVERY_COMMAND = ("json", "project")


def updated(page: str) -> str:
    sections = _sections("bide", typer.main.get_command(app))
    return "\n\n".join([page.partition(MARK)[0].rstrip(), MARK, *sections]) + "\n"


# Typer's command and parameter classes have moved between its versions, hence `Any`.
def _sections(name: str, command: Any) -> Iterator[str]:
    if hasattr(command, "commands"):
        for word, inner in command.commands.items():
            yield from _sections(f"{name} {word}", inner)
        return
    own = [parameter for parameter in command.params if parameter.name not in _ON_EVERY_COMMAND]
    arguments = [_spelling(parameter) for parameter in own if parameter.param_type_name == "argument"]
    yield f"### `{' '.join([name, *arguments])}`"
    yield command.help
    if own:
        rows = [f"| `{_spelling(parameter)}` | {parameter.help or ''} |" for parameter in own]
        yield "\n".join(["| Takes | Meaning |", "| --- | --- |", *rows])


def _spelling(parameter: Any) -> str:
    value: str = parameter.metavar or parameter.name.upper()
    if parameter.param_type_name == "argument":
        value += "..." if parameter.nargs == -1 else ""
        return value if parameter.required else f"[{value}]"
    flags = ", ".join([*parameter.opts, *parameter.secondary_opts])
    return flags if parameter.is_flag else f"{flags} {value}"


if __name__ == "__main__":
    PAGE.write_text(updated(PAGE.read_text(encoding="utf-8")), encoding="utf-8")
