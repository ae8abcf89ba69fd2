"""Runs a scheduler, either in this process or in one that outlives the terminal."""

import os
import signal
import subprocess
import sys
from collections.abc import Callable
from contextlib import nullcontext, suppress

import anyio
import anyio.abc

from orchestrator.service.actors import person
from orchestrator.service.service import Service
from orchestrator.sources import sources_for
from orchestrator.ui.cli.client import starting_variables
from orchestrator.ui.cli.live import LiveView
from orchestrator.ui.cli.session import Session
from schemas.errors import BideError

_SECONDS_OF_A_SHORT_RUN = 5
_LOG = "scheduler.log"


async def run_scheduler(cli: Session, slots: int | None, until_idle: bool) -> None:
    stop, view = anyio.Event(), LiveView(cli, await cli.service.feed.position())
    with view.on_screen():
        async with anyio.create_task_group() as tasks:
            await tasks.start(_stop_on_signals, cli, stop, tasks.cancel_scope.cancel)
            tasks.start_soon(view.follow, stop.set)
            tasks.start_soon(_keep_commands_warm, _SECONDS_OF_A_SHORT_RUN if until_idle else 0)
            await cli.service.admin.run(person(), sources_for(cli.service), stop, slots, until_idle)
            tasks.cancel_scope.cancel()
    await view.catch_up()


async def _keep_commands_warm(after: float) -> None:
    """Keep a warm process for commands until cancelled. It is then left to finish those that it is serving."""
    await anyio.sleep(after)
    command = [sys.executable, "-P", "-m", "orchestrator.ui.cli.warm"]
    while sys.platform == "linux":
        with suppress(OSError):
            process = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                cwd="/",
                env=starting_variables(),
                start_new_session=True,
            )
            with process.stdin or nullcontext():
                while process.poll() is None:
                    await anyio.sleep(1)
            if process.returncode == 0:
                continue  # bide has been upgraded.
        await anyio.sleep(60)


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


async def start_detached(cli: Session, slots: int | None, until_idle: bool) -> None:
    admin = cli.service.admin
    if running := await admin.schedulers(only_here=True):
        pid = running[0].pid
        cli.show({"pid": pid, "started": False}, f"A scheduler is already running (process {pid}).")
        return
    await admin.check_can_schedule()
    pid = await launch_detached(cli.service, slots, until_idle)
    cli.show(
        {"pid": pid, "started": True},
        f"The scheduler is running (process {pid}), and logs to {admin.data_folder / _LOG}",
        "End it with: bide shutdown",
    )


async def launch_detached(service: Service, slots: int | None = None, until_idle: bool = False) -> int:
    """Start a scheduler that has no terminal, and return its process id once it is at work."""
    folder, admin = service.folder, service.admin
    command = [sys.executable, "-P", "-m", "orchestrator.ui.cli.main", "run", "--project", str(folder)]
    if slots:
        command += ["--slots", str(slots)]
    if until_idle:
        command.append("--until-idle")
    log = admin.data_folder / _LOG
    with log.open("w") as file:
        child = subprocess.Popen(
            command, cwd=folder, stdin=subprocess.DEVNULL, stdout=file, stderr=file, start_new_session=True
        )
    while child.poll() is None and child.pid not in [scheduler.pid for scheduler in await admin.schedulers()]:
        await anyio.sleep(0.05)
    if child.returncode:
        raise BideError("invalid_config", f"The scheduler did not start. {log.read_text()[-2000:].strip()}")
    return child.pid
