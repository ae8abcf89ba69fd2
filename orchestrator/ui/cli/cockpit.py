"""`bide` on a terminal: the cockpit. If this host has no scheduler, it starts one that outlives the terminal."""

import os
import signal

import anyio
import typer

from orchestrator.service.actors import person
from orchestrator.ui.cli.scheduling import launch_detached
from orchestrator.ui.cli.session import Session
from orchestrator.ui.cockpit.app import Cockpit
from schemas.errors import BideError


async def open_cockpit(cli: Session) -> None:
    person()
    await cli.service.admin.check_can_schedule()
    cockpit = Cockpit(cli.service)
    async with anyio.create_task_group() as starting, anyio.create_task_group() as watching:
        starting.start_soon(_see_to_a_scheduler, cli, cockpit)
        watching.start_soon(_leave_on_a_signal, cockpit)
        cli.warnings = cockpit.warn
        try:
            await cockpit.run_async()
        finally:
            cli.warnings = None
            watching.cancel_scope.cancel()
    if not os.isatty(1):
        # The terminal has gone, so writing to it would fail.
        cli.out.quiet = cli.err.quiet = True
    if unsent := cockpit.unsent_comments():
        cli.warn(unsent)
    if cockpit.return_code:
        raise typer.Exit(cockpit.return_code)


async def say_what_goes_on(cli: Session) -> None:
    """Tell a person who has left the cockpit what is left to do, and that a scheduler is still at it."""
    await cli.say_what_is_left()
    if running := await cli.service.admin.schedulers(only_here=True):
        cli.say(
            f"The scheduler is still running (process {running[0].pid}), so work goes on without you.",
            "See what it has done: bide digest",
            "End it with: bide shutdown",
        )


async def _see_to_a_scheduler(cli: Session, cockpit: Cockpit) -> None:
    """This is done only once, so that an open cockpit does not undo a `bide shutdown`."""
    try:
        if not await cli.service.admin.schedulers(only_here=True):
            await launch_detached(cli.service)
    except BideError as error:
        cli.warn(error.message)
    cockpit.expects_a_scheduler = True


async def _leave_on_a_signal(cockpit: Cockpit) -> None:
    with anyio.open_signal_receiver(signal.SIGTERM, signal.SIGHUP) as received:
        async for _ in received:
            cockpit.exit()
