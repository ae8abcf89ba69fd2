"""`bide inbox` on a terminal: one card after another, asking for each reply."""

import getpass
import readline
import signal
import sys
import termios
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from rich.text import Text

from orchestrator.cli.always import approve_always
from orchestrator.cli.session import Session
from orchestrator.display import views
from orchestrator.display.cards import card_panel, describe_field
from orchestrator.display.edits import editable, edits
from orchestrator.display.terminal import visible
from schemas import forms
from schemas.attentions import Attention
from schemas.errors import BideError
from schemas.tickets import Card, Ticket
from schemas.typed import fold, read_value
from schemas.values import JsonObject

_CHOICES = {
    "question": ["answer", "message"],
    "approval": ["approve", "reject", "message"],
    "action": ["approve", "similar", "edit", "always", "reject", "message"],
    "review": ["approve", "reject"],
    "blocked": ["message", "resume", "stop"],
    "failed": ["message", "resume", "stop"],
    "delivery": ["resume", "stop"],
}
_KEYS = {"always": "w", "similar": "l", "resume": "g", "stop": "x"}
_SYNONYMS = {"y": "approve", "yes": "approve", "n": "reject", "no": "reject", "": "skip"}


class Quit(Exception):
    pass


async def walk(cli: Session, label: str | None) -> None:
    """Raises Quit if the person has had enough."""
    seen: set[str] = set()
    while waiting := [attention for attention in await cli.app.inbox(label=label) if attention.id not in seen]:
        seen.add(waiting[0].id)
        _, cards = await cli.app.cards(waiting[0].ticket)
        for card in cards:
            if card.attention.id == waiting[0].id:
                cli.say("", card_panel(card))
                # Keys pressed before this card appeared were not meant for it.
                termios.tcflush(sys.stdin, termios.TCIFLUSH)
                await _reply(cli, card, len(waiting) - 1)


async def _reply(cli: Session, card: Card, left: int) -> None:
    attention = card.attention
    while (choice := _choose(cli, attention, left)) != "skip":
        try:
            if ticket := await _carry_out(cli, attention, choice):
                cli.say(views.outcome("Done.", ticket))
                return
        except BideError as error:
            cli.warn(error.message)
            if error.code in ("already_resolved", "expired", "ticket_ended"):
                break


def _choose(cli: Session, attention: Attention, left: int) -> str:
    choices = [*_CHOICES["action" if attention.action else attention.kind], "skip", "quit"]
    choices = [choice for choice in choices if choice != "similar" or attention.similar]
    keys = {_KEYS.get(choice, choice[0]): choice for choice in choices}
    menu = Text("  ").join(Text.assemble((key, "bold cyan"), f" {choice}") for key, choice in keys.items())
    cli.say(Text.assemble(menu, (f"   ({left} more)" if left else "", "dim")))
    synonyms = _SYNONYMS | ({"": "answer"} if attention.kind == "question" else {})
    while True:
        typed = fold(ask("> "))
        choice = keys.get(typed) or synonyms.get(typed, typed)
        if choice == "quit":
            raise Quit
        if choice in choices:
            return choice
        first = " To answer, press Enter first." if attention.kind == "question" else ""
        cli.warn(f"Type one of: {', '.join(keys)}.{first}")


async def _carry_out(cli: Session, attention: Attention, choice: str) -> Ticket | None:
    app = cli.app
    match choice:
        case "answer":
            return await app.answer(attention.id, _fill(cli, attention.form))
        case "approve":
            return await app.approve(attention.id)
        case "similar":
            return await app.approve(attention.id, similar=True)
        case "always":
            return await approve_always(cli, attention.id, None)
        case "edit" if attention.action:
            args = attention.action.args
            edit = edits(args, {name: ask(f"{name}: ", shown) for name, shown in editable(args).items()})
            if fold(ask("Approve it with these arguments? (y/n) ")) in ("y", "yes"):
                return await app.approve(attention.id, edit=edit)
            return None
        case "reject":
            return await app.reject(attention.id, note=ask("Why, or what should change? ").strip() or None)
    # These name the ticket, which may have moved on while the person was typing.
    text = ask("Message: ") if choice == "message" else ""
    await app.attention(attention.id)
    if choice == "message":
        return await app.say(attention.ticket, text)
    return await (app.resume if choice == "resume" else app.stop)(attention.ticket)


def _fill(cli: Session, form: JsonObject | None) -> JsonObject:
    values = {}
    for field in forms.fields(form):
        if form:
            cli.say(describe_field(field))
        while True:
            text = ask(f"{field.name if form else 'Answer'}: ", secret=field.secret)
            if not text.strip() and (field.default is not None or not field.required):
                break
            try:
                if not text.strip():
                    raise BideError("invalid_answer", f"{field.name} is required. Give {forms.expected(field)}.")
                values[field.name] = forms.check_value(form, field, read_value(field, text))
                break
            except BideError as error:
                cli.warn(error.message)
    return values


def ask(prompt: str, start_with: str = "", secret: bool = False) -> str:
    readline.set_startup_hook(lambda: readline.insert_text(start_with))
    with _interruptible(), suppress(EOFError, KeyboardInterrupt):
        return getpass.getpass(visible(prompt)) if secret else input(visible(prompt))
    print()
    raise Quit


@contextmanager
def _interruptible() -> Iterator[None]:
    """asyncio's own handler would only note a Ctrl-C, and leave the prompt waiting."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)
