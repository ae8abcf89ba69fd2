"""Draws cards and dialogs in Block Kit, and reads what a dialog sends back. A ticket's text is never markup."""

import html
import json
import re
from datetime import UTC, datetime

from orchestrator.sources.cards import Part, inert, page_of, parts_of
from orchestrator.sources.chat import controls
from orchestrator.sources.chat.controls import Entries, Field
from orchestrator.sources.source import Post
from schemas.attentions import Reply
from schemas.text.cutting import beginning
from schemas.text.escapes import readable
from schemas.tickets import Card
from schemas.values import JsonObject

_LONGEST_TEXT, _LONGEST_HEADING = 2900, 300
"""Block Kit allows a text 3,000 characters."""
OPEN_A_DIALOG: tuple[Reply, ...] = ("answer", "edit", "reject")


def _plain(text: str) -> JsonObject:
    return {"type": "plain_text", "text": text or " ", "emoji": False}


def _block(part: Part) -> JsonObject:
    if not (part.is_code or part.is_quoted):
        return {"type": "section", "text": _plain(beginning(part.text, _LONGEST_TEXT))}
    pieces = [part.text[start : start + _LONGEST_TEXT] for start in range(0, len(part.text), _LONGEST_TEXT)]
    kind = "rich_text_preformatted" if part.is_code else "rich_text_quote"
    text = {"type": kind, "elements": [{"type": "text", "text": piece} for piece in pieces]}
    return {"type": "rich_text", "elements": [text]}


def message(post: Post, web_url: str | None) -> JsonObject:
    """The first block's id is the post's key, by which it is found again."""
    card, heading = post.card, readable(post.text)
    if card and not heading:
        heading = f"{card.attention.id} {card.attention.kind}: {readable(card.attention.title)}"
    heading = beginning(heading, _LONGEST_HEADING) if card else heading
    blocks = [_block(Part(heading)) | {"block_id": post.key}]
    if card:
        blocks += map(_block, parts_of(card, controls.ROOM))
        buttons = [_button(reply, card) for reply in controls.buttons_of(card)]
        if page := page_of(card.attention, web_url):
            buttons.append({"type": "button", "action_id": "page", "text": _plain("Open in bide"), "url": page})
        blocks += [{"type": "actions", "elements": buttons}] if buttons else []
        if footnote := controls.footnote(card, web_url):
            blocks.append({"type": "context", "elements": [_plain(footnote)]})
    # This is only for notifications, and is the one place where Slack would read mentions.
    text = html.escape(inert(beginning(heading, _LONGEST_HEADING)), quote=False)
    return {"text": text, "blocks": blocks, "parse": "none"}


def _button(reply: Reply, card: Card) -> JsonObject:
    label = controls.label_of(reply, card.attention)
    button = {"type": "button", "action_id": reply, "text": _plain(label), "value": card.attention.id}
    return button | ({"style": "primary"} if reply in ("approve", "answer", "resume") else {})


def dialog(card: Card, reply: Reply) -> JsonObject:
    attention = card.attention
    fields = [controls.NOTE]
    if reply == "answer":
        fields = controls.form_fields(attention)
    elif reply == "edit":
        fields = [*controls.argument_fields(attention), controls.NOTE]
    return {
        "type": "modal",
        "title": _plain(beginning(f"{attention.id} {attention.kind}", 24)),
        "submit": _plain(controls.label_of(reply, attention)),
        "private_metadata": json.dumps([attention.id, reply]),
        "blocks": [*map(_block, parts_of(card, controls.ROOM)), *map(_input, fields)],
    }


def _input(field: Field) -> JsonObject:
    options = [{"text": _plain(text), "value": str(position)} for position, text in enumerate(field.options)]
    element: JsonObject
    match field.kind:
        case "one":
            element = {"type": "static_select", "options": options}
        case "many":
            element = {"type": "multi_static_select", "options": options}
            element |= {"initial_options": [options[position] for position in field.picked]} if field.picked else {}
        case "date" | "time":
            element = {"type": "datepicker" if field.kind == "date" else "datetimepicker"}
        case _:
            element = {"type": "plain_text_input", "multiline": field.kind != "line"}
            element |= {"initial_value": field.text} if field.text else {}
    block = {"type": "input", "block_id": field.name, "label": _plain(field.label), "optional": not field.required}
    return block | {"element": element | {"action_id": "entry"}} | ({"hint": _plain(field.hint)} if field.hint else {})


def entries_in(view: JsonObject) -> Entries:
    entries: Entries = {}
    for name, block in view["state"]["values"].items():
        state = block["entry"]
        if "selected_options" in state:
            entries[name] = [option["value"] for option in state["selected_options"] or []]
        elif state.get("selected_date_time"):
            entries[name] = datetime.fromtimestamp(state["selected_date_time"], UTC).isoformat()
        else:
            picked = (state.get("selected_option") or {}).get("value")
            entries[name] = picked or state.get("selected_date") or state.get("value") or ""
    return entries


def as_typed(text: str, bot: str) -> str:
    """Undo what Slack does to a message: it marks links and mentions with angle brackets, and escapes the rest."""

    def unmarked(found: re.Match[str]) -> str:
        target, _, label = found[1].partition("|")
        if target == f"@{bot}":
            return ""
        return label if label and target.endswith(label) else f"{label} ({target})" if label else target

    plain = re.sub(r"<([^<>]*)>", unmarked, text)
    return plain.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&").strip()
