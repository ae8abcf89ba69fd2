"""Writes one message about everything that a target has yet to hear, or about a digest."""

from collections.abc import Callable, Sequence

from orchestrator.sources.cards import BREAK
from schemas.actions import on_one_line
from schemas.attentions import Attention
from schemas.digest import Digest
from schemas.digest_lines import headline, notes_on, period_of, sections_of
from schemas.events import Event
from schemas.reviews import ITS_CLAIM, in_a_line
from schemas.tickets import Ticket
from schemas.values import JsonObject, Value

_MOST_LISTED, _BETWEEN_TITLE_AND_BODY = 10, 8
_LINES_OF_A_DIGEST = 20


class Notice(Value):
    ticket: int
    title: str
    kind: str
    """The kind of its Attention, or `notify`."""
    text: str
    attention: str | None = None
    reply: list[str]
    """The commands that a person can type next."""
    link: str | None


def notice_of(event: Event, ticket: Ticket, web_url: str | None) -> Notice | None:
    """Return None if the event is no news: its Attention has been answered meanwhile, or is a person's own pause."""
    asked = next((attention for attention in ticket.attentions if attention.id == event.attention), None)
    if event.type == "asked" and (asked is None or asked.on == "pause"):
        return None
    page = f"attentions/{asked.id}" if asked else f"tickets/{ticket.id}"
    return Notice(
        ticket=ticket.id,
        title=ticket.title,
        kind=asked.kind if asked else "notify",
        text=_text_of(event, asked),
        attention=event.attention,
        reply=asked.reply_commands() if asked else [f"bide show {ticket.id}"],
        link=f"{web_url.rstrip('/')}/{page}" if web_url else None,
    )


def _text_of(event: Event, asked: Attention | None) -> str:
    if asked and asked.work and asked.work.changes:
        return f"{in_a_line(asked.work)}. {ITS_CLAIM} {event.text}" if asked.work.summary else in_a_line(asked.work)
    return f"MAY HAVE RUN: {event.text}" if asked and asked.may_have_run else event.text


def message(notices: Sequence[Notice], room: int | None = None) -> JsonObject:
    """With `room`, fewer are listed until the title and the body together have no more characters than that."""
    title = f"bide: {_heading(notices[0]) if len(notices) == 1 else _counts(notices)}"
    bodies = [_body(notices, listed, text) for listed in range(_MOST_LISTED, 0, -1) for text in (1000, 200, 60)]
    fitting = (body for body in bodies if room is None or len(title) + len(body) + _BETWEEN_TITLE_AND_BODY <= room)
    body = next(fitting, "See: bide inbox")
    return {"title": title, "body": body, "notifications": [notice.model_dump() for notice in notices]}


def digest_message(digest: Digest, room: int | None = None, made_harmless: Callable[[str], str] = str) -> JsonObject:
    """As `message`. The body goes through `made_harmless` before it is measured."""
    title = f"bide: {headline(digest)}"
    bodies = (made_harmless(_digest_body(digest, lines)) for lines in range(_LINES_OF_A_DIGEST, 0, -1))
    fitting = (body for body in bodies if room is None or len(title) + len(body) + _BETWEEN_TITLE_AND_BODY <= room)
    body = next(fitting, "See: bide digest")
    return {"title": title, "body": body, "notifications": [], "digest": digest.model_dump(mode="json")}


def _digest_body(digest: Digest, room: int) -> str:
    lines = [period_of(digest), *(shortened(note, 200) for note in notes_on(digest))]
    for section in sections_of(digest, room):
        lines += ["", section.heading]
        for item in section.items:
            about = f" ({shortened(item.text, 80)})" if item.text else ""
            lines.append(f"{item.attention or item.ticket} {shortened(item.title, 60)}{about}")
    return "\n".join(lines)


def _body(notices: Sequence[Notice], listed: int, longest_text: int) -> str:
    if len(notices) == 1:
        return "\n".join(_lines(notices[0], longest_text))
    paragraphs = [[_heading(notice), *_lines(notice, min(longest_text, 200))] for notice in notices[:listed]]
    if len(notices) > listed:
        paragraphs.append([f"And {len(notices) - listed} more: bide inbox"])
    return "\n\n".join("\n".join(lines) for lines in paragraphs)


def _counts(notices: Sequence[Notice]) -> str:
    waiting = sum(notice.attention is not None for notice in notices)
    counts = []
    if waiting:
        counts.append(f"{waiting} waiting for you")
    if waiting < len(notices):
        counts.append(f"{len(notices) - waiting} to know of")
    return ", ".join(counts)


def _heading(notice: Notice) -> str:
    return f"{notice.attention or notice.ticket} {notice.kind}: {shortened(notice.title, 80)}"


def _lines(notice: Notice, room: int) -> list[str]:
    return [line for line in (shortened(notice.text, room), *notice.reply[:2], notice.link) if line]


def shortened(text: str, room: int) -> str:
    """Put the text on one line, so that none of it can pass for the command to reply."""
    line = "".join(
        character if character.isprintable() or character == BREAK else " "
        for character in on_one_line(text[: 2 * room])
    )
    return line if len(line) <= room and len(text) <= 2 * room else f"{line[:room]}…"
