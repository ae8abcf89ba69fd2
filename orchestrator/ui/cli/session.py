"""One run of one command: the open project, the output, and how a refusal ends it."""

import errno
import json
import logging
import os
import signal
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import anyio
import typer
from pydantic_core import to_jsonable_python
from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from orchestrator.config.finding import find_project
from orchestrator.service.actors import person
from orchestrator.service.replies import Receipt
from orchestrator.service.service import Service
from orchestrator.ui.display import views
from orchestrator.ui.display.terminal import make_console, plain
from schemas.actors import Sender
from schemas.errors import BideError, Remedy
from schemas.sizes import LINE, check_size
from schemas.tickets import Ticket
from schemas.usage import Hold

Id = TypeVar("Id")


class Session:
    service: Service
    """This is set once the project is open. A command that needs no project never has it."""

    def __init__(self, project: Path | None, as_json: bool) -> None:
        self.named_project, self.json = project, as_json
        self.out, self.err = make_console(), make_console(stderr=True)
        self.warnings: Callable[[str], None] | None = None
        """Where warnings go while something else has the screen."""
        self._gathered: list[Any] | None = None
        """The JSON values so far, while a command acts on several ids."""
        self._has_missed_a_scheduler = False

    @property
    def interactive(self) -> bool:
        return not self.json and sys.stdin.isatty() and sys.stdout.isatty()

    def show(self, value: Any, *rendered: RenderableType | str) -> None:
        """Print `value` as JSON if that was asked for, and otherwise print `rendered` for a person."""
        if self.json and self._gathered is not None:
            self._gathered.append(value)
        elif self.json:
            print(json.dumps(to_jsonable_python(value)), flush=True)
        else:
            self.say(*rendered)

    async def show_each(self, values: AsyncIterator[Any]) -> None:
        """Print a JSON list that may be too long to keep in memory."""
        separator = ""
        print("[", end="")
        async for value in values:
            print(separator + json.dumps(to_jsonable_python(value)), end="")
            separator = ", "
        print("]", flush=True)

    def say(self, *rendered: RenderableType | str) -> None:
        # Lines are left for the terminal to wrap, so that a command in one can be copied whole.
        for item in () if self.json else rendered:
            if isinstance(item, Table) and not self.out.is_terminal:
                rows = self.out.render_lines(item, pad=False)
                item = "\n".join("".join(cell.text for cell in row).rstrip() for row in rows)
            self.out.print(plain(item) if isinstance(item, str) else item, soft_wrap=views.is_line(item))

    def page(self, text: Text) -> None:
        if not self.interactive:
            return self.say(text)
        os.environ.setdefault("LESS", "FRX")
        with self.out.pager(styles=True):
            self.say(text)

    def warn(self, text: str) -> None:
        if self.warnings:
            self.warnings(text)
        else:
            self.err.print(plain(text, "yellow"), soft_wrap=True)

    def sender(self, key: str | None = None, seen: int | None = None) -> Sender:
        return Sender(person(), key, seen)

    async def changed(self, ticket: Ticket, what: str) -> None:
        """Show what a command did to a ticket, and warn if nothing is running that would act on it."""
        if ticket.repeated:
            what = "That key was used before, so nothing was done again."
            if self.json:
                self.warn(what)
        self.show(ticket, views.outcome(what, ticket))
        waits_to_land = ticket.phase == "idle" and ticket.queue_status is not None
        if waits_to_land or ticket.phase in ("working/queued", "working", "person/delivery"):
            await self.warn_if_nothing_runs(ticket.executor)

    async def sent(self, receipt: Receipt, what: str) -> None:
        await self.changed(receipt.ticket, receipt.instead or what)
        if receipt.text_is_only_noted:
            self.warn(views.ONLY_NOTED)

    async def send_each(self, ids: Sequence[Id], send: Callable[[Id], Awaitable[Receipt]], what: str) -> None:
        """`what` may have `{}` in it, for the id."""

        async def act(id: Id) -> None:
            await self.sent(await send(id), what.format(id))

        await self.for_each(ids, act)

    async def for_each(self, ids: Sequence[Id], act: Callable[[Id], Awaitable[None]]) -> None:
        """Act on each id alone. Of several, one that is refused does not stop the rest, and the JSON is a list."""
        if len(ids) == 1:
            return await act(ids[0])
        values: list[Any] = []
        self._gathered, has_failed = values, False
        for id in dict.fromkeys(ids):
            try:
                await act(id)
            except BideError as error:
                self.show_refusal(await with_reply_commands(self.service, error))
                has_failed = True
        self._gathered = None
        self.show(values)
        if has_failed:
            raise typer.Exit(1)

    def show_refusal(self, error: BideError) -> None:
        if self.json:
            self.show({"error": {"code": error.code, "message": with_next_step(error)}})
        else:
            self.err.print(plain(with_next_step(error), "red"), soft_wrap=True)

    async def holds(self) -> list[str]:
        return [describe_hold(hold) for hold in await self.service.admin.holds()]

    async def say_what_is_left(self) -> None:
        counts = await self.service.tickets.counts()
        if any(not phase.startswith("ended") for phase in counts):
            self.say(views.summary(counts))
        if any(phase.startswith("working") for phase in counts):
            await self.warn_if_nothing_runs()

    async def warn_if_nothing_runs(self, executor: str | None = None) -> None:
        schedulers = await self.service.admin.schedulers()
        known = {*self.service.admin.executors(), *(name for scheduler in schedulers for name in scheduler.executors)}
        if not schedulers:
            if not self._has_missed_a_scheduler:
                self.warn("No scheduler is running. Start one with `bide run`, or `bide run --detach`.")
            self._has_missed_a_scheduler = True
        elif executor and executor not in known:
            self.warn(f"No running scheduler has the executor {executor!r}. Add it to bide.toml.")


