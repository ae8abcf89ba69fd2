"""The commands for running a project: its scheduler, its figures and its backups."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from orchestrator.ui.cli.commands.declare import always, command

if TYPE_CHECKING:
    from orchestrator.ui.cli.session import Session

commands = typer.Typer()


@command(commands, needs_terminal=always)
async def run(
    cli: "Session",
    until_idle: Annotated[bool, typer.Option("--until-idle", help="Exit once nothing is left to run.")] = False,
    slots: Annotated[
        int | None, typer.Option(min=1, max=10_000, metavar="N", help="How many turns run at once.")
    ] = None,
    detach: Annotated[bool, typer.Option("--detach", help="Keep running after this terminal closes.")] = False,
) -> None:
    """Run the scheduler."""
    from orchestrator.service.actors import person
    from orchestrator.ui.cli import scheduling
    from orchestrator.ui.display import views

    person()
    if detach:
        await scheduling.start_detached(cli, slots, until_idle)
        return
    await scheduling.run_scheduler(cli, slots, until_idle)
    counts = await cli.service.tickets.counts()
    holds = await cli.holds()
    cli.show({"phases": counts}, *holds, views.summary(counts))


@command(commands)
async def shutdown(cli: "Session") -> None:
    """Drain and end this host's schedulers."""
    from orchestrator.service.actors import person

    count = await cli.service.admin.shutdown(person())
    cli.show({"stopped": count}, "Shut down." if count else "No scheduler is running.")


@command(commands)
async def digest(
    cli: "Session",
    since: Annotated[str, typer.Option(metavar="WHEN", help="A duration ago, such as 12h, or a date.")] = "12h",
) -> None:
    """Say what landed, what waits, what failed, and what it cost."""
    from orchestrator.ui.display.digest import digest_screen

    found = await cli.service.digests.since(since)
    # The rest of the screen is for the command itself, the next step, a warning and the prompt.
    lines = digest_screen(found, cli.out.width, (cli.out.height if cli.out.is_terminal else 24) - 4)
    needs_a_person = any(item.attention for item in (*found.waiting, *found.failed))
    cli.show(found, *lines, *(["Next: bide inbox"] if needs_a_person else []))
    if any(item.phase != "idle" for item in found.running):
        await cli.warn_if_nothing_runs()


@command(commands, opens_project=False)
async def mcp(
    cli: "Session",
    allow_replies: Annotated[
        bool, typer.Option("--allow-replies", help="Let it show you a card in a dialog, where you reply.")
    ] = False,
) -> None:
    """Serve bide's tools to your own agent, over MCP."""
    from orchestrator.config.finding import find_project
    from orchestrator.service.actors import person
    from orchestrator.service.service import Service
    from orchestrator.ui.mcp.server import serve

    person()
    async with Service.open(find_project(cli.named_project)) as service:
        if cli.interactive:
            cli.warn("An agent should start this, as in: claude mcp add bide -- bide mcp\nCtrl-D ends it.")
        await serve(service, allow_replies)


@command(commands)
async def stats(
    cli: "Session",
    since: Annotated[str, typer.Option(metavar="WHEN", help="A duration ago, such as 7d, or a date.")] = "7d",
    until: Annotated[str, typer.Option(metavar="WHEN", help="The same. Now by default.")] = "0",
) -> None:
    """Show where time and interruptions went."""
    from orchestrator.ui.display.figures import figures
    from schemas.text.durations import time_ago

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
