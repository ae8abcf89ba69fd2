"""Runs a scheduler in this process, until it is idle or a signal tells it to stop."""

import os
import signal
from collections.abc import Callable
from contextlib import suppress

import anyio
import anyio.abc

from orchestrator.service.actors import person
from orchestrator.sources import sources_for
from orchestrator.ui.cli.live import LiveView
from orchestrator.ui.cli.session import Session


async def run_scheduler(cli: Session, slots: int | None, until_idle: bool) -> None:
    stop, view = anyio.Event(), LiveView(cli, await cli.service.feed.position())
    with view.on_screen():
        async with anyio.create_task_group() as tasks:
            await tasks.start(_stop_on_signals, cli, stop, tasks.cancel_scope.cancel)
            tasks.start_soon(view.follow, stop.set)
            await cli.service.admin.run(person(), sources_for(cli.service), stop, slots, until_idle)
            tasks.cancel_scope.cancel()
    await view.catch_up()


async def until_told_to_stop() -> None:
    with anyio.open_signal_receiver(signal.SIGINT, signal.SIGTERM) as received:
        await anext(received)


async def _stop_on_signals(
    cli: Session, stop: anyio.Event, cancel: Callable[[], None], task_status: anyio.abc.TaskStatus[None]
) -> None:
    """The first signal lets the turns finish, and a second cancels them."""
    wanted = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # Under nohup it is ignored, and should stay so.
        wanted.append(signal.SIGHUP)
    with anyio.open_signal_receiver(*wanted) as received:
        task_status.started()
        async for number in received:
            if number == signal.SIGHUP:
                # The terminal has gone, so writing to it would fail.
                for stream in (1, 2):
                    os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
            elif stop.is_set():
                cancel()
            stop.set()
            with suppress(OSError):
                cli.warn("Stopping: running turns get a short grace. Ctrl-C again cancels them now.")
