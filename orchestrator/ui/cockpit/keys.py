"""The one table of keys, from which come the bindings, the hints at the foot of the screen, and the help."""

from dataclasses import dataclass
from typing import Literal

from rich.text import Text

from schemas.attentions import Attention, Reply
from schemas.controls import CONTROLS

Offer = Reply | Literal["ticket", "diff", "attempts"]
"""What the selected card can offer: the replies that it takes, a ticket to act on, and a diff to read."""


@dataclass(frozen=True)
class Key:
    keys: str
    action: str
    hint: str
    help: str
    needs: Offer | None = None
    """What the selected card must offer for the key to work. None if the key needs no card."""


KEYS = (
    Key("a", "card('approve')", "approve", "Approve an action, a submit, a plan or a review", "approve"),
    Key("a", "card('release')", "resume", "Release a blocked or failed ticket", "resume"),
    Key("enter", "enter", "answer", "Go to the form, to its next field, and from the last one send it", "answer"),
    Key("1-9", "", "", "Pick that option. If it is the whole form, that answers it", "answer"),
    Key("r", "card('reject')", "reject", "Reject, with a note", "reject"),
    Key("r", "card('reject')", "decline", "Leave a question to the executor", "decline"),
    Key("l", "card('similar')", "similar", "Approve, and allow its ticket what the card calls similar", "similar"),
    Key("e", "card('edit')", "edit", "Edit a plan or an action's arguments, and approve that", "edit"),
    Key("w", "card('always')", "always", "Approve, and add the narrowest rule that allows it", "always"),
    Key("m", "card('message')", "message", "Write a message", "ticket"),
    Key("M", "card('interrupt')", "", "Interrupt its turn with a message", "ticket"),
    Key("E", "card('edit_ticket')", "", "Edit the ticket", "ticket"),
    Key("F", "card('follow_up')", "", "Retry with a message, to follow up on finished work", "ticket"),
    *(
        Key(key, f"card('control', {name!r})", "", str(CONTROLS[name].__doc__).rstrip("."), "ticket")
        for name, key in {"pause": "p", "stop": "x", "retry": "R", "check": "c", "undo": "U"}.items()
    ),
    Key("R", "card('control', 'retry')", "retry", "Move a ticket whose host is lost", "retry"),
    Key("f", "card('fork')", "", "Fork from one of its Attentions", "ticket"),
    Key("d", "card('diff')", "diff", "Read its diff by file and hunk, and comment on its lines", "diff"),
    Key("C", "card('compare')", "compare", "Put the attempts at its task side by side", "attempts"),
    Key("v", "card('preview')", "", "Run the dev server of work that is up for review, and show its address", "diff"),
    Key("h", "card('history')", "", "Page its history", "ticket"),
    Key("T", "card('transcript')", "", "Page what its agent has said and done", "ticket"),
    Key("g", "apart", "", "Take a group or a task's attempts apart, to decide each alone"),
    Key("j,down", "move(1)", "", "Next"),
    Key("k,up", "move(-1)", "", "Previous"),
    Key("J", "move(20)", "", "Twenty on"),
    Key("K", "move(-20)", "", "Twenty back"),
    Key("space,pagedown", "scroll(1)", "", "Scroll the card down"),
    Key("b,pageup", "scroll(-1)", "", "Scroll the card up"),
    Key("t", "switch", "tickets", "Switch between the inbox and the tickets"),
    Key("Q", "queue", "", "Show the merge queue"),
    Key("D", "digest", "", "Show the digest of the last 12 hours"),
    Key("s", "submit", "submit", "Submit a ticket"),
    Key("/", "filter", "", "Filter by title, body, summary, label, executor, repository or phase"),
    Key("?", "help", "help", "This page"),
    Key("q", "quit", "quit", "Quit. The scheduler goes on"),
)


def offers_of(attention: Attention | None) -> set[Offer]:
    """Return what the card of that Attention offers, or that of a ticket which has none open."""
    offers: set[Offer] = {"ticket", *(attention.replies if attention else ())}
    if attention is None or attention.work:
        offers.add("diff")
    if attention and attention.attempts:
        offers.add("attempts")
    return offers


def applies(action: str, offers: set[Offer]) -> bool:
    return any(key.action == action and (key.needs is None or key.needs in offers) for key in KEYS)


def hints(offers: set[Offer]) -> Text:
    shown = [key for key in KEYS if key.hint and _is_worth_a_hint(key, offers)]
    return Text("  ").join(Text.assemble((key.keys, "bold cyan"), f" {key.hint}") for key in shown)


def _is_worth_a_hint(key: Key, offers: set[Offer]) -> bool:
    if key.needs:
        return key.needs in offers
    # Beside a card's own keys there is room for only two of the general ones.
    return not offers or key.keys in ("t", "?")


def help_page() -> list[Text]:
    return [Text.assemble((f"{key.keys.replace(',', ' '):<15}", "bold cyan"), key.help) for key in KEYS]
