"""Text that is too long for a command line, which comes from a file or from the person's editor."""

import json
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from io import TextIOWrapper
from pathlib import Path

import typer

from orchestrator.files import read_text
from orchestrator.ui.cli.session import Session
from orchestrator.ui.display.programs import chosen_editor, edit_file
from schemas.attentions import Attention
from schemas.errors import BideError
from schemas.sizes import parse_json
from schemas.tickets import Ticket
from schemas.values import JsonObject

_HINT = "# The first line is the title, and the rest is the body. This line is left out. Save it empty to give up."
_ABOVE_THE_TICKETS = "<!-- The plan is above this line, and its tickets are below it, as JSON. -->"


def body_from(body: str | None, file: Path | None) -> str | None:
    if file is None:
        return body
    if body is not None:
        raise typer.BadParameter("Give either --body or --body-file.")
    if str(file) != "-":
        return read_text(file, "invalid_input")
    try:
        return TextIOWrapper(sys.stdin.buffer, encoding="utf-8-sig").read()
    except UnicodeError:
        raise BideError("invalid_input", "Standard input is not UTF-8 text. Convert it to that.") from None


@contextmanager
def _draft(cli: Session, name: str, text: str) -> Iterator[str]:
    """Yield what the person writes. If that is then refused, it is kept, and opens again the next time."""
    if not (cli.interactive or chosen_editor()):
        raise typer.BadParameter("Give the text on the command line, or set EDITOR.")
    file = cli.service.admin.data_folder / f"{name}.md"
    if not file.exists():
        file.write_text(text, encoding="utf-8")
    written = edit_file(file).replace(_HINT, "").strip()
    if not written:
        file.unlink()
        raise BideError("invalid_input", "The text is empty, so nothing was done.")
    try:
        yield written
    except BideError as error:
        raise error.reworded(
            f"{error.message}\nYour text is kept in {file}, and the same command opens it again."
        ) from None
    file.unlink()


@contextmanager
def text_or_an_editor(cli: Session, text: str | None, name: str) -> Iterator[str]:
    if text is not None:
        yield text
    else:
        with _draft(cli, name, "") as written:
            yield written


@contextmanager
def ticket_in_an_editor(cli: Session, ticket: Ticket | None = None) -> Iterator[tuple[str, str]]:
    """Yield a title and a body, for a new ticket or for that one."""
    text = f"{ticket.title}\n\n{ticket.body}" if ticket else ""
    # A draft of what the ticket said earlier must not undo an edit that has been made since.
    name = f"edit-{ticket.id}-{zlib.crc32(text.encode()):08x}" if ticket else "draft"
    with _draft(cli, name, f"{text}\n\n{_HINT}\n") as written:
        title, _, body = written.partition("\n")
        yield title, body.strip()


@contextmanager
def plan_in_an_editor(cli: Session, attention: Attention) -> Iterator[JsonObject]:
    """Yield the plan's text and its tickets, as the person has left them."""
    plan = attention.editable()
    tickets = json.dumps(plan["tickets"], indent=2, ensure_ascii=False)
    with _draft(cli, f"plan-{attention.id}", f"{plan['text']}\n\n{_ABOVE_THE_TICKETS}\n{tickets}\n") as written:
        text, found, listed = written.partition(_ABOVE_THE_TICKETS)
        if not found:
            raise BideError(
                "invalid_input", f"This line is missing. Put it back above the tickets: {_ABOVE_THE_TICKETS}"
            )
        yield {"text": text.strip(), "tickets": parse_json(listed.strip() or "[]", "The plan's tickets")}
