"""What each key does to the card that is on screen."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from orchestrator.api import workspaces
from orchestrator.api.backend import Backend
from orchestrator.api.policies import Policies
from orchestrator.cockpit.dialogs import Confirm, Page, Prompt
from orchestrator.display import terminal, views
from orchestrator.display.edits import editable, edits
from schemas.attentions import Attention
from schemas.errors import BideError
from schemas.tickets import Ticket
from schemas.values import JsonObject

Done = Callable[[str], Awaitable[None]]


@dataclass(frozen=True)
class Deeds:
    """Bound to one card, so that a dialog acts on what it was opened for."""

    backend: Backend
    ticket: Ticket
    attentions: tuple[Attention, ...]
    done: Done

    @property
    def _tickets(self) -> list[int]:
        return list(dict.fromkeys(attention.ticket for attention in self.attentions)) or [self.ticket.id]

    @property
    def _ids(self) -> str:
        return ", ".join(attention.id for attention in self.attentions)

    @property
    def _whom(self) -> str:
        return f"ticket{'s' * (len(self._tickets) > 1)} {', '.join(map(str, self._tickets))}"

    async def _each(self, what: str, replies: list[Awaitable[object]]) -> None:
        """In a group, one that somebody else has decided does not stop the others."""
        results = await asyncio.gather(*replies, return_exceptions=True)
        errors = [result for result in results if isinstance(result, BaseException)]
        if errors and (len(errors) == len(results) or not all(isinstance(error, BideError) for error in errors)):
            raise errors[0]
        await self.done(f"{what}, but: {errors[0]}" if errors else f"{what}.")

    async def answer(self, values: JsonObject) -> None:
        await self._each(f"Answered {self._ids}", [self.backend.answer(a.id, values) for a in self.attentions])

    async def approve(self, edit: JsonObject | None = None) -> None:
        word = "Approved" if self.attentions[0].kind in ("approval", "review") else "Released"
        await self._each(f"{word} {self._ids}", [self.backend.approve(a.id, edit=edit) for a in self.attentions])

    async def similar(self) -> None:
        replies = [self.backend.approve(attention.id, similar=True) for attention in self.attentions]
        await self._each(f"Approved {self._ids}, and similar", [*replies])

    async def always(self) -> Confirm:
        policies = Policies(self.backend.project)
        always = await policies.always(self.attentions[0].id)

        async def adopt(_: object) -> None:
            await self.approve()
            policies.adopt(always)

        return Confirm("Approve, and add to policy.toml?", always.toml or "The policy already allows it.", adopt)

    async def reject(self) -> Prompt:
        async def send(typed: dict[str, str]) -> None:
            note = typed["Why, or what should change?"].strip() or None
            await self._each(f"Rejected {self._ids}", [self.backend.reject(a.id, note=note) for a in self.attentions])

        return Prompt(f"Reject {self._ids}", {"Why, or what should change?": ""}, send)

    async def edit(self) -> Prompt:
        args = self.attentions[0].action.args if self.attentions[0].action else {}

        async def send(typed: dict[str, str]) -> None:
            if not (edit := edits(args, typed)):
                raise BideError("invalid_answer", "Nothing is changed. To approve it as it is: esc, then a.")
            await self.approve(edit)

        return Prompt(f"Edit and approve {self._ids}", editable(args), send)

    async def message(self, now: bool = False) -> Prompt:
        seen = {attention.id for attention in self.attentions}

        async def send(typed: dict[str, str]) -> None:
            # A message would answer or withdraw whatever is open now.
            for ticket in self._tickets:
                if new := [a for a in (await self.backend.show(ticket)).attentions if a.id not in seen]:
                    seen.update(attention.id for attention in new)
                    raise BideError(
                        "invalid_input", f"{new[0].id} has opened: {new[0].prompt:.300}\nEnter sends anyway."
                    )
            said = [self.backend.say(ticket, typed["Message"], now=now) for ticket in self._tickets]
            await self._each(f"Sent to {self._whom}", [*said])

        return Prompt(f"{'Interrupt' if now else 'Write to'} {self._whom}", {"Message": ""}, send)

    async def interrupt(self) -> Prompt:
        return await self.message(now=True)

    async def pause(self) -> None:
        await self._each(f"Paused {self._whom}", [self.backend.pause(ticket) for ticket in self._tickets])

    async def stop(self) -> Confirm:
        async def send(_: object) -> None:
            await self._each(f"Stopped {self._whom}", [self.backend.stop(ticket) for ticket in self._tickets])

        return Confirm(f"Stop {self._whom}?", "Its children stop too. R runs it again.", send)

    async def retry(self) -> Confirm:
        async def send(_: object) -> None:
            await self._each(f"Retrying {self._whom}", [self.backend.retry(ticket) for ticket in self._tickets])

        return Confirm(f"Run {self._whom} again?", "It keeps its state and its workspace.", send)

    async def fork(self) -> Prompt:
        async def send(typed: dict[str, str]) -> None:
            await self.done(
                f"Forked. {(await self.backend.fork(typed['Attention'])).attentions[0].id} is in the inbox."
            )

        last = (await self.backend.project.store.reads.ticket(self.ticket.id)).attentions
        return Prompt("Go back to an Attention, in a new ticket", {"Attention": f"{self.ticket.id}.{last or 1}"}, send)

    async def diff(self) -> Page:
        whole = (await workspaces.diff(self.backend, self.ticket.id)).whole
        return Page(f"All that ticket {self.ticket.id} changes", [terminal.diff(whole or "Nothing has changed.")])

    async def history(self) -> Page:
        console, events = terminal.make_plain_console(10_000), await self.backend.log(self.ticket.id)
        lines = [views.event_line(event, console) for event in events[-2000:]]
        earlier = [terminal.plain(f"For what came earlier: bide log {self.ticket.id}")] * (len(events) > 2000)
        return Page(f"The history of ticket {self.ticket.id}", [*earlier, *lines], from_the_end=True)


def new_ticket(backend: Backend, done: Done) -> Prompt:
    async def send(typed: dict[str, str]) -> None:
        labels = [label for label in typed["Labels"].split(",") if label.strip()]
        ticket = await backend.submit(typed["Title"], body=typed["Body"], executor=typed["Executor"], labels=labels)
        await done(f"Submitted ticket {ticket.id}.")

    config = backend.project.config.current()
    executor = config.settings.default_executor or next(iter(config.executors), "")
    return Prompt("Submit a ticket", {"Title": "", "Body": "\n", "Executor": executor, "Labels": ""}, send)
