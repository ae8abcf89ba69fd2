"""The keys: one table for the bindings, the hints at the foot of the screen, and the help."""

from dataclasses import dataclass

from rich.text import Text

_ANY = ("approval", "action", "review", "question", "blocked", "failed", "delivery", "ticket")


@dataclass(frozen=True)
class Key:
    keys: str
    action: str
    hint: str
    help: str
    cards: tuple[str, ...] | None = None
    """The kinds of card that it acts on. None if it needs none."""


KEYS = (
    Key("a", "deed('approve')", "approve", "Approve an action, a submit or a review", ("approval", "action", "review")),
    Key("a", "deed('approve')", "resume", "Release a blocked or failed ticket", ("blocked", "failed", "delivery")),
    Key("enter", "enter", "answer", "Go to the form, to its next field, and from the last one send it", ("question",)),
    Key("1-9", "", "", "Pick that option. If it is the whole form, that answers it", ("question",)),
    Key("r", "deed('reject')", "reject", "Reject, with a note", ("approval", "action", "review", "question")),
    Key("l", "deed('similar')", "similar", "Approve, and allow its ticket what the card calls similar", ("similar",)),
    Key("e", "deed('edit')", "edit", "Edit an action's arguments, and approve that", ("action",)),
    Key("w", "deed('always')", "always", "Approve, and add the narrowest rule that allows it", ("action",)),
    Key("m", "deed('message')", "message", "Write a message", _ANY),
    Key("M", "deed('interrupt')", "", "Interrupt its turn with a message", _ANY),
    Key("p", "deed('pause')", "", "Pause", _ANY),
    Key("x", "deed('stop')", "", "Stop", _ANY),
    Key("R", "deed('retry')", "", "Retry", _ANY),
    Key("f", "deed('fork')", "", "Fork from one of its Attentions", _ANY),
    Key("d", "deed('diff')", "diff", "Page its whole diff", ("review", "ticket")),
    Key("h", "deed('history')", "", "Page its history", _ANY),
    Key("g", "apart", "", "Take a group apart, to decide each alone"),
    Key("j,down", "move(1)", "", "Next"),
    Key("k,up", "move(-1)", "", "Previous"),
    Key("J", "move(20)", "", "Twenty on"),
    Key("K", "move(-20)", "", "Twenty back"),
    Key("space,pagedown", "scroll(1)", "", "Scroll the card down"),
    Key("b,pageup", "scroll(-1)", "", "Scroll the card up"),
    Key("t", "switch", "tickets", "Switch between the inbox and the tickets"),
    Key("s", "submit", "submit", "Submit a ticket"),
    Key("/", "filter", "", "Filter by title, label, executor, phase or prompt"),
    Key("?", "help", "help", "This page"),
    Key("q", "quit", "quit", "Quit. A scheduler that runs inside ends too"),
)


def _acts_on(key: Key, card: str | None) -> bool:
    """A card of the kind `similar` is an action for which that can be offered."""
    return key.cards is not None and (card in key.cards or (card == "similar" and "action" in key.cards))


def applies(action: str, card: str | None) -> bool:
    return any(key.action == action and (key.cards is None or _acts_on(key, card)) for key in KEYS)


def hints(card: str | None) -> Text:
    shown = [key for key in KEYS if key.hint and (_acts_on(key, card) if key.cards else not card or key.keys in "t?")]
    return Text("  ").join(Text.assemble((key.keys, "bold cyan"), f" {key.hint}") for key in shown)


def help_page() -> list[Text]:
    return [Text.assemble((f"{key.keys.replace(',', ' '):<15}", "bold cyan"), key.help) for key in KEYS]
