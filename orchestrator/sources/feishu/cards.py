"""Draws cards in Feishu's JSON 2.0, and reads their forms and people's messages. A ticket's text is never markup."""

import json
import re
from contextlib import suppress
from datetime import datetime

from orchestrator.sources.cards import page_of, parts_of
from orchestrator.sources.chat import controls
from orchestrator.sources.chat.controls import Entries, Field
from orchestrator.sources.source import Post
from schemas.attentions import Attention, Reply
from schemas.errors import BideError
from schemas.text.cutting import beginning
from schemas.text.escapes import readable
from schemas.tickets import Card
from schemas.values import JsonObject

_MOST_BYTES = 28_000


def _plain(text: str) -> JsonObject:
    return {"tag": "plain_text", "content": text}


def _paragraph(text: str) -> JsonObject:
    return {"tag": "div", "text": _plain(text)}


def mark_of(post: Post) -> str:
    """A card has no hidden field by which to find it again, so this is shown, as its subtitle."""
    return f"bide {post.key[:10]}"


def content(post: Post, web_url: str | None) -> str:
    card = post.card
    above = [_paragraph(beginning(readable(post.text), 2000))] if post.text else []
    if card is None:
        return _as_json(post, above)
    for part in parts_of(card, controls.ROOM):
        above += [_paragraph(part.text), {"tag": "hr"}] if part.is_quoted else [_paragraph(part.text)]
    below: list[JsonObject] = []
    if page := page_of(card.attention, web_url):
        opens = [{"type": "open_url", "default_url": page}]
        below.append({"tag": "button", "text": _plain("Open in bide"), "behaviors": opens})
    if footnote := controls.footnote(card, web_url):
        below.append(_paragraph(footnote))
    whole = _as_json(post, [*above, *_form(card), *below])
    if len(json.dumps(whole, ensure_ascii=False).encode()) <= _MOST_BYTES:
        return whole
    instead = f"Its fields are too large for a card, so reply {controls.where_to_reply(card.attention, web_url)}"
    return _as_json(post, [*above, _paragraph(instead), *below])


def _as_json(post: Post, elements: list[JsonObject]) -> str:
    card = post.card
    title = f"{card.attention.id} {card.attention.kind}: {card.attention.title}" if card else "bide"
    colour = "orange" if card and not post.text else "grey"
    header = {"title": _plain(beginning(readable(title), 100)), "subtitle": _plain(mark_of(post)), "template": colour}
    whole = {"schema": "2.0", "config": {"update_multi": True}, "header": header, "body": {"elements": elements}}
    return json.dumps(whole, ensure_ascii=False, separators=(",", ":"))


def _form(card: Card) -> list[JsonObject]:
    """The fields are on the card itself, so Approve takes any edits and needs no button of its own for them."""
    attention, buttons, fields = card.attention, controls.buttons_of(card), []
    if "answer" in buttons:
        fields += controls.form_fields(attention)
    if "edit" in buttons:
        fields += controls.argument_fields(attention)
    if "reject" in buttons:
        fields.append(controls.NOTE)
    elements = [element for field in fields for element in _control(field)]
    elements += [_button(reply, attention) for reply in buttons if reply != "edit"]
    return [{"tag": "form", "name": "reply", "elements": elements}] if buttons else []


def _button(reply: Reply, attention: Attention) -> JsonObject:
    return {
        "tag": "button",
        "name": f"{reply}_{attention.ticket}_{attention.number}",
        "text": _plain(controls.label_of(reply, attention)),
        "type": "primary" if reply in ("approve", "answer", "resume") else "default",
        "form_action_type": "submit",
        "behaviors": [{"type": "callback", "value": {"attention": attention.id, "button": reply}}],
    }


def pressed_in(action: JsonObject) -> tuple[str, str]:
    """Return the Attention's id and the button. A form's button may come back with only its name."""
    if named := re.fullmatch(r"([a-z]+)_(\d+)_(\d+)", action.get("name") or ""):
        return f"{named[2]}.{named[3]}", named[1]
    value = action.get("value") or {}
    if "attention" not in value:
        raise BideError("invalid_input", "Feishu did not say which card that was, so nothing was done. Use: bide inbox")
    return value["attention"], value["button"]


def _control(field: Field) -> list[JsonObject]:
    """None is marked as required, since that would keep every other button from working."""
    options = [{"text": _plain(text), "value": str(position)} for position, text in enumerate(field.options)]
    element: JsonObject
    match field.kind:
        case "one":
            element = {"tag": "select_static", "options": options}
        case "many":
            element = {
                "tag": "multi_select_static",
                "options": options,
                "selected_values": list(map(str, field.picked)),
            }
        case "date" | "time":
            element = {"tag": "date_picker" if field.kind == "date" else "picker_datetime"}
        case _:
            kind = "multiline_text" if field.kind == "text" else "text"
            element = {"tag": "input", "input_type": kind, "rows": 2, "default_value": field.text}
    label = f"{field.label} ({field.hint})" if field.hint else field.label
    return [_paragraph(label), element | {"name": field.name, "width": "fill"}]


def entries_in(form: JsonObject, attention: Attention) -> Entries:
    """A picker sends its value with the person's offset from UTC, as in `2030-01-31 09:00 +0800`."""
    entries: Entries = {name: value or "" for name, value in form.items()}
    for field in controls.form_fields(attention):
        picked = str(entries.get(field.name, ""))
        if field.kind == "date":
            entries[field.name] = picked.partition(" ")[0]
        elif field.kind == "time":
            with suppress(ValueError):
                entries[field.name] = datetime.strptime(picked, "%Y-%m-%d %H:%M %z").isoformat()
    return entries


def text_in(content: str) -> str:
    """Return the words of a message, which is plain text, or rich text in paragraphs, or has none."""
    message = json.loads(content)
    if "content" not in message:
        return str(message.get("text", ""))

    def words(piece: JsonObject) -> str:
        text = str(piece.get("text") or piece.get("user_id") or "")
        return f"{text} ({piece['href']})" if piece.get("href", text) != text else text

    return "\n".join([message.get("title") or "", *("".join(map(words, line)) for line in message["content"])]).strip()
