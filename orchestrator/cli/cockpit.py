"""`bide` on a terminal: the cockpit, with a scheduler inside whenever this host has none."""

import signal
from contextlib import suppress

import anyio
import typer

from orchestrator.api.people import person
from orchestrator.cli.session import Session
from orchestrator.cockpit.app import Cockpit
from schemas.errors import BideError


async def open_cockpit(cli: Session) -> None:
    person(None)
    await cli.app.project.policy.current()
    cockpit, stop = Cockpit(cli.app), anyio.Event()
    async with anyio.create_task_group() as tasks, anyio.create_task_group() as watching:
        tasks.start_soon(_stand_in, cli, stop)
        watching.start_soon(_leave_on_a_signal, cockpit)
        cli.warnings = cockpit.warn
        try:
            await cockpit.run_async()
        finally:
            cli.warnings = None
            stop.set()
            watching.cancel_scope.cancel()
    if cockpit.return_code:
        raise typer.Exit(cockpit.return_code)


async def _stand_in(cli: Session, stop: anyio.Event) -> None:
    """One that `bide shutdown` has ended stays ended."""
    while not stop.is_set():
        with suppress(BideError):
            if not await cli.app.schedulers(here=True):
                await cli.app.run_until(stop)
                if not stop.is_set():
                    cli.warn("The scheduler was shut down. Start one with `bide run --detach`.")
                return
        with anyio.move_on_after(2):
            await stop.wait()


async def _leave_on_a_signal(cockpit: Cockpit) -> None:
    with anyio.open_signal_receiver(signal.SIGTERM, signal.SIGHUP) as received:
        async for _ in received:
            cockpit.exit()
