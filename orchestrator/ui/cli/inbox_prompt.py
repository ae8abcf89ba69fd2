"""`bide inbox` on a terminal: shows one card after another, and asks for the reply to each."""

import sys
import termios

from rich.text import Text

from orchestrator.service.replies import Receipt
from orchestrator.ui.cli.hand_edits import goes_on_without_hand_edits
from orchestrator.ui.cli.policies import approve_always
from orchestrator.ui.cli.prompts import Quit, ask, ask_for_text
from orchestrator.ui.cli.session import Session
from orchestrator.ui.cli.writing import plan_in_an_editor
from orchestrator.ui.display import views
from orchestrator.ui.display.attempts import comparison
from orchestrator.ui.display.cards import card_panel, describe_field
from schemas.attentions import Attention, Reply
from schemas.controls import CONTROLS
from schemas.errors import BideError
from schemas.forms import forms
from schemas.forms.editing import editable, edits
from schemas.forms.typed import fold, read_entry
from schemas.tickets import Card
from schemas.values import JsonObject

_KEYS = {"always": "w", "similar": "l", "resume": "g", "stop": "x", "retry": "t"}
"""The key of any other choice is its first letter."""
_SYNONYMS = {"y": "approve", "yes": "approve", "n": "reject", "no": "reject"}
_EDITOR = Text("Type :e to write in your editor.", "dim")
_CARD_IS_GONE = ("already_resolved", "expired", "ticket_ended", "out_of_date")


async def go_through_the_inbox(cli: Session, label: str | None) -> None:
    """Raises Quit if the person has had enough."""
    inbox, shown = cli.service.inbox, set[str]()
    compared = set[tuple[int, ...]]()
    while waiting := await inbox.most_urgent_first(label, limit=100, skip=shown):
        shown.add(waiting[0].id)
        if waiting[0].attempts and waiting[0].attempts not in compared:
            compared.add(waiting[0].attempts)
            cli.say("", comparison(await cli.service.tickets.compare(waiting[0].ticket)))
        _, cards = await inbox.cards(waiting[0].ticket)
        for card in cards:
            if card.attention.id == waiting[0].id:
                cli.say("", card_panel(card))
                # Keys that were pressed before this card appeared were not meant for it.
                termios.tcflush(sys.stdin, termios.TCIFLUSH)
                await _reply(cli, card, left=len(waiting) - 1)


async def _reply(cli: Session, card: Card, left: int) -> None:
    """Ask until a reply has been taken, the person skips the card, or somebody else has dealt with it."""
    while reply := _choose(cli, card.attention, left):
        try:
            receipt = await _send(cli, card, reply)
        except BideError as error:
            cli.warn(error.message)
            if error.code in _CARD_IS_GONE:
                return
            continue
        if receipt:
            cli.say(views.outcome("Done.", receipt.ticket))
            if receipt.text_is_only_noted:
                cli.warn(views.ONLY_NOTED)
            return


def _choose(cli: Session, attention: Attention, left: int) -> Reply | None:
    """Return None if the person skips the card."""
    replies: dict[str, Reply] = {reply: reply for reply in (*attention.replies, "message")}
    keys = {_KEYS.get(choice, choice[0]): choice for choice in (*replies, "skip", "quit")}
    menu = Text("  ").join(Text.assemble((key, "bold cyan"), f" {choice}") for key, choice in keys.items())
    more = f"   ({left}{'+' if left >= 99 else ''} more)" if left else ""
    cli.say(Text.assemble(menu, (more, "dim")))
    # Enter alone must never approve anything.
    synonyms = _SYNONYMS | {"": "answer" if "answer" in replies else "skip"}
    while True:
        typed = fold(ask("> "))
        choice = keys.get(typed) or synonyms.get(typed, typed)
        if choice == "quit":
            raise Quit
        if choice == "skip" or choice in replies:
            return replies.get(choice)
        hint = " To answer, press Enter first." if "answer" in replies else ""
        cli.warn(f"Type one of: {', '.join(keys)}.{hint}")


async def _send(cli: Session, card: Card, reply: Reply) -> Receipt | None:
    """Ask for whatever that reply needs, and send it. Return None if the person thinks better of it."""
    replies, attention, sender = cli.service.replies, card.attention, cli.sender()
    # A message or a control names only the ticket, which may move on while the person is typing.
    as_shown = cli.sender(seen=card.ticket.events)
    match reply:
        case "answer":
            return await replies.answer(sender, attention.id, _fill(cli, attention.form))
        case "approve" | "similar":
            if not await goes_on_without_hand_edits(cli, attention, card.hand_edits):
                return None
            return await replies.approve(sender, attention.id, similar=reply == "similar")
        case "always":
            return await approve_always(cli, sender, attention.id, None)
        case "edit" if attention.plan:
            with plan_in_an_editor(cli, attention) as edit:
                is_sure = fold(ask("Approve the plan as you have left it? (y/n) ")) in ("y", "yes")
                if not is_sure:
                    raise BideError("invalid_input", "It was not approved.")
                return await replies.approve(sender, attention.id, edit=edit)
        case "edit":
            args = attention.editable()
            edit = edits(args, {name: ask(f"{name}: ", shown) for name, shown in editable(args).items()})
            is_sure = fold(ask("Approve it with these arguments? (y/n) ")) in ("y", "yes")
            return await replies.approve(sender, attention.id, edit=edit) if is_sure else None
        case "reject" | "decline":
            cli.say(_EDITOR)
            note = ask_for_text("Why, or what should change? ").strip()
            return await replies.reject(sender, attention.id, note or None)
        case "message":
            cli.say(card.message_effect, _EDITOR)
            return await replies.say(as_shown, attention.ticket, ask_for_text("Message: "))
        case "resume" | "retry" | "stop":
            return await replies.control(as_shown, attention.ticket, CONTROLS[reply]())


def _fill(cli: Session, form: JsonObject | None) -> JsonObject:
    """Ask for each field in turn, and again if what is typed does not fit."""
    values: JsonObject = {}
    for field in forms.fields(form):
        if form:
            cli.say(describe_field(field))
        while True:
            try:
                prompt = f"{field.name if form else 'Answer'}: "
                values |= read_entry(form, field, ask(prompt, secret=True) if field.secret else ask_for_text(prompt))
                break
            except BideError as error:
                cli.warn(error.message)
    return values
