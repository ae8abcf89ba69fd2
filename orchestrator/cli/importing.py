"""`bide submit --from`."""

import sys
from datetime import UTC, datetime
from pathlib import Path

from rich.progress import Progress

from orchestrator import intake
from orchestrator.api.people import person
from orchestrator.cli.session import Session
from orchestrator.lifecycle.view import view
from schemas.errors import BideError
from schemas.values import JsonObject


async def submit_file(cli: Session, path: Path, defaults: JsonObject) -> None:
    by, project, started = person(None), cli.app.project, datetime.now(UTC)
    try:
        with sys.stdin.buffer if str(path) == "-" else path.open("rb") as file:
            rows = intake.read_rows(file, "Standard input" if str(path) == "-" else path.name)
    except OSError as error:
        raise BideError("invalid_input", f"{path} cannot be read: {error.strerror}. Check the path.") from None
    config, elsewhere = project.config.current(), await project.executors_elsewhere()
    with Progress(console=cli.err, transient=True, disable=not cli.err.is_terminal) as bar:
        checked = bar.track(rows, description="Checking")
        specs = [config.new_ticket(intake.options_of(row, defaults), row[0], elsewhere) for row in checked]
        known = await project.store.reads.last_ticket()
        for (where, _), spec in zip(rows, specs, strict=True):
            if unknown := [number for number in spec.after if not 0 < number <= known]:
                raise BideError("not_found", f"{where}: after: there is no ticket {unknown[0]}. See: bide ls --all")
        bar.add_task("Storing", total=None)
        tickets = await project.store.submit(specs, by)
    new = len({ticket.id for ticket in tickets if ticket.created_at >= started})
    known_keys = f", and left out {len(tickets) - new:,} whose keys were known" * (new < len(tickets))
    cli.show(
        [view(ticket) for ticket in tickets] if cli.json else None, f"Submitted {new:,} of {len(rows):,}{known_keys}."
    )
    if keyless := sum(spec.key is None for spec in specs):
        cli.warn(f"Rows with no key or url: {keyless:,}. Importing them again would add them again.")
    if new:
        await cli.warn_if_nothing_runs()
