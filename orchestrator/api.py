"""`Orchestrator`, the public face of the service. It has no logic of its own."""

from collections.abc import AsyncGenerator, AsyncIterator, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager
from datetime import date, datetime, timedelta
from os import PathLike
from typing import Any, Protocol, Self, cast

from pydantic import BaseModel

from executors.protocol import Executor
from executors.python.flow import Flow
from orchestrator.service.actors import bot_or_person, person
from orchestrator.service.intake import Paths, read_uploads
from orchestrator.service.service import Service
from orchestrator.sources import sources_for
from schemas import controls
from schemas.actors import Sender
from schemas.attentions import Attention
from schemas.comments import read_comments
from schemas.digest import Digest
from schemas.errors import BideError
from schemas.events import Entry, Event
from schemas.signals import Signal, Verdict
from schemas.tickets import Attempt, Ticket, TicketFilter
from schemas.values import Clock, JsonObject
from schemas.work import Preview, QueueEntry


class _ControlMethod(Protocol):
    async def __call__(
        self, ticket: int, *, by: str | None = None, key: str | None = None, seen: int | None = None, **options: Any
    ) -> Ticket: ...


def _method(kind: type[controls.Control]) -> _ControlMethod:
    async def send(
        self: "Orchestrator",
        ticket: int,
        *,
        by: str | None = None,
        key: str | None = None,
        seen: int | None = None,
        **options: Any,
    ) -> Ticket:
        return (await self._service.replies.control(Sender(person(by), key, seen), ticket, kind(**options))).ticket

    send.__name__, send.__doc__ = kind.name, kind.__doc__
    return cast(_ControlMethod, send)


