"""Starting out."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from orchestrator.cli.commands.declare import command

if TYPE_CHECKING:
    from orchestrator.cli.session import Session

commands = typer.Typer()


@command(commands, opens_project=False)
async def init(
    cli: "Session",
    folder: Annotated[Path | None, typer.Argument(metavar="FOLDER", help="The current one by default.")] = None,
    unattended: Annotated[
        bool | None,
        typer.Option("--unattended/--no-unattended", help="Whether tests and read-only commands run without asking."),
    ] = None,
) -> None:
    """Write a working project."""
    from orchestrator.cli.starter import start_project

    start_project(cli, folder or cli.named_project or Path(), unattended)


@command(commands, opens_project=False)
async def demo(
    cli: "Session",
    folder: Annotated[Path | None, typer.Argument(metavar="FOLDER", help="A new scratch folder by default.")] = None,
) -> None:
    """Take the tour, with no key and no network."""
    from orchestrator.cli.demo import run_demo

    await run_demo(cli, folder or cli.named_project)
