"""What a card says where it is posted, in pieces that each service draws in its own way."""

import json
import re
from dataclasses import dataclass

from schemas.actions import describe_similar
from schemas.attentions import MAY_HAVE_RUN, Attention
from schemas.diffs import read_diff
from schemas.forms import forms
from schemas.reviews import ITS_CLAIM, in_a_line, warnings_about, where_it_goes
from schemas.text.cutting import beginning, ending
from schemas.text.escapes import as_text, readable, visible
from schemas.tickets import Card

_MOST_FILES, _LONGEST_PROSE, _LONGEST_OUTPUT = 30, 1500, 600
TOO_LONG = "It is too long to show whole here, so it cannot be approved here."


@dataclass(frozen=True)
class Part:
    text: str
    is_code: bool = False
    """Whether every character must be shown as it is, in a fixed width."""
    is_bides_own: bool = False
    """Whether none of it came from a ticket."""


def page_of(attention: Attention, web_url: str | None) -> str | None:
    return f"{web_url.rstrip('/')}/attentions/{attention.id}" if web_url else None


def _to_approve(card: Card) -> list[Part]:
    """Return what a person must see all of before they approve."""
    action, ticket = card.attention.action, card.ticket
    if action:
        lines = [f"{name}: {as_text(value)}" for name, value in action.args.items()]
        during = action.during and f"While running: {action.during}"
        texts = [f"Tool: {action.tool}", *lines, during, action.diff]
    elif card.attention.on == "submit":
        texts = [
            f"Start on {ticket.executor}: {ticket.title}",
            ticket.body,
            (ticket.data and as_text(ticket.data)) or "",
        ]
    else:
        return []
    return [Part(visible("\n".join(filter(None, texts))), is_code=True)]


def fits(card: Card, room: int) -> bool:
    """`room` is in bytes. The text is measured as JSON within JSON, which is how Feishu is sent it."""
    texts = [json.dumps(part.text, ensure_ascii=False) for part in _to_approve(card)]
    return len(json.dumps(texts, ensure_ascii=False).encode()) <= room


def parts_of(card: Card, room: int) -> list[Part]:
    attention = card.attention
    parts = [Part(MAY_HAVE_RUN, is_bides_own=True)] if attention.may_have_run else []
    if attention.work:
        parts.append(Part(readable(in_a_line(attention.work))))
        parts += [Part(ITS_CLAIM, is_bides_own=True)] if attention.work.summary else []
    if attention.kind != "approval":
        is_output = attention.kind in ("failed", "delivery")
        parts.append(Part(beginning(readable(attention.prompt), _LONGEST_PROSE), is_code=is_output))
    elif fits(card, room):
        parts += _to_approve(card)
    else:
        parts += [Part(beginning(visible(attention.prompt), 300), is_code=True), Part(TOO_LONG, is_bides_own=True)]
    if attention.action and attention.action.description:
        parts.append(Part(f"In its own words: {beginning(readable(attention.action.description), 300)}"))
    if attention.similar and attention.status == "pending" and fits(card, room):
        parts.append(Part(f"Approving similar also allows, for this ticket: {describe_similar(attention.similar)}."))
    if about := " ".join(str((attention.form or {}).get(key, "")) for key in ("title", "description")).strip():
        parts.append(Part(beginning(readable(about), 500)))
    return parts + _about_the_work(card)


def _about_the_work(card: Card) -> list[Part]:
    work, parts = card.attention.work, []
    if work and work.checks:
        failures = [check.output for check in work.checks if not check.passed and check.output.strip()]
        parts += [Part(visible(ending(output, _LONGEST_OUTPUT)), is_code=True) for output in failures[:2]]
    notes = [*warnings_about(card.attention), *([where_it_goes(card.attention)] if card.attention.target else [])]
    if work and work.attachments:
        names = ", ".join(attached.name for attached in work.attachments)
        notes.append(f"It attached {names}. The web app shows those, and so does `bide attachment`.")
    if notes:
        parts.append(Part(beginning(readable("\n".join(notes)), _LONGEST_PROSE)))
    if card.diff and (files := read_diff(card.diff.whole)):
        lines = [f"{ending(visible(file.path), 80)}  +{file.added} -{file.removed}" for file in files[:_MOST_FILES]]
        lines += [f"and {len(files) - _MOST_FILES} more"] if len(files) > _MOST_FILES else []
        parts.append(Part("\n".join(lines), is_code=True))
    return parts + ([Part(card.obstacle)] if card.obstacle else [])


def has_a_password(attention: Attention) -> bool:
    return bool(forms.secret_names(attention.form))


BREAK = "\u200b"
"""A space with no width."""
_COULD_ACT = re.compile(r"(?m)(?<=[@<!])(?=\S)|^(?=/)")


def inert(text: str) -> str:
    """For a service that has no way to post plain text. It looks the same, but must not be copied."""
    return _COULD_ACT.sub(BREAK, text)


def fenced(text: str) -> str:
    """Return a block of code for Markdown. It is indented, since bots look for commands at the start of a line."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return "\n".join(f" {line}" for line in [fence, *re.split(r"\r\n?|\n", text), fence])