class _Warnings(logging.Handler):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session, self._last = session, ("", 0.0)

    def emit(self, record: logging.LogRecord) -> None:
        # Every background job reports a failing store, once a second, so repeats are left out for a while.
        text, (last_text, last_time) = record.getMessage(), self._last
        if text != last_text or record.created - last_time > 30:
            self._last = text, record.created
            self._session.warn(text)


def run_command(body: Callable[[Session], Awaitable[None]], project: Path | None, as_json: bool, opens: bool) -> None:
    """Run a command to its end, and exit with the right status if it fails. With `opens`, its project is opened."""
    session = Session(project, as_json)
    log = logging.getLogger("bide")
    log.handlers, log.propagate = [_Warnings(session)], False
    log.setLevel(logging.INFO)

    async def run() -> None:
        for position, word in enumerate(sys.argv[1:], 1):
            check_size(word, f"Argument {position}", LINE)
        if not opens:
            return await body(session)
        async with Service.open(find_project(project)) as session.service:
            try:
                await body(session)
            except BideError as error:
                raise await with_reply_commands(session.service, error) from None

    try:
        try:
            anyio.run(run)
        except (BideError, OSError, BaseExceptionGroup) as error:
            _refuse(session, error)
    except BrokenPipeError:
        sys.exit(128 + signal.SIGPIPE)
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)


def _refuse(session: Session, error: BaseException) -> None:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EACCES):
        where = error.filename or "A file of the project's"
        error = BideError("store_error", f"{where}: {error.strerror}. Correct that, then try again.")
    if not isinstance(error, BideError):
        raise error
    session.show_refusal(error)
    sys.exit(1)


_STEPS: dict[Remedy, str] = {
    "reply": "Next: bide show {attention}",
    "retry": "Next: bide retry {ticket}",
    "resume": "Next: bide resume {ticket}",
    "show": "Next: bide show {ticket}",
    "read_history": "Next: bide log {ticket}",
    "list_tickets": "Next: bide ls --all",
    "list_attentions": "Next: bide inbox",
    "name_an_executor": "The option for that is --executor.",
    "start_a_project": "Run `bide init` there, or pass --project.",
    "start_a_scheduler": "Next: bide run --until-idle",
}


def with_next_step(error: BideError) -> str:
    if error.remedy is None:
        return error.message
    return f"{error.message}\n{_STEPS[error.remedy].format(ticket=error.ticket, attention=error.attention)}"


async def with_reply_commands(service: Service, error: BideError) -> BideError:
    """If the remedy is to reply, spell out the replies that the Attention takes."""
    if error.remedy == "reply" and error.attention:
        with suppress(BideError):
            attention = await service.inbox.open_attention(error.attention)
            commands = " or ".join(attention.reply_commands())
            return BideError(error.code, f"{error.message}\n{attention.id} is still open: {commands}")
    return error


def describe_hold(hold: Hold) -> str:
    if hold.ticket:
        return f"{hold.describe()}\nNext: bide show {hold.ticket}"
    lift = "" if hold.until or hold.cause == "machine" else ". Lift it with: bide resume --all"
    return f"{hold.describe()}{lift}"
