"""The public API. Every front end goes through it."""

import hashlib
import os
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from os import PathLike
from pathlib import Path
from typing import Self, get_args

import anyio

from evaluator.defaults import PERSONAL
from evaluator.rules import Sample
from executors.protocol import Executor
from executors.python.executor import Function
from executors.python.flow import Flow
from orchestrator.api.people import checked_text, person
from orchestrator.api.replies import find_attention, why_closed
from orchestrator.api.signals import place_signal
from orchestrator.config import ConfigFile
from orchestrator.files import data_folder
from orchestrator.lifecycle import commands
from orchestrator.lifecycle.draft import Change, NotOpen
from orchestrator.lifecycle.gate import action_signal
from orchestrator.lifecycle.record import Record
from orchestrator.lifecycle.replies import edited
from orchestrator.lifecycle.view import view
from orchestrator.project import Project
from orchestrator.store.changes import Alarm
from orchestrator.store.store import Store, choose_database
from schemas import sizes
from schemas.attentions import Attention, split_id
from schemas.errors import BideError, suggest
from schemas.events import Event
from schemas.signals import Signal, Verdict
from schemas.tickets import Phase, Ticket
from schemas.typed import read_answer
from schemas.values import Clock, JsonObject, parse


class Orchestrator:
    """A project's tickets, and the scheduler that runs them. Get one from `Orchestrator.open`."""

    def __init__(self, project: Project, slots: int | None) -> None:
        self._project, self._store, self._slots = project, project.store, slots

    @classmethod
    @asynccontextmanager
    async def open(
        cls,
        folder: str | PathLike[str] = ".",
        *,
        executors: Mapping[str, Flow | Executor] | None = None,
        slots: int | None = None,
        clock: Clock | None = None,
    ) -> AsyncIterator[Self]:
        """Read the folder's `bide.toml` and `policy.toml`, where it has them, and open its store.

        `executors` run in this process, beside those in the file. `clock` returns an aware datetime.
        """
        path = Path(folder).expanduser().resolve()
        if slots is not None and slots < 1:
            raise BideError("invalid_input", f"slots is {slots}. Give 1 or more.")
        given = {
            name: executor if isinstance(executor, Executor) else Function(function=executor)
            for name, executor in (executors or {}).items()
        }
        config, now = ConfigFile(path, given), clock or (lambda: datetime.now(UTC))
        data, settings = data_folder(path), config.current().settings
        url = os.environ.get("BIDE_DATABASE") or settings.database
        store = Store(data, choose_database(data, url, settings.lease.total_seconds()), now)
        project = Project(path, config, store, now)
        try:
            await project.store.open()
            yield cls(project, slots)
        finally:
            with anyio.CancelScope(shield=True):
                await project.close()

    async def run(self, *, until_idle: bool = False) -> None:
        """Be a scheduler until cancelled or shut down, or until nothing is left to run."""
        await self._schedule(self._slots, until_idle, anyio.Event())

    async def _schedule(self, slots: int | None, until_idle: bool, stop: anyio.Event) -> None:
        from orchestrator.scheduler.scheduler import schedule

        person(None)
        await schedule(self._project, slots, until_idle, stop)

    # Tickets

    async def submit(
        self,
        title: str,
        *,
        body: str = "",
        data: JsonObject | None = None,
        executor: str | None = None,
        labels: Iterable[str] = (),
        priority: int = 0,
        key: str | None = None,
        after: int | Iterable[int] = (),
        by: str | None = None,
    ) -> Ticket:
        """Add a ticket, to start `after` those have succeeded. The same `key` again returns the first."""
        fields: JsonObject = {"title": title, "body": body, "data": {} if data is None else data, "executor": executor}
        fields |= {
            "labels": [labels] if isinstance(labels, str) else labels,
            "priority": priority,
            "key": key,
            "after": [after] if isinstance(after, int) else after,
        }
        (ticket,) = await self._store.submit([await self._project.new_ticket(fields, "The ticket")], person(by))
        return view(ticket)

    async def fork(self, attention: str, *, by: str | None = None) -> Ticket:
        """A new ticket that stands at that Attention, open or not. The original is untouched."""
        from orchestrator.api.forks import fork

        return view(await fork(self._project, attention, person(by)))

    async def show(self, ticket: int) -> Ticket:
        return (await self._views([await self._store.reads.ticket(ticket)]))[0]

    async def ls(
        self,
        *,
        phase: str | None = None,
        label: str | None = None,
        all: bool = False,
        limit: int | None = None,
    ) -> list[Ticket]:
        """Oldest first. `phase` is a prefix. Ended tickets are left out unless it, or `all`, asks for them."""
        return await self._views(await self._store.reads.tickets(phases_for(phase, all), label, limit))

    async def _views(self, tickets: list[Record]) -> list[Ticket]:
        could_be_held = any(not ticket.outcome and not ticket.waits for ticket in tickets)
        holds = await self._project.holds() if could_be_held else []
        return [view(ticket, holds) for ticket in tickets]

    async def log(self, ticket: int) -> list[Event]:
        return await self._store.reads.history((await self._store.reads.ticket(ticket)).id)

    async def wait(self, ticket: int, *, timeout: float | None = None) -> Ticket:
        """Until the ticket needs a person, or has ended. `timeout` is in seconds."""
        alarm, heard = Alarm(), list[Record]()

        def listen(change: Change | None) -> None:
            if change is None or _is_at_rest(change.ticket):
                heard[:] = [change.ticket] if change else []
                alarm.ring()

        with self._store.changes.listen(listen, ticket), anyio.move_on_after(timeout):
            while not _is_at_rest(record := heard.pop() if heard else await self._store.reads.ticket(ticket)):
                await alarm.sleep()
            return view(record)
        raise BideError("timeout", f"Ticket {ticket} is still busy. See why with: bide show {ticket}")

    # Replies

    async def inbox(self, *, label: str | None = None, limit: int | None = None) -> list[Attention]:
        """The open Attentions, oldest first."""
        return await self._store.reads.open_attentions(label, limit)

    async def answer(self, attention: str, values: JsonObject | str, *, by: str | None = None) -> Ticket:
        """Fill a question's form. Text is read as it would be if typed, for a form of one field."""
        name = person(by)
        sizes.check_size(values, "The answer", sizes.TEXT)
        if isinstance(values, str):
            values = read_answer((await find_attention(self._store, attention)).form, [values])
        if not isinstance(values, dict):
            raise BideError("invalid_answer", 'The values must be an object, such as {"text": "yes"}.')
        filled = values
        return await self._reply(attention, lambda number: commands.Answer(number, filled, name))

    async def approve(
        self,
        attention: str,
        *,
        note: str | None = None,
        edit: JsonObject | None = None,
        similar: bool = False,
        by: str | None = None,
    ) -> Ticket:
        """Approve an action, perhaps with some of its arguments edited, or accept a review.

        With `similar`, what the Attention's `similar` lists is also allowed for the rest of the ticket.
        """
        name = person(by)
        sizes.check_size([note, edit], "The reply", sizes.TEXT)
        if edit:
            await self._check_edit(attention, edit)
        return await self._reply(attention, lambda number: commands.Approve(number, name, note, edit or {}, similar))

    async def _check_edit(self, attention_id: str, edit: JsonObject) -> None:
        """The gate would refuse it later anyway. Saying so now leaves the Attention open for another try."""
        attention = await find_attention(self._store, attention_id)
        if attention.action:
            signal = action_signal(await self._store.reads.ticket(attention.ticket), edited(attention.action, edit))
            verdict = await self._project.policy.judge(signal)
            if verdict.word in ("refuse", "stop"):
                raise BideError(
                    "invalid_answer",
                    f"The rule {verdict.rule!r} refuses that edit. {verdict.reason} Edit it differently, or reject it.",
                )

    async def reject(self, attention: str, *, note: str | None = None, by: str | None = None) -> Ticket:
        """Refuse an action, send a review back, or leave a question to the executor."""
        name = person(by)
        sizes.check_size(note, "The note", sizes.TEXT)
        return await self._reply(attention, lambda number: commands.Reject(number, name, note))

    async def _reply(self, attention: str, command: Callable[[int], commands.Command]) -> Ticket:
        ticket, number = split_id(str(attention))
        try:
            if number is not None:
                return await self._apply(ticket, command(number))
        except NotOpen:
            pass
        raise await why_closed(self._store, ticket, number)

    # Messages and controls

    async def say(
        self,
        ticket: int,
        text: str,
        *,
        now: bool = False,
        bot: str | None = None,
        key: str | None = None,
        by: str | None = None,
    ) -> Ticket:
        """Send a message. With `bot` it is a machine's. The same `key` again adds nothing."""
        return view((await self._say(ticket, text, now, bot, key, by)).ticket)

    async def _say(self, ticket: int, text: str, now: bool, bot: str | None, key: str | None, by: str | None) -> Change:
        if bot is not None and now:
            raise BideError("not_a_person", "Only a person can interrupt a turn. Send it as an ordinary message.")
        name = person(by) if bot is None else checked_text(bot, "The bot's name")
        command = commands.Say(checked_text(text, "The message"), name, human=bot is None, now=now)
        once = key and f"say/{ticket}/{hashlib.sha256(checked_text(key, 'The key').encode()).hexdigest()}"
        return await self._store.apply(ticket, command, once)

    async def note(self, ticket: int, text: str, *, by: str | None = None) -> Ticket:
        """Add to the history, waking nothing."""
        return await self._apply(ticket, commands.Note(checked_text(text, "The note"), person(by)))

    async def pause(self, ticket: int, *, by: str | None = None) -> Ticket:
        """Cancel its turn and block it. If it already waits for a reply, only remove the deadline."""
        return await self._apply(ticket, commands.Pause(person(by), PERSONAL["pause"]))

    async def resume(self, ticket: int, *, by: str | None = None) -> Ticket:
        """Release a paused, blocked or failed ticket, with no message."""
        return await self._apply(ticket, commands.Resume(person(by)))

    async def stop(self, ticket: int, *, by: str | None = None) -> Ticket:
        """End it as cancelled."""
        return await self._apply(ticket, commands.Stop(person(by), PERSONAL["stop"]))

    async def retry(self, ticket: int, *, by: str | None = None) -> Ticket:
        """Run it again in place, an ended ticket too."""
        return await self._apply(ticket, commands.Retry(person(by)))

    async def _apply(self, ticket: int, command: commands.Command) -> Ticket:
        return view((await self._store.apply(ticket, command)).ticket)

    # Policy

    async def evaluate(self, signal: Signal | JsonObject) -> Verdict:
        """Judge a signal with the policy in force, changing nothing."""
        if not isinstance(signal, Signal):
            signal = await place_signal(self._project, parse(Sample, signal, "The signal").signal())
        return await self._project.policy.judge(signal)


def _is_at_rest(ticket: Record) -> bool:
    return bool(ticket.outcome or ticket.waits)


def phases_for(prefix: str | None, ended_too: bool) -> list[str]:
    known: tuple[str, ...] = get_args(Phase)
    if prefix is None:
        return [phase for phase in known if ended_too or not phase.startswith("ended")]
    if phases := [phase for phase in known if phase.startswith(prefix.strip().lower())]:
        return phases
    raise BideError("invalid_input", f"No phase starts with {prefix!r}. {suggest(prefix, known)}")
