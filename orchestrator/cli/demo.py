"""`bide demo`: three tickets that change a real database, on the real engine."""

import os
import shlex
import sqlite3
import tempfile
from contextlib import closing, suppress
from pathlib import Path

from orchestrator.api.backend import Backend
from orchestrator.cli.scheduling import run_scheduler
from orchestrator.cli.session import Session
from orchestrator.cli.starter import TEMPLATES, write_new
from orchestrator.cli.walk import Quit, ask
from orchestrator.display import views
from orchestrator.display.terminal import paragraph, plain
from schemas.errors import BideError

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
    folder = _lay_out(folder or Path(tempfile.mkdtemp(prefix="bide-demo-")))
    cli.say(f"Three tickets will change shop.db, a SQLite database in {folder}")
    async with Backend.open(folder) as cli.app:
        # One at a time, so that each ticket's story is told whole and the inbox is in their order.
        for executor, title in _TICKETS.items():
            ticket = await cli.app.submit(title, executor=executor)
            cli.say("", plain(f"Ticket {ticket.id}: {title}", "bold"))
            await run_scheduler(cli, None, until_idle=True)
        cli.say("", paragraph(_SO_FAR))
        if cli.interactive:
            from orchestrator.cli.cockpit import open_cockpit

            with suppress(Quit):
                ask("\nPress Enter to reply to them in the cockpit, which is what `bide` alone opens. ")
                await open_cockpit(cli)
        await _how_to_go_on(cli, folder, first)


def _lay_out(folder: Path) -> Path:
    if folder.is_dir() and any(folder.iterdir()):
        raise BideError("invalid_input", f"{folder} is not empty. Name a new folder, or none.")
    source = TEMPLATES / "demo"
    write_new(folder, {name: (source / name).read_text("utf-8") for name in ("bide.toml", "policy.toml", "flows.py")})
    with closing(sqlite3.connect(folder / "shop.db")) as shop:
        shop.executescript((source / "shop.sql").read_text("utf-8"))
    return folder.resolve()


async def _how_to_go_on(cli: Session, folder: Path, first: list[str]) -> None:
    tickets, inbox = await cli.app.ls(all=True), await cli.app.inbox()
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
