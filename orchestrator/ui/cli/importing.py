"""`bide submit --from`: submits a whole file, and says which of its rows were left out."""

import sys
from collections.abc import AsyncIterator
from functools import partial
from pathlib import Path

from rich.progress import Progress

from orchestrator.service.actors import person
from orchestrator.service.intake import TicketFile, read_tickets
from orchestrator.service.tickets import Submission
from orchestrator.ui.cli.session import Session
from schemas.attachments import Upload
from schemas.errors import BideError
from schemas.tickets import Ticket
from schemas.values import JsonObject

_MOST_NAMED, _AT_A_TIME = 10, 200


async def submit_file(cli: Session, path: Path, defaults: JsonObject, uploads: tuple[Upload, ...]) -> None:
    by, file = person(), _read(path, defaults)
    with Progress(console=cli.err, transient=True, disable=not cli.err.is_terminal) as bar:
        checking = bar.add_task("Checking", total=len(file.submissions))
        made = await cli.service.tickets.submit_many(file.submissions, by, partial(bar.advance, checking), uploads)
    known = [(row, number) for row, (number, is_repeat) in zip(file.submissions, made, strict=True) if is_repeat]
    left_out = f", and left out {len(known):,} whose keys were known" if known else ""
    cli.say(f"Submitted {len(made) - len(known):,} of {len(made):,}{left_out}.")
    if cli.json:
        await cli.show_each(_tickets(cli, [number for number, _ in made]))
    await _warn_of_what_could_surprise(cli, file, known)
    if len(known) < len(made):
        await cli.warn_if_nothing_runs()


async def _tickets(cli: Session, numbers: list[int]) -> AsyncIterator[Ticket]:
    for start in range(0, len(numbers), _AT_A_TIME):
        page = numbers[start : start + _AT_A_TIME]
        found = {ticket.id: ticket for ticket in await cli.service.tickets.some(set(page))}
        for number in page:
            yield found[number]


def _read(path: Path, defaults: JsonObject) -> TicketFile:
    if str(path) == "-":
        return read_tickets(sys.stdin.buffer, "Standard input", defaults)
    try:
        with path.open("rb") as file:
            return read_tickets(file, path.name, defaults)
    except OSError as error:
        raise BideError("invalid_input", f"{path} cannot be read: {error.strerror}. Check the path.") from None


async def _warn_of_what_could_surprise(cli: Session, file: TicketFile, known: list[tuple[Submission, int]]) -> None:
    if file.lines_above_the_header:
        cli.warn(f"Lines above the header, which were left out: {file.lines_above_the_header}.")
    for where in file.totals[:_MOST_NAMED]:
        cli.warn(f"{where} is a total, and was left out.")
    titles = {ticket.id: ticket.title async for ticket in _tickets(cli, [number for _, number in known])}
    renamed = [
        f"{row.where} ({row.fields['title']}) was left out: ticket {number} ({titles[number]}) has its key or url."
        for row, number in known
        if row.fields["title"].strip() != titles[number]
    ]
    for warning in renamed[:_MOST_NAMED]:
        cli.warn(warning)
    if len(renamed) > _MOST_NAMED:
        cli.warn(f"So were {len(renamed) - _MOST_NAMED:,} more rows whose titles differ from their tickets'.")
    if keyless := sum(not row.fields["key"] for row in file.submissions):
        cli.warn(f"Rows with no key or url: {keyless:,}. Importing them again would add them again.")
