"""The buttons and fields of a card in a chat, and how what comes back from them is read."""

from dataclasses import dataclass
from typing import Literal

from orchestrator.sources.cards import fits, has_a_password, page_of, shows_similar
from schemas.attentions import Attention, Reply
from schemas.errors import BideError
from schemas.forms import forms
from schemas.forms.editing import Editable, edits
from schemas.forms.typed import read_entry
from schemas.text.cutting import beginning
from schemas.text.escapes import as_text, readable
from schemas.tickets import Card
from schemas.values import JsonObject

ROOM = 6000
"""The bytes in which an action or a plan must fit. Slack takes about 12,000 characters in a message. Feishu takes
30 KB, but its card has the arguments again in its fields.
"""
LONGEST_ENTRY, _MOST_FIELDS, _MOST_OPTIONS = 1000, 20, 100
LABELS: dict[Reply, str] = {
    "answer": "Answer",
    "approve": "Approve",
    "similar": "Approve similar",
    "edit": "Edit and approve",
    "resume": "Resume",
    "reject": "Reject",
    "decline": "Let it decide",
}
Entries = dict[str, str | list[str]]
"""What was put in each field, by its name: text, or the positions of the options that were picked."""


@dataclass(frozen=True)
class Field:
    name: str
    label: str
    kind: Literal["text", "line", "date", "time", "one", "many"] = "text"
    hint: str = ""
    text: str = ""
    options: tuple[str, ...] = ()
    picked: tuple[int, ...] = ()
    required: bool = False


NOTE = Field("note", "Note")


class WrongEntry(BideError):
    def __init__(self, field: str, message: str) -> None:
        super().__init__("invalid_answer", message)
        self.field = field


def label_of(reply: Reply, attention: Attention) -> str:
    return "Send back" if reply == "reject" and attention.plan else LABELS[reply]


def buttons_of(card: Card) -> list[Reply]:
    attention, unusable = card.attention, set[Reply]()
    if not fits(card, ROOM):
        unusable |= {"approve", "edit"}
    if not shows_similar(card, ROOM):
        unusable.add("similar")
    arguments = argument_fields(attention)
    if not 0 < len(arguments) <= _MOST_FIELDS or any(len(field.text) > LONGEST_ENTRY for field in arguments):
        unusable.add("edit")
    fields = form_fields(attention) if attention.kind == "question" else []
    is_too_large = len(fields) > _MOST_FIELDS or sum(len(field.options) for field in fields) > _MOST_OPTIONS
    if is_too_large or has_a_password(attention):
        unusable.add("answer")
    return [reply for reply in LABELS if reply in attention.replies and reply not in unusable]


def where_to_reply(attention: Attention, web_url: str | None) -> str:
    """Finish a sentence such as "Answer it ...", for what cannot be done in a chat."""
    page = page_of(attention, web_url)
    return f"on its page: {page}" if page else "in a terminal, with: bide inbox"


def footnote(card: Card, web_url: str | None) -> str:
    """Say what a reply in the thread would do, and where to do what the card has no button for."""
    attention, where = card.attention, where_to_reply(card.attention, web_url)
    if attention.status != "pending":
        return ""
    if has_a_password(attention):
        return f"It asks for a password. Never type one here: no reply in this thread is taken. Answer it {where}"
    effect = card.message_effect.replace("A message", "A reply in this thread", 1)
    lacking = [reply for reply in ("answer", "approve") if reply in attention.replies and reply not in buttons_of(card)]
    return f"{effect} It is too large for a chat, so {lacking[0]} it {where}" if lacking else effect


def argument_fields(attention: Attention) -> list[Field]:
    arguments = {name: Editable(as_text(it)) for name, it in attention.action.args.items()} if attention.action else {}
    return [
        Field(f"argument{position}", beginning(readable(name), 100), hint=argument.hint, text=argument.shown)
        for position, (name, argument) in enumerate(arguments.items())
    ]


def form_fields(attention: Attention) -> list[Field]:
    """A default is only named, so that a field which is left empty plainly means it."""
    fields = []
    for position, field in enumerate(forms.fields(attention.form)):
        default = f"Left empty, it is {as_text(field.default)}." if field.default is not None else ""
        hints = [field.description, forms.expected(field) if field.type != "string" and not field.choices else ""]
        hints += [default] if _kind_of(field) != "many" else []
        chosen = field.default if isinstance(field.default, list) else []
        fields.append(
            Field(
                name=f"field{position}",
                label=beginning(readable(field.title), 100) if attention.form else "Answer",
                kind=_kind_of(field),
                hint=beginning(readable(" ".join(filter(None, hints))), 100),
                options=tuple(beginning(readable(option.title), 70) or " " for option in field.choices),
                picked=tuple(at for at, option in enumerate(field.choices) if option.value in chosen),
                required=field.required and field.default is None and not field.nullable and field.type != "array",
            )
        )
    return fields


def _kind_of(field: forms.FormField) -> Literal["text", "line", "date", "time", "one", "many"]:
    if field.choices:
        return "many" if field.type == "array" else "one"
    if field.format in ("date", "date-time"):
        return "date" if field.format == "date" else "time"
    return "text" if field.type in ("string", "array") and not field.format else "line"


def read_answer(attention: Attention, entries: Entries) -> JsonObject:
    values: JsonObject = {}
    for shown, field in zip(form_fields(attention), forms.fields(attention.form), strict=True):
        entry = entries.get(shown.name) or ""
        picked = [at for at in range(len(shown.options)) if str(at) in (entry if isinstance(entry, list) else [entry])]
        try:
            values |= read_entry(attention.form, field, picked if shown.options else str(entry))
        except BideError as error:
            raise WrongEntry(shown.name, shown.label + error.message.removeprefix(field.name)) from None
    return values


def read_edit(attention: Attention, entries: Entries) -> JsonObject:
    arguments = attention.action.args if attention.action else {}
    fields = zip(arguments, argument_fields(attention), strict=True)
    return edits(arguments, {name: str(entries[field.name]) for name, field in fields if field.name in entries})
