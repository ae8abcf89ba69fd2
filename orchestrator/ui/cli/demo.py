"""`bide demo`: takes four tickets through a question, reviews and the merge queue, on the real engine."""

import os
import shlex
import tempfile
from contextlib import suppress
from pathlib import Path

from orchestrator.service.actors import person
from orchestrator.service.service import Service
from orchestrator.setup.demo import write_demo
from orchestrator.ui.cli.prompts import Quit, ask
from orchestrator.ui.cli.session import Session
from orchestrator.ui.display import views
from orchestrator.ui.display.cards import card_panel
from orchestrator.ui.display.digest import digest_screen
from orchestrator.ui.display.terminal import paragraph, plain
from schemas.actors import Sender
from schemas.errors import BideError
from schemas.tickets import TicketFilter

_TITLES = (
    "Make shipping free for large orders",
    "Fix the total of an empty cart",
    "Round discounts to cents",
    "Fix the typo in the README",
)


async def run_demo(cli: Session, folder: Path | None) -> None:
    person()
    # The tour's tickets must never land among a team's.
    first = ["unset BIDE_DATABASE"] if os.environ.pop("BIDE_DATABASE", None) else []
    folder = await write_demo(folder or Path(tempfile.mkdtemp(prefix="bide-demo-")))
    async with Service.open(folder) as cli.service:
        with suppress(Quit):
            await _Tour(cli).take()
        await _how_to_go_on(cli, [*first, f"cd {shlex.quote(str(folder))}"])


class _Tour:
    """It shows each command that a person would type, and does the same. On a terminal it waits between the steps."""

    def __init__(self, cli: Session) -> None:
        self._cli, self._service, self._sender = cli, cli.service, Sender(person("the demo"))

    async def take(self) -> None:
        await self._hand_over_the_work()
        await self._answer_a_question()
        await self._review_with_evidence()
        await self._land_together()
        await self._leave_one_for_the_person()

    async def _hand_over_the_work(self) -> None:
        self._step(
            "1. Hand over some work",
            f"This is a small git repository, in {self._service.folder}. The agent is a script with no model. "
            "The worktrees, the tests and the merges are real.",
        )
        for title in _TITLES:
            self._types(f'bide submit "{title}"')
            await self._service.tickets.submit_one({"title": title}, self._sender.actor)
        await self._run()
        self._types("bide inbox")
        inbox = sorted(await self._service.inbox.oldest_first(), key=lambda attention: attention.ticket)
        self._cli.say(views.inbox_table(inbox, self._cli.out.width))
        await self._expect("ended/succeeded", 4)
        self._cli.say("", paragraph("Ticket 4 has landed already: a rule in policy.toml accepts README changes."))

    async def _answer_a_question(self) -> None:
        self._pause("see the question")
        self._step("2. Answer a question", "No process runs while a ticket waits, so you could reply next week.")
        await self._show(1)
        self._pause("answer 50")
        self._types("bide answer 1.1 amount=50")
        await self._service.replies.answer(self._sender, "1.1", {"amount": 50})
        await self._run()
        await self._expect("person/review", 1, 2, 3)

    async def _review_with_evidence(self) -> None:
        self._step(
            "3. Review with evidence",
            "The ticks are bide's own findings. It ran the tests, and then ran the new ones without the change. "
            "The card also has the diff, which this tour leaves out.",
        )
        await self._show(1)

    async def _land_together(self) -> None:
        self._pause("approve this and ticket 2")
        self._step(
            "4. Land it through the merge queue",
            "Approved work is stacked on main and tested together before main moves. These two add a line at the "
            "same place in the changelog, and bide keeps both.",
        )
        self._types("bide approve 1.2 2.1")
        for attention in ("1.2", "2.1"):
            await self._service.replies.approve(self._sender, attention)
        self._types("bide queue")
        self._cli.say(views.queue_table(await self._service.tickets.queue()))
        await self._run()
        await self._expect("ended/succeeded", 1, 2)
        self._types("bide digest")
        self._cli.say(*digest_screen(await self._service.digests.since("12h"), self._cli.out.width, 20))

    async def _leave_one_for_the_person(self) -> None:
        self._pause("go on")
        self._step(
            "5. Your turn",
            "The agent says that all tests pass on ticket 3. They do, but bide saw that it skipped one. "
            "Send it back, and approve its second try.",
        )
        if self._cli.interactive:
            from orchestrator.ui.cli.cockpit import open_cockpit

            self._cli.say(paragraph("`bide` alone opens the cockpit. There, r rejects, a approves and q quits."))
            self._pause("open the cockpit")
            try:
                await open_cockpit(self._cli)
            finally:
                # A tour should leave nothing running.
                await self._service.admin.shutdown(person())

    def _step(self, heading: str, text: str) -> None:
        self._cli.say("", plain(heading, "bold"), paragraph(text), "")

    def _types(self, command: str) -> None:
        self._cli.say(plain(f"$ {command}", "cyan"))

    def _pause(self, what_comes: str) -> None:
        if self._cli.interactive:
            ask(f"\nPress Enter to {what_comes}. ")

    async def _run(self) -> None:
        self._types("bide run --until-idle")
        await self._service.admin.run(person(), [], until_idle=True)

    async def _show(self, ticket: int) -> None:
        self._types(f"bide show {ticket}")
        _, cards = await self._service.inbox.cards(ticket)
        # With its diff, a card would push its own evidence off a small screen.
        self._cli.say(*(card_panel(card.model_copy(update={"diff": None})) for card in cards))

    async def _expect(self, phase: str, *numbers: int) -> None:
        """The tour says what has happened, so it stops if something else has."""
        for ticket in await self._service.tickets.some(numbers):
            if ticket.phase != phase:
                raise BideError(
                    "workspace_error",
                    f"The tour cannot go on, because ticket {ticket.id} is {ticket.phase}: {views.latest(ticket)}\n"
                    f"Next: bide doctor --project {shlex.quote(str(self._service.folder))}",
                )


async def _how_to_go_on(cli: Session, steps: list[str]) -> None:
    tickets = await cli.service.tickets.page(TicketFilter(ended_too=True))
    inbox = await cli.service.inbox.oldest_first()
    if [attention.id for attention in inbox] == ["3.1"]:
        steps += ["bide show 3", 'bide reject 3.1 --note "Do not skip the test"', "bide run --until-idle"]
        steps += ["bide approve 3.2", "bide run --until-idle"]
    elif any(not ticket.phase.startswith("ended") for ticket in tickets):
        steps.append("bide")
    cli.show(
        {"project": str(cli.service.folder), "tickets": tickets, "inbox": inbox},
        "To go on:",
        *(f"  {step}" for step in [*steps, "git log --oneline"]),
        "",
        paragraph("To use a real agent, run `bide init` in a repository of your own."),
    )
