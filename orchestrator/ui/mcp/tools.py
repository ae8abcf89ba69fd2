"""The tools that an assistant may use by itself: it submits tickets as a bot, and reads."""

import json
from abc import abstractmethod
from pathlib import Path
from typing import Annotated, ClassVar

from pydantic import Field
from rich.console import Console, RenderableType

from orchestrator.service.service import Service
from orchestrator.ui.display import views
from orchestrator.ui.display.cards import card_body
from orchestrator.ui.display.digest import digest_screen
from orchestrator.ui.display.review import Review
from orchestrator.ui.display.terminal import one_line
from schemas.actors import Actor
from schemas.errors import BideError, suggest
from schemas.text.cutting import beginning
from schemas.tickets import Card, Ticket, TicketFilter
from schemas.values import JsonObject, Value

ASSISTANT = Actor("bot", "assistant")
_LONGEST_RESULT = 60_000
"""Claude Code refuses a result of over 25,000 tokens."""
_WIDTH, _LINES_OF_A_DIGEST = 200, 120
TicketNumber = Annotated[int, Field(description="The ticket's number, such as 12.")]


class Tool(Value):
    """A tool's fields are its arguments, and its docstring is what the model is told about it."""

    only_reads: ClassVar[bool] = True

    @abstractmethod
    async def use(self, service: Service) -> str: ...


class Submit(Tool):
    """Hand a piece of work to one of bide's agents, and return at once. It comes back to the person for review.

    The agent sees nothing of this chat, so put all that it needs in the body.
    """

    only_reads = False

    title: str
    body: str = ""
    executor: str | None = Field(None, description="Who does it. The project's default if left out.")
    model: str | None = None
    repo: str | None = Field(None, description="A repository's name in bide.toml.")
    base: str | None = Field(None, description="The branch to start from and to merge into.")
    labels: list[str] = Field(default_factory=list)
    priority: int = Field(0, description="Higher runs first.")
    after: list[int] = Field(default_factory=list, description="Tickets that must have succeeded before it starts.")
    on: list[int] = Field(default_factory=list, description="Tickets on whose work it builds, before that has landed.")
    key: str | None = Field(None, description="The same key again returns the first ticket, and makes no other.")

    def fields(self, service: Service) -> JsonObject:
        return self.model_dump() | {"repo": self.repo or service.repository_around(Path())}

    async def use(self, service: Service) -> str:
        ticket = await service.tickets.submit_one(self.fields(service), ASSISTANT)
        notes = ["That key was used before, so nothing was done again."] if ticket.repeated else []
        if not await service.admin.schedulers():
            notes.append("No scheduler is running, so it waits until the person runs `bide run --detach`.")
        return _as_json(_row(ticket) | ({"note": " ".join(notes)} if notes else {}))


class Plan(Submit):
    """As submit, but the agent only reads, and writes a plan. No work is done until the person has approved that.

    The agent sees nothing of this chat, so put all that it needs in the body.
    """

    def fields(self, service: Service) -> JsonObject:
        return super().fields(service) | {"mode": "plan"}


class List(Tool):
    """List tickets, newest first, each with its phase and its latest news. Those that have ended are left out."""

    phase: str | None = Field(None, description="How the phase begins: person, working, idle or ended.")
    search: str | None = Field(None, description="Words that must all be in the title, the body or the summary.")
    label: str | None = None
    all: bool = Field(False, description="Include the tickets that have ended.")
    limit: int = Field(50, ge=1, le=100)
    before: int = Field(0, ge=0, lt=2**31, description="For the next page: the last ticket of this one.")

    async def use(self, service: Service) -> str:
        wanted = TicketFilter(phase=self.phase, search=self.search, label=self.label, ended_too=self.all)
        found = await service.tickets.page(wanted, self.limit + 1, self.before, newest_first=True)
        rows = [_row(ticket) for ticket in found[: self.limit]]
        return _as_json({"tickets": rows, "has_more": len(found) > self.limit})


class Show(Tool):
    """Show a ticket, with the card of each question, approval or review that waits for the person."""

    ticket: TicketNumber

    async def use(self, service: Service) -> str:
        ticket, cards = await service.inbox.cards(self.ticket)
        parts = [as_plain_text(*views.details(ticket), width=_WIDTH)]
        parts += [f"Summary: {ticket.summary}"] if ticket.summary and not cards else []
        for card in cards:
            commands = " or ".join(card.attention.reply_commands())
            parts.append(f"{card_text(card, _WIDTH)}\nThe person can reply with: {commands}")
        return _cut("\n\n".join(parts), f"The person can see all of it with: bide show {ticket.id}")


class Diff(Tool):
    """Return all that a ticket has changed, as a unified diff."""

    ticket: TicketNumber
    path: str | None = Field(None, description="Only this file.")

    async def use(self, service: Service) -> str:
        review = Review(await service.workspaces.diff(self.ticket), whole=True)
        paths = [file.path for file in review.files]
        if self.path is None:
            advice = f"Ask for one `path` at a time: {beginning(', '.join(paths), 2000)}"
            return _cut(review.text, advice) or "No file has changed."
        if self.path not in paths:
            message = f"Ticket {self.ticket} does not change {self.path!r}. {suggest(self.path, paths)}"
            raise BideError("not_found", message)
        pieces = f"\n{review.text}".split("\ndiff --git ")[1:]
        advice = f"The person can see all of it with: bide diff {self.ticket}"
        return _cut(f"diff --git {pieces[paths.index(self.path)]}", advice)


class Digest(Tool):
    """Say what has landed and failed lately, what waits for the person, what is running, and what it has cost."""

    since: str = Field("12h", description="A duration ago, such as 12h, or a date.")

    async def use(self, service: Service) -> str:
        lines = digest_screen(await service.digests.since(self.since), _WIDTH, _LINES_OF_A_DIGEST)
        return "\n".join(line.plain for line in lines)


TOOLS: dict[str, type[Tool]] = {tool.__name__.lower(): tool for tool in (Submit, Plan, List, Show, Diff, Digest)}


def card_text(card: Card, width: int, with_fields: bool = True) -> str:
    attention = card.attention
    heading = one_line(f"{attention.id} {attention.kind}: {attention.title}").plain
    return f"{heading}\n{as_plain_text(*card_body(card, with_fields), width=width)}"


def as_plain_text(*parts: RenderableType, width: int) -> str:
    console = Console(width=width, color_system=None, markup=False, highlight=False, emoji=False)
    with console.capture() as captured:
        for part in parts:
            console.print(part, soft_wrap=views.is_line(part))
    return "\n".join(line.rstrip() for line in captured.get().splitlines())


def _row(ticket: Ticket) -> JsonObject:
    row = ticket.model_dump(include={"id", "title", "phase", "executor", "mode"})
    row |= {"latest": beginning(views.latest(ticket), 200), "cost": round(ticket.usage.cost, 2)}
    return row | {"attentions": [attention.id for attention in ticket.attentions]}


def _as_json(value: JsonObject) -> str:
    return json.dumps(value, ensure_ascii=False)


def _cut(text: str, advice: str) -> str:
    if len(text) <= _LONGEST_RESULT:
        return text
    return f"{text[:_LONGEST_RESULT]}\n[It is cut short here. {advice}]"