class Orchestrator:
    """A project's tickets, and the scheduler that runs them. Get one from `Orchestrator.open`.

    Every reply and control takes these:

    - `by` is the person's name. It is the logged-in user's by default.
    - `key` makes it safe to send twice. The second call changes nothing, and its ticket is marked `repeated`.
    - `seen` is the `events` of the ticket as you last saw it. If an Attention has opened or closed since, or the
      ticket has ended or been retried, the call is refused as `out_of_date`.
    """

    def __init__(self, service: Service, slots: int | None) -> None:
        self._service, self._slots = service, slots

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
        if slots is not None and slots < 1:
            raise BideError("invalid_input", f"slots is {slots}. Give 1 or more.")
        async with Service.open(folder, executors, clock) as service:
            yield cls(service, slots)

    async def run(self, *, until_idle: bool = False) -> None:
        """Be a scheduler until cancelled or shut down, or with `until_idle`, until nothing is left to run."""
        await self._service.admin.run(person(), sources_for(self._service), slots=self._slots, until_idle=until_idle)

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
        repo: str | None = None,
        base: str | None = None,
        attach: Paths = (),
        model: str | None = None,
        at: datetime | str | None = None,
        plan: bool = False,
        on: int | Iterable[int] = (),
        by: str | None = None,
    ) -> Ticket:
        """Add a ticket, which starts once those in `after` have succeeded. The same `key` again returns the first."""
        fields = {
            "title": title,
            "body": body,
            "data": {} if data is None else data,
            "executor": executor,
            "labels": [labels] if isinstance(labels, str) else labels,
            "priority": priority,
            "key": key,
            "after": [after] if isinstance(after, int) else list(after),
            "repo": repo,
            "base": base,
            "model": model,
            "at": at,
            "mode": "plan" if plan else "work",
            "on": [on] if isinstance(on, int) else list(on),
        }
        return await self._service.tickets.submit_one(fields, person(by), read_uploads(attach))

    async def ask(
        self,
        question: str,
        *,
        executor: str | None = None,
        repo: str | None = None,
        model: str | None = None,
        key: str | None = None,
        by: str | None = None,
    ) -> Ticket:
        """Ask about the code. The answer is the ticket's `summary`, once it has ended."""
        fields = {"executor": executor, "repo": repo, "model": model, "key": key}
        return await self._service.tickets.ask(question, fields, person(by))

    async def attempts(
        self,
        title: str,
        *,
        executors: Sequence[str] = (),
        models: Sequence[str] = (),
        times: int = 1,
        plan: bool = False,
        attach: Paths = (),
        by: str | None = None,
        **options: Any,
    ) -> list[Ticket]:
        """Add `times` attempts for each executor or model, of which one is kept. `options` are those of `submit`."""
        fields = options | {"title": title, "mode": "plan" if plan else "work"}
        submit = self._service.tickets.submit_attempts
        return await submit(fields, person(by), executors, models, times, read_uploads(attach))

    async def compare(self, ticket: int) -> list[Attempt]:
        """Return all of the attempts at that ticket's task."""
        return await self._service.tickets.compare(ticket)

    async def fork(self, attention: str, *, by: str | None = None) -> Ticket:
        """Make a new ticket that stands at that Attention, open or not. The original is not changed."""
        return await self._service.tickets.fork(attention, person(by))

    async def show(self, ticket: int) -> Ticket:
        return await self._service.tickets.show(ticket)

    async def attachment(self, ticket: int, name: str) -> bytes:
        """Return the content of one of a ticket's `attachments`."""
        return await self._service.tickets.attachment(ticket, name)

    async def preview(self, ticket: int, *, stop: bool = False, by: str | None = None) -> Preview | None:
        """Run the dev server of work that is up for review, and return once it listens. With `stop`, end it."""
        if not stop:
            return await self._service.previews.run(person(by), ticket)
        await self._service.previews.stop(person(by), ticket)
        return None

    async def queue(self) -> list[QueueEntry]:
        """Return the accepted work that waits to land, in order, and why."""
        return await self._service.tickets.queue()

    async def ls(
        self,
        *,
        phase: str | None = None,
        label: str | None = None,
        search: str | None = None,
        executor: str | None = None,
        repo: str | None = None,
        all: bool = False,
        limit: int | None = None,
    ) -> list[Ticket]:
        """List tickets, oldest first. `phase` is a prefix. Ended tickets are left out unless it or `all` asks."""
        wanted = TicketFilter(phase=phase, label=label, search=search, executor=executor, repo=repo, ended_too=all)
        return await self._service.tickets.page(wanted, limit)

    async def digest(self, since: str | timedelta | datetime = "12h") -> Digest:
        """Return what has landed and failed since then, what waits and runs now, and what it cost."""
        return await self._service.digests.since(since)

    async def log(self, ticket: int) -> list[Event]:
        return await self._service.feed.history(ticket)

    def events(self, after: int | None = None) -> AsyncGenerator[Event]:
        """Yield the events of all tickets so far, and then each new one. `after` is the `position` of the last seen."""
        return self._service.feed.follow_events(after or 0)

    async def transcript(self, ticket: int, *, after: int = 0) -> list[Entry]:
        """Return what its agent has said and done. `after` is the `position` of the last entry already seen."""
        return [entry async for entry in self._service.feed.transcript(ticket, after)]

    async def wait(self, ticket: int, *, timeout: float | None = None) -> Ticket:
        """Wait until the ticket needs a person or has ended. `timeout` is in seconds."""
        return await self._service.tickets.wait(ticket, timeout)

    # Replies

    async def inbox(self, *, label: str | None = None, limit: int | None = None) -> list[Attention]:
        """List the open Attentions, oldest first."""
        return await self._service.inbox.oldest_first(label, limit)

    async def answer(
        self,
        attention: str,
        values: JsonObject | BaseModel | date | str,
        *,
        by: str | None = None,
        key: str | None = None,
        seen: int | None = None,
    ) -> Ticket:
        """Fill in a question's form. For a form of one field, text is read as if typed, and so is a date."""
        return (await self._service.replies.answer(Sender(person(by), key, seen), attention, values)).ticket

    async def approve(
        self,
        attention: str,
        *,
        note: str | None = None,
        edit: JsonObject | None = None,
        similar: bool = False,
        by: str | None = None,
        key: str | None = None,
        seen: int | None = None,
    ) -> Ticket:
        """Approve an action, perhaps with some of its arguments edited, or accept a review.

        With `similar`, what the Attention's `similar` lists is also allowed for the rest of the ticket.
        The note goes to the executor, except on a review, where it is only kept in history.
        """
        sender = Sender(person(by), key, seen)
        return (await self._service.replies.approve(sender, attention, note, edit, similar)).ticket

    async def reject(
        self,
        attention: str,
        *,
        note: str | None = None,
        comments: Iterable[JsonObject | str] = (),
        by: str | None = None,
        key: str | None = None,
        seen: int | None = None,
    ) -> Ticket:
        """Refuse an action, send a review back, or leave a question to the executor.

        Each comment on a review is `{"path", "line", "text"}`, or the text `PATH:LINE: TEXT`.
        """
        sender = Sender(person(by), key, seen)
        return (await self._service.replies.reject(sender, attention, note, read_comments(comments))).ticket

    # Messages and controls

    async def say(
        self,
        ticket: int,
        text: str,
        *,
        now: bool = False,
        attach: Paths = (),
        bot: str | None = None,
        by: str | None = None,
        key: str | None = None,
        seen: int | None = None,
    ) -> Ticket:
        """Send a message. With `now` it interrupts the turn. With `bot` it is that machine's, and releases nothing."""
        sender = Sender(bot_or_person(bot, by), key, seen)
        return (await self._service.replies.say(sender, ticket, text, now, read_uploads(attach))).ticket

    async def note(
        self, ticket: int, text: str, *, by: str | None = None, key: str | None = None, seen: int | None = None
    ) -> Ticket:
        """Add to the ticket's history, without waking it."""
        return (await self._service.replies.note(Sender(person(by), key, seen), ticket, text)).ticket

    pause, resume, stop = _method(controls.Pause), _method(controls.Resume), _method(controls.Stop)
    retry, check, undo = _method(controls.Retry), _method(controls.Check), _method(controls.Undo)

    async def edit(
        self,
        ticket: int,
        *,
        title: str | None = None,
        body: str | None = None,
        label: str | Iterable[str] = (),
        unlabel: str | Iterable[str] = (),
        priority: int | None = None,
        executor: str | None = None,
        base: str | None = None,
        after: int | Iterable[int] = (),
        not_after: int | Iterable[int] = (),
        by: str | None = None,
        key: str | None = None,
        seen: int | None = None,
    ) -> Ticket:
        """Change a ticket that has not ended. The policy judges it again, as it would a new one."""
        fields: JsonObject = {"title": title, "body": body, "priority": priority, "executor": executor, "base": base}
        for name, given in (("label", label), ("unlabel", unlabel), ("after", after), ("not_after", not_after)):
            fields[name] = [given] if isinstance(given, str | int) else list(given)
        return (await self._service.replies.edit(Sender(person(by), key, seen), ticket, fields)).ticket

    # Policy

    async def trust(self, rule: str, *, by: str | None = None) -> None:
        """Let a suspended rule accept work again."""
        await self._service.policy.trust(person(by), rule)

    async def evaluate(self, signal: Signal | JsonObject) -> Verdict:
        """Judge a signal with the policy in force, changing nothing."""
        return await self._service.policy.evaluate(signal)
