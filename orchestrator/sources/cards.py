"""What a card says where it is posted, in pieces that each service draws in its own way."""

import json
import re
from dataclasses import dataclass, replace

from schemas.actions import describe_similar, on_one_line
from schemas.attentions import MAY_HAVE_RUN, Attention
from schemas.diffs import read_diff
from schemas.forms import forms
from schemas.plans import Plan
from schemas.reviews import (
    ITS_CLAIM,
    in_a_line,
    on_top_of,
    one_of_several,
    warnings_about,
    what_approving_a_plan_does,
    where_it_goes,
)
from schemas.text.cutting import beginning, ending
from schemas.text.escapes import as_text, readable, visible
from schemas.tickets import Card

_MOST_FILES, _LONGEST_PROSE, _LONGEST_OUTPUT = 30, 1500, 600
TOO_LONG = "It is too long to show whole here, so it cannot be approved here."
LEFT_OUT = "\n[The rest is left out here.]"


@dataclass(frozen=True)
class Part:
    text: str
    is_code: bool = False
    """Whether every character must be shown as it is, in a fixed width."""
    is_bides_own: bool = False
    """Whether none of it came from a ticket."""
    is_quoted: bool = False
    """Whether it is the executor's prose, which must be set apart from what bide says around it."""
    must_be_whole: bool = False


def page_of(attention: Attention, web_url: str | None) -> str | None:
    return f"{web_url.rstrip('/')}/attentions/{attention.id}" if web_url else None


def _to_approve(card: Card) -> list[Part]:
    """Return what a person must see all of before they approve."""
    action, plan, ticket = card.attention.action, card.attention.plan, card.ticket
    if plan:
        pieces = filter(None, [readable(plan.text), _tickets_of(plan, with_bodies=True)])
        return [Part(text, is_quoted=True, must_be_whole=True) for text in pieces]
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
    return [Part(visible("\n".join(filter(None, texts))), is_code=True, must_be_whole=True)]


def _tickets_of(plan: Plan, with_bodies: bool) -> str:
    described = []
    for ticket in plan.tickets:
        after = f", after {', '.join(ticket.after)}" if ticket.after else ""
        heading = on_one_line(f"Ticket {ticket.key}: {ticket.title} (by {ticket.executor}{after})")
        described.append(f"{heading}\n{ticket.body}".strip() if with_bodies else heading)
    return readable(("\n\n" if with_bodies else "\n").join(described))


def _size(parts: list[Part]) -> int:
    """Count their bytes as JSON within JSON, which is how Feishu is sent them."""
    texts = [json.dumps(part.text, ensure_ascii=False) for part in parts]
    return len(json.dumps(texts, ensure_ascii=False).encode())


def fits(card: Card, room: int) -> bool:
    """Say whether all that would be approved can be shown in that many bytes."""
    return _size(_to_approve(card)) <= room


def shows_similar(card: Card, room: int) -> bool:
    """Say whether the card has all of what approving similar actions would allow."""
    return bool(card.attention.similar) and fits(card, room) and _size([_similar(card.attention)]) <= room // 6


def _similar(attention: Attention) -> Part:
    allowed = visible(describe_similar(attention.similar))
    return Part(f"Approving similar also allows, for this ticket: {allowed}.", must_be_whole=True)


def _cut(text: str, length: int) -> str:
    return text if len(text) <= length else beginning(text, length) + LEFT_OUT


def _prose(text: str, length: int = _LONGEST_PROSE) -> Part:
    return Part(_cut(readable(text), length))


def parts_of(card: Card, room: int) -> list[Part]:
    """What is to be approved has `room` bytes, and the whole card half as many again. A part that is cut says so."""
    attention = card.attention
    parts = [Part(MAY_HAVE_RUN, is_bides_own=True)] if attention.may_have_run else []
    parts += _what_it_asks(card, room)
    if attention.action and attention.action.description:
        parts.append(_prose(f"In its own words: {attention.action.description}", 300))
    if about := " ".join(str((attention.form or {}).get(key, "")) for key in ("title", "description")).strip():
        parts.append(_prose(about, 500))
    parts += _about_the_work(card)
    if attention.status == "pending":
        parts += _what_approving_does(card, room)
    return _shortened([part for part in parts if part.text], room * 3 // 2)


def _what_it_asks(card: Card, room: int) -> list[Part]:
    attention, too_long = card.attention, Part(TOO_LONG, is_bides_own=True)
    prompt = _prose(attention.prompt)
    if attention.work:
        evidence = _prose(in_a_line(attention.work))
        if not attention.work.summary:
            return [evidence, prompt]
        return [evidence, Part(ITS_CLAIM, is_bides_own=True), replace(prompt, is_quoted=True)]
    if attention.kind not in ("approval", "plan"):
        return [replace(prompt, is_code=attention.kind in ("failed", "delivery"))]
    if fits(card, room):
        return _to_approve(card)
    if attention.plan:
        outline = [readable(attention.plan.text), _tickets_of(attention.plan, with_bodies=False)]
        return [*(Part(_cut(text, _LONGEST_PROSE), is_quoted=True) for text in outline), too_long]
    return [Part(beginning(visible(attention.prompt), 300), is_code=True), too_long]


def _about_the_work(card: Card) -> list[Part]:
    work = card.attention.work
    if work is None:
        return []
    failures = [check.output for check in work.checks if not check.passed and check.output.strip()]
    parts = [Part(ending(visible(output), _LONGEST_OUTPUT), is_code=True) for output in failures[:2]]
    notes = list(warnings_about(card.attention))
    if work.attachments:
        names = ", ".join(attached.name for attached in work.attachments)
        notes.append(f"It attached {names}. The web app shows those, and so does `bide attachment`.")
    parts.append(_prose("\n".join(notes)))
    if card.diff and (files := read_diff(card.diff.whole)):
        lines = [f"{ending(visible(file.path), 80)}  +{file.added} -{file.removed}" for file in files[:_MOST_FILES]]
        lines += [f"and {len(files) - _MOST_FILES} more"] if len(files) > _MOST_FILES else []
        parts.append(Part("\n".join(lines), is_code=True))
        parts.append(Part(f"The diff is not shown here. Read it with `bide diff {card.ticket.id}`.", is_bides_own=True))
    return [*parts, _prose(card.obstacle)]


def _what_approving_does(card: Card, room: int) -> list[Part]:
    attention, ticket = card.attention, card.ticket
    parts = [_similar(attention)] if shows_similar(card, room) else []
    if attention.plan:
        parts.append(Part(what_approving_a_plan_does(attention.plan), is_bides_own=True))
    if attention.work and ticket.on:
        parts.append(Part(on_top_of(ticket.on), is_bides_own=True))
    if attention.target:
        parts.append(_prose(where_it_goes(attention)))
    if attention.attempts:
        compare = f"To see them side by side: `bide compare {ticket.id}`"
        parts.append(Part(f"{one_of_several(attention)} {compare}", is_bides_own=True))
        parts.append(_prose(f"This one is by {ticket.executor}{f', with {ticket.model}' if ticket.model else ''}."))
    return parts


def _shortened(parts: list[Part], room: int) -> list[Part]:
    """Halve the longest part that may be cut, until they all fit."""
    while _size(parts) > room:
        sizes = {
            position: _size([part])
            for position, part in enumerate(parts)
            if not (part.is_bides_own or part.must_be_whole) and len(part.text) > 3 * len(LEFT_OUT)
        }
        if not sizes:
            break
        longest = max(sizes, key=sizes.__getitem__)
        parts[longest] = replace(parts[longest], text=_cut(parts[longest].text, len(parts[longest].text) // 2))
    return parts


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
