"""`bide` on a terminal: the cockpit, with a scheduler inside whenever this host has none."""

import signal
from contextlib import suppress

import anyio
import typer

from orchestrator.service.actors import person
from orchestrator.sources import sources_for
from orchestrator.ui.cli.scheduling import keep_commands_warm
from orchestrator.ui.cli.session import Session
from orchestrator.ui.cockpit.app import Cockpit
from schemas.errors import BideError


async def open_cockpit(cli: Session) -> None:
    person()
    await cli.service.admin.check_can_schedule()
    cockpit, stop = Cockpit(cli.service), anyio.Event()
    async with anyio.create_task_group() as tasks, anyio.create_task_group() as watching:
        tasks.start_soon(_schedule_if_nobody_else_does, cli, stop)
        watching.start_soon(keep_commands_warm, 2)
        watching.start_soon(_leave_on_a_signal, cockpit)
        cli.warnings = cockpit.warn
        try:
            await cockpit.run_async()
        finally:
            cli.warnings = None
            stop.set()
            watching.cancel_scope.cancel()
    if unsent := cockpit.unsent_comments():
        cli.warn(unsent)
    if cockpit.return_code:
        raise typer.Exit(cockpit.return_code)


async def _schedule_if_nobody_else_does(cli: Session, stop: anyio.Event) -> None:
    """Become this host's scheduler once it has none. After a `bide shutdown`, do not start again."""
    while not stop.is_set():
        with suppress(BideError):
            if not await cli.service.admin.schedulers(only_here=True):
                await cli.service.admin.run(person(), sources_for(cli.service), stop)
                if not stop.is_set():
                    cli.warn("The scheduler was shut down. Start one with `bide run --detach`.")
                return
        with anyio.move_on_after(2):
            await stop.wait()


async def _leave_on_a_signal(cockpit: Cockpit) -> None:
    with anyio.open_signal_receiver(signal.SIGTERM, signal.SIGHUP) as received:
        async for _ in received:
            cockpit.exit()
