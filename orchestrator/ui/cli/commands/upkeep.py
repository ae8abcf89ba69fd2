"""The commands for figures and backups."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from orchestrator.ui.cli.commands.declare import command

if TYPE_CHECKING:
    from orchestrator.ui.cli.session import Session

commands = typer.Typer()


@command(commands)
async def stats(
    cli: "Session",
    since: Annotated[str, typer.Option(metavar="WHEN", help="A duration ago, such as 7d, or a date.")] = "7d",
    until: Annotated[str, typer.Option(metavar="WHEN", help="The same. Now by default.")] = "0",
) -> None:
    """Show where time and interruptions went."""
    from orchestrator.ui.display.figures import figures
    from schemas.durations import time_ago

    start, end = time_ago(since, "--since"), time_ago(until, "--until")
    if start > end:
        raise typer.BadParameter("--since is later than --until.")
    found = await cli.service.admin.stats(start, end)
    cli.show(found, *figures(found))


@command(commands)
async def backup(cli: "Session", file: Annotated[Path, typer.Argument(help="A new file.")]) -> None:
    """Save the database as it is at one moment, even while it is in use."""
    from orchestrator.service.actors import person

    count = await cli.service.admin.back_up(person(), file)
    cli.show({"file": str(file.resolve()), "tickets": count}, f"Saved {count:,} tickets in {file}.")
