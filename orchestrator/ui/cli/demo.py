"""`bide demo`: three tickets that change a real database, on the real engine."""

import os
import shlex
import tempfile
from contextlib import suppress
from pathlib import Path

from orchestrator.service.actors import person
from orchestrator.service.service import Service
from orchestrator.setup.project import write_demo
from orchestrator.ui.cli.prompts import Quit, ask
from orchestrator.ui.cli.scheduling import run_scheduler
from orchestrator.ui.cli.session import Session
from orchestrator.ui.display import views
from orchestrator.ui.display.terminal import paragraph, plain
from schemas.tickets import TicketFilter

_TICKETS = {
    "migrate": "Split the material out of product names",
    "prices": "Price the products in euros",
    "index": "Index the products by price",
}
_SO_FAR = (
    "Ticket 3 finished unattended, because a rule allows it. The others wait for you, as rows in a database: "
    "no process is running, and you could reply next week."
)


async def run_demo(cli: Session, folder: Path | None) -> None:
    # The tour's tickets must never land among a team's.
    first = ["unset BIDE_DATABASE"] if os.environ.pop("BIDE_DATABASE", None) else []
    folder = write_demo(folder or Path(tempfile.mkdtemp(prefix="bide-demo-")))
    cli.say(f"Three tickets will change shop.db, a SQLite database in {folder}")
    async with Service.open(folder) as cli.service:
        # One at a time, so that each ticket's story is told whole and the inbox is in their order.
        for executor, title in _TICKETS.items():
            ticket = await cli.service.tickets.submit_one({"title": title, "executor": executor}, person())
            cli.say("", plain(f"Ticket {ticket.id}: {title}", "bold"))
            await run_scheduler(cli, None, until_idle=True)
        cli.say("", paragraph(_SO_FAR))
        if cli.interactive:
            from orchestrator.ui.cli.cockpit import open_cockpit

            with suppress(Quit):
                ask("\nPress Enter to reply to them in the cockpit, which is what `bide` alone opens. ")
                await open_cockpit(cli)
        await _how_to_go_on(cli, folder, first)


async def _how_to_go_on(cli: Session, folder: Path, first: list[str]) -> None:
    tickets, inbox = (
        await cli.service.tickets.page(TicketFilter(ended_too=True)),
        await cli.service.inbox.oldest_first(),
    )
    cli.show(
        {"project": str(folder), "tickets": tickets, "inbox": inbox}, "", views.ticket_table(tickets, cli.out.width), ""
    )
    steps = [*first, f"cd {shlex.quote(str(folder))}"]
    if inbox:
        cli.say(views.inbox_table(inbox, cli.out.width), "")
        known = {"1.1": "bide answer 1.1 missing=unknown", "2.1": 'bide say 2 "The rate is 0.92"'}
        steps += [known.get(attention.id, attention.reply_commands()[0]) for attention in inbox]
        steps += ["bide run --until-idle", "bide inbox"]
    cli.say("To go on:", *(f"  {step}" for step in [*steps, "bide log 1"]))
    cli.say(
        "", paragraph("To see how it works, read flows.py and policy.toml there. `bide init` starts your own project.")
    )
