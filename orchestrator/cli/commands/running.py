"""Starting and ending the scheduler."""

from typing import TYPE_CHECKING, Annotated

import typer

from orchestrator.cli.commands.declare import command

if TYPE_CHECKING:
    from orchestrator.cli.session import Session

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
    from orchestrator.api.people import person
    from orchestrator.cli import scheduling
    from orchestrator.display import views

    person(None)
    if detach:
        await scheduling.start_detached(cli, slots, until_idle)
        return
    await scheduling.run_scheduler(cli, slots, until_idle)
    counts = await cli.app.project.store.reads.counts()
    holds = [hold.describe() for hold in await cli.app.project.holds()]
    cli.show({"phases": counts}, *holds, views.summary(counts))


@command(commands)
async def shutdown(cli: "Session") -> None:
    """Drain and end this host's schedulers."""
    count = await cli.app.shutdown()
    cli.show({"stopped": count}, "Shut down." if count else "No scheduler is running.")
