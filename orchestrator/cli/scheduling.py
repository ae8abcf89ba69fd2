"""`bide run`: the scheduler, with what is happening shown live on a terminal and as lines in a pipe."""

import os
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress

import anyio
import anyio.abc
from rich.console import Group, RenderableType
from rich.live import Live
from rich.text import Text

from orchestrator.cli.session import Session
from orchestrator.display import views
from orchestrator.display.terminal import plain
from orchestrator.files import DATA
from orchestrator.lifecycle.view import view
from orchestrator.store.changes import Alarm
from schemas.errors import BideError
from schemas.events import EventType

_QUIET: tuple[EventType, ...] = ("printed", "judged")
_MOST_RUNNING = 12
_LONGEST_LINE = 150


async def run_scheduler(cli: Session, slots: int | None, until_idle: bool) -> None:
    stop, feed = anyio.Event(), _Feed(cli, await cli.app.project.store.reads.last_position())
    live = Live(console=cli.out, transient=True, auto_refresh=False) if sys.stdout.isatty() and not cli.json else None
    with _showing(cli, live) if live else nullcontext():
        async with anyio.create_task_group() as tasks:
            await tasks.start(_stop_on_signals, cli, stop, tasks.cancel_scope.cancel)
            tasks.start_soon(feed.follow, live, stop)
            await cli.app.run_until(stop, slots, until_idle)
            tasks.cancel_scope.cancel()
    await feed.catch_up()


async def until_told_to_stop() -> None:
    with anyio.open_signal_receiver(signal.SIGINT, signal.SIGTERM) as received:
        await anext(received)


@contextmanager
def _showing(cli: Session, live: Live) -> Iterator[None]:
    """Warnings go through the live display's console, or its next refresh would erase them."""
    errors = cli.err
    cli.err = cli.out if sys.stderr.isatty() else errors
    try:
        with live:
            yield
    finally:
        cli.err = errors


async def _stop_on_signals(
    cli: Session, stop: anyio.Event, cancel: Callable[[], None], task_status: anyio.abc.TaskStatus[None]
) -> None:
    # Under nohup, a hang-up is not meant for us.
    wanted = [s for s in (signal.SIGHUP,) if signal.getsignal(s) != signal.SIG_IGN]
    with anyio.open_signal_receiver(signal.SIGINT, signal.SIGTERM, *wanted) as received:
        task_status.started()
        async for number in received:
            if number == signal.SIGHUP:
                for stream in (1, 2):
                    os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
            elif stop.is_set():
                cancel()
            stop.set()
            with suppress(OSError):
                cli.warn("Stopping: running turns get a short grace. Ctrl-C again cancels them now.")


class _Feed:
    def __init__(self, cli: Session, position: int) -> None:
        self._cli, self._position = cli, position
        self._counted: tuple[int, dict[str, int]] = -1, {}

    async def follow(self, live: Live | None, stop: anyio.Event) -> None:
        alarm = Alarm()
        with self._cli.app.project.store.changes.listen(alarm.ring):
            while True:
                # The scheduler reports a failing store. A terminal that has gone is followed by a hang-up.
                with suppress(BideError, OSError):
                    await self.catch_up()
                    if live:
                        live.update(await self._status(), refresh=True)
                if self._cli.out.quiet:  # The pipe's reader has gone.
                    stop.set()
                await anyio.sleep(0.1)
                await alarm.sleep()

    async def catch_up(self) -> None:
        lines = []
        async for position, event in self._cli.app.project.store.reads.events(self._position, but=_QUIET):
            self._position = position
            # The `asked` line that follows says the same.
            if event.type == "reported" and event.text.startswith(("ask", "blocked")):
                continue
            whole = event.text.strip()
            start = whole.partition("\n")[0][:_LONGEST_LINE]
            brief = event.model_copy(update={"text": whole if start == whole else f"{start}…"})
            lines.append(views.event_line(brief, self._cli.out, with_ticket=True))
        if lines:
            self._cli.say(Text("\n").join(lines))

    async def _status(self) -> RenderableType:
        app = self._cli.app
        running = await app.project.store.reads.tickets(["working"], limit=_MOST_RUNNING)
        parts: list[RenderableType] = [Text()]
        if running:
            parts.append(views.ticket_table([view(ticket) for ticket in running], self._cli.out.width))
        parts += [plain(hold.describe(), "yellow") for hold in await app.project.holds()]
        if self._counted[0] != (position := await app.project.store.reads.last_position()):
            self._counted = position, await app.project.store.reads.counts()
        return Group(*parts, views.summary(self._counted[1]), plain("Ctrl-C stops the scheduler.", "dim"))


async def start_detached(cli: Session, slots: int | None, until_idle: bool) -> None:
    folder = cli.app.project.folder
    log = folder / DATA / "scheduler.log"
    if running := await cli.app.schedulers(here=True):
        pid = running[0].pid
        cli.show({"pid": pid, "started": False}, f"A scheduler is already running (process {pid}).")
        return
    await cli.app.project.policy.current()
    command = [sys.executable, "-P", "-m", "orchestrator.cli.main", "run", "--project", str(folder)]
    command += [*(["--slots", str(slots)] if slots else []), *(["--until-idle"] if until_idle else [])]
    with log.open("w") as file:
        child = subprocess.Popen(
            command, cwd=folder, stdin=subprocess.DEVNULL, stdout=file, stderr=file, start_new_session=True
        )
    while child.poll() is None and all(holder.pid != child.pid for holder in await cli.app.schedulers()):
        await anyio.sleep(0.05)
    if child.returncode:
        raise BideError("invalid_config", f"The scheduler did not start. {log.read_text()[-2000:].strip()}")
    cli.show(
        {"pid": child.pid, "started": True},
        f"The scheduler is running (process {child.pid}), and logs to {log}",
        "End it with: bide shutdown",
    )
