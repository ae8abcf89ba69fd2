"""The commands that start and end a scheduler."""

from typing import TYPE_CHECKING, Annotated

import typer

from orchestrator.ui.cli.commands.declare import command

if TYPE_CHECKING:
    from orchestrator.ui.cli.session import Session

commands = typer.Typer()


@command(commands)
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
    from orchestrator.ui.cli import detached, foreground
    from orchestrator.ui.display import views

    person()
    if detach:
        await detached.start_detached(cli, slots, until_idle)
        return
    await foreground.run_scheduler(cli, slots, until_idle)
    counts = await cli.service.tickets.counts()
    holds = await cli.holds()
    cli.show({"phases": counts}, *holds, views.summary(counts))


@command(commands)
async def shutdown(cli: "Session") -> None:
    """Drain and end this host's schedulers."""
    from orchestrator.service.actors import person

    count = await cli.service.admin.shutdown(person())
    cli.show({"stopped": count}, "Shut down." if count else "No scheduler is running.")
