"""`bide submit --from`: submits a whole file, and says which of its rows were left out."""

import sys
from functools import partial
from pathlib import Path

from rich.progress import Progress

from orchestrator.service.actors import person
from orchestrator.service.intake import TicketFile, read_tickets
from orchestrator.ui.cli.session import Session
from schemas.attachments import Upload
from schemas.errors import BideError
from schemas.tickets import Ticket
from schemas.values import JsonObject

_MOST_NAMED = 10


async def submit_file(cli: Session, path: Path, defaults: JsonObject, uploads: tuple[Upload, ...]) -> None:
    by, file = person(), _read(path, defaults)
    with Progress(console=cli.err, transient=True, disable=not cli.err.is_terminal) as bar:
        checking = bar.add_task("Checking", total=len(file.submissions))
        tickets = await cli.service.tickets.submit(file.submissions, by, partial(bar.advance, checking), uploads)
    known = sum(ticket.repeated for ticket in tickets)
    left_out = f", and left out {known:,} whose keys were known" if known else ""
    cli.show(tickets, f"Submitted {len(tickets) - known:,} of {len(tickets):,}{left_out}.")
    _warn_of_what_could_surprise(cli, file, tickets)
    if known < len(tickets):
        await cli.warn_if_nothing_runs()


def _read(path: Path, defaults: JsonObject) -> TicketFile:
    if str(path) == "-":
        return read_tickets(sys.stdin.buffer, "Standard input", defaults)
    try:
        with path.open("rb") as file:
            return read_tickets(file, path.name, defaults)
    except OSError as error:
        raise BideError("invalid_input", f"{path} cannot be read: {error.strerror}. Check the path.") from None


def _warn_of_what_could_surprise(cli: Session, file: TicketFile, tickets: list[Ticket]) -> None:
    if file.lines_above_the_header:
        cli.warn(f"Lines above the header, which were left out: {file.lines_above_the_header}.")
    for where in file.totals[:_MOST_NAMED]:
        cli.warn(f"{where} is a total, and was left out.")
    renamed = [
        f"{row.where} ({row.fields['title']}) was left out: ticket {ticket.id} ({ticket.title}) has its key or url."
        for row, ticket in zip(file.submissions, tickets, strict=True)
        if ticket.repeated and row.fields["title"].strip() != ticket.title
    ]
    for warning in renamed[:_MOST_NAMED]:
        cli.warn(warning)
    if len(renamed) > _MOST_NAMED:
        cli.warn(f"So were {len(renamed) - _MOST_NAMED:,} more rows whose titles differ from their tickets'.")
    if keyless := sum(ticket.key is None for ticket in tickets):
        cli.warn(f"Rows with no key or url: {keyless:,}. Importing them again would add them again.")
