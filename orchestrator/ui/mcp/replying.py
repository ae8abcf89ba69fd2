"""Shows the person a card in an elicitation, and applies what they enter. The assistant only says which card."""

from dataclasses import dataclass

from mcp import types
from pydantic import Field

from orchestrator.service.actors import person
from orchestrator.service.replies import Receipt
from orchestrator.service.service import Service
from orchestrator.ui.display import views
from orchestrator.ui.display.cards import fate_of_a_note
from orchestrator.ui.mcp import folding
from orchestrator.ui.mcp.tools import card_text
from schemas.actors import Sender
from schemas.errors import BideError
from schemas.forms import forms
from schemas.forms.typed import read_entry
from schemas.text.escapes import as_text, readable
from schemas.tickets import Card
from schemas.values import JsonObject, Value

_DECISIONS = ("approve", "reject", "resume")
_WIDTH, _LONGEST_CARD = 76, 20_000


class Reply(Value):
    """Show the person the card of an open Attention in a dialog, where they answer, approve or reject it.

    You cannot reply for them, or fill anything in. This returns what they did.
    """

    attention: str = Field(description="The Attention's id, such as 12.3.")


@dataclass(frozen=True)
class Dialog:
    card: Card
    request: types.ElicitRequestFormParams


async def dialog_for(service: Service, id: str, client: str) -> Dialog:
    attention = await service.inbox.open_attention(id)
    _, cards = await service.inbox.cards(attention.ticket)
    card = next((card for card in cards if card.attention.id == attention.id), None)
    if card is None:
        raise BideError("already_resolved", await service.inbox.how_it_closed(attention.id))
    text, elsewhere = card_text(card, _WIDTH, with_fields=False), f"The person can run: bide show {attention.ticket}"
    if forms.secret_names(attention.form):
        raise BideError(
            "forbidden", f"{attention.id} asks for a password, which must not go through a chat. {elsewhere}"
        )
    if len(text) > _LONGEST_CARD:
        raise BideError("too_large", f"{attention.id} is too long to show whole in a dialog. {elsewhere}")
    if not {"answer", *_DECISIONS} & {*attention.replies}:
        raise BideError("invalid_answer", f"{attention.id} cannot be decided in a dialog. {elsewhere}")
    form = _form_of_a_question(card) if "answer" in attention.replies else _form_of_a_decision(card)
    request = types.ElicitRequestFormParams(message=text, requested_schema=form)
    return Dialog(card, folding.folded(card, request) if client in folding.CLIENTS else request)


def _form_of_a_decision(card: Card) -> JsonObject:
    """The decision has no default, so accepting the dialog as it stands decides nothing."""
    offered = [decision for decision in _DECISIONS if decision in card.attention.replies]
    properties = {
        "decision": {"type": "string", "title": "Decision", "enum": offered},
        "note": {"type": "string", "title": "Note", "description": fate_of_a_note(card)},
    }
    return {"type": "object", "properties": properties, "required": ["decision"]}


def _form_of_a_question(card: Card) -> JsonObject:
    """An elicitation takes only a part of what a form may have. The answer is checked against the whole form."""
    fields = forms.fields(card.attention.form)
    required = [field.name for field in fields if field.required and field.default is None and not field.nullable]
    return {"type": "object", "properties": {field.name: _schema_of(field) for field in fields}, "required": required}


def _schema_of(field: forms.FormField) -> JsonObject:
    hints = [field.description, "" if field.choices or field.type == "string" else forms.expected(field)]
    hints += [] if field.default is None else [f"Left empty, it is {as_text(field.default)}."]
    schema: JsonObject = {"type": "string", "title": readable(field.title)}
    if any(hints):
        schema["description"] = readable(" ".join(filter(None, hints)))
    if not field.choices:
        return schema | ({"type": field.type} if field.type in ("integer", "number") else {})
    options = {"type": "string", "enum": _labels_of(field)}
    return schema | ({"type": "array", "items": options} if field.type == "array" else options)


def _labels_of(field: forms.FormField) -> list[str]:
    titles = [readable(option.title) for option in field.choices]
    return titles if len({*titles}) == len(titles) else [f"{at}. {title}" for at, title in enumerate(titles, 1)]


async def apply(service: Service, dialog: Dialog, result: types.ElicitResult) -> str:
    """Return what came of it, in words for the assistant."""
    attention, entered = dialog.card.attention, dict(result.content or {})
    if result.action != "accept":
        return f"The person closed the dialog without replying, so {attention.id} is unchanged."
    sender = Sender(person(f"{person().name}, through an MCP elicitation"), seen=dialog.card.ticket.events)
    try:
        what, receipt = await _send(service, sender, dialog.card, entered)
    except BideError as error:
        raise error.reworded(f"{error.message}\nWhat the person entered was not applied: {as_text(entered)}") from None
    noted = " Their note is kept in its history, and the executor does not get it." * receipt.text_is_only_noted
    return f"The person {what} {attention.id}.{views.outcome('', receipt.ticket).plain}{noted}"


async def _send(service: Service, sender: Sender, card: Card, entered: JsonObject) -> tuple[str, Receipt]:
    id, replies = card.attention.id, service.replies
    if "answer" in card.attention.replies:
        return "answered", await replies.answer(sender, id, _answer_in(card, entered))
    note = str(entered.get("note") or "").strip() or None
    match entered.get("decision"):
        case "approve":
            return "approved", await replies.approve(sender, id, note)
        case "reject":
            return "rejected", await replies.reject(sender, id, note)
        case "resume":
            return "resumed", await replies.release(sender, id, note)
    raise BideError("invalid_answer", f"No decision was chosen, so {id} is unchanged.")


def _answer_in(card: Card, entered: JsonObject) -> JsonObject:
    form, values = card.attention.form, JsonObject()
    for field in forms.fields(form):
        entry = entered.get(field.name)
        if not field.choices:
            values |= read_entry(form, field, "" if entry is None else as_text(entry))
        elif entry is not None or field.default is None:
            labels, picked = _labels_of(field), entry if isinstance(entry, list) else [entry] if entry else []
            if any(label not in labels for label in picked):
                raise BideError("invalid_answer", f"{field.name} must be one of: {', '.join(labels)}.")
            values |= read_entry(form, field, [labels.index(label) for label in picked])
    return values
