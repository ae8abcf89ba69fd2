"""Writes bide's comments and pull requests. A ticket's text goes only in blocks of code, where it can do nothing."""

import textwrap

from orchestrator.sources.cards import Part, fenced, fits, has_a_password, inert, page_of, parts_of
from orchestrator.sources.source import Post
from schemas.attentions import MAY_HAVE_RUN, Attention
from schemas.forms import forms
from schemas.reviews import ITS_CLAIM, evidence_of
from schemas.text.cutting import beginning
from schemas.text.escapes import readable
from schemas.tickets import Card, Ticket
from schemas.work import Work

OWN = "<!-- bide "
"""Every comment of bide's starts with this. Its token may be a person's, so the author does not tell."""
_MOST_FIELDS, _LONGEST_FACT, _WIDTH = 40, 1000, 100
ROOM = 20_000
"""A comment can have 65,536 characters, and indenting may double a text."""


def mark_of(post: Post) -> str:
    return f"{OWN}{post.key} -->"


def comment(post: Post, is_public: bool, web_url: str | None, listener: int | None) -> str:
    """`listener` is the ticket that gets the comments there. The cards of its children are posted there too."""
    if post.card is None:
        link = f"\n\n{post.page}" if post.page and not is_public else ""
        return f"{mark_of(post)}\n{fenced(beginning(post.text, ROOM))}{link}"
    card, attention = post.card, post.card.attention
    standing = inert(post.text) or f"Ticket {attention.ticket} waits for a person: {attention.kind} {attention.id}."
    paragraphs = [mark_of(post), f"**{standing}**"]
    if has_a_password(attention):
        paragraphs.append("This cannot be answered here. Do not write your answer in a comment.")
    elif is_public and attention.kind != "question":
        paragraphs += [MAY_HAVE_RUN] if attention.may_have_run else []
        paragraphs.append(f"This repository is public, so the details are only in `bide show {attention.ticket}`.")
    else:
        paragraphs += [_drawn(part) for part in parts_of(card, ROOM)]
    if not post.text:
        paragraphs += _how_to_reply(card, listener)
    if (page := page_of(attention, web_url)) and not is_public:
        paragraphs.append(page)
    return "\n\n".join(paragraphs)


def _drawn(part: Part) -> str:
    if part.is_bides_own:
        return part.text
    return fenced(part.text if part.is_code else _wrapped(part.text))


def _wrapped(prose: str) -> str:
    """GitHub does not wrap a block of code, so a paragraph of a plan would be one line that scrolls."""
    wrapper = textwrap.TextWrapper(_WIDTH, expand_tabs=False, break_long_words=False, break_on_hyphens=False)
    return "\n".join(wrapper.fill(line) if len(line) > _WIDTH else line for line in prose.split("\n"))


def _how_to_reply(card: Card, listener: int | None) -> list[str]:
    attention, id = card.attention, card.attention.id
    if has_a_password(attention):
        return [f"Use `bide inbox` or the web app, or leave it to the executor with `/bide reject {id}`."]
    commands = {
        "answer": f"`/bide answer {id} {'FIELD=VALUE ...' if attention.form else 'TEXT'}`",
        "approve": f"`/bide approve {id}`" if fits(card, ROOM) else "",
        "resume": f"`/bide resume {id}` to let it go on",
        "reject": f"`/bide reject {id} WHY`",
        "decline": f"`/bide reject {id}` to leave it to the executor",
    }
    offered = ", or ".join(filter(None, (commands.get(reply) for reply in attention.replies)))
    how = f"With write access, comment {offered}. " if offered else ""
    otherwise = card.message_effect.replace("A message", "Any other comment", 1)
    if listener not in (None, attention.ticket):
        otherwise = f"Any other comment here is a message to ticket {listener}, and not to this one."
    return [*_fields(attention), how + otherwise]


def _fields(attention: Attention) -> list[str]:
    fields = forms.fields(attention.form)[:_MOST_FIELDS] if attention.form else []
    lines = [f"{it.name}: {forms.expected(it)}{'' if it.required else ', optional'}. {it.description}" for it in fields]
    return [fenced("\n".join(beginning(line, 400) for line in lines))] if lines else []


def pull_request(ticket: Ticket, work: Work | None, closes: str | None, part_of: str | None) -> dict[str, str]:
    """Return its title and its body. With `work`, that has what bide measured."""
    paragraphs = [ITS_CLAIM, fenced(_wrapped(beginning(ticket.summary, ROOM)))] if ticket.summary else []
    if work and ticket.pull_request:
        facts = "\n".join(beginning(readable(fact.text), _LONGEST_FACT) for fact in evidence_of(work))
        paragraphs += [f"What bide measured, at {ticket.pull_request.commit[:12]}:", fenced(facts)]
    if ticket.attempts:
        paragraphs.append(f"It was chosen from {len(ticket.attempts)} attempts. See `bide compare {ticket.id}`.")
    if closes or part_of:
        paragraphs.append(f"Closes #{closes}." if closes else f"It is part of #{part_of}.")
    paragraphs.append(f"This is bide's ticket {ticket.id}. Comments from people with write access go to its executor.")
    return {"title": beginning(inert(" ".join(ticket.title.split())), 250), "body": "\n\n".join(paragraphs)}
