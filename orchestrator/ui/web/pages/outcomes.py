"""Carries what a button did across the redirect that follows it, and says it on the next page."""

from urllib.parse import urlencode

from fastapi import Request
from fastapi.responses import RedirectResponse

from orchestrator.ui.display.views import ONLY_NOTED
from orchestrator.ui.web.access import require_visible
from orchestrator.ui.web.posted import Posted
from orchestrator.ui.web.sessions import service_of
from schemas.attentions import Attention
from schemas.controls import CONTROLS

_SENTENCES = {
    "message": "Your message was sent.",
    "interrupt": "Its turn was interrupted, and your message was sent.",
    "remark": "Your text was added to its history.",
    **{name: f"{kind.done}." for name, kind in CONTROLS.items()},
    "fork": "This is the fork.",
    "undo": "This ticket undoes it.",
    "submit": "It is submitted.",
    "edit": "Your changes are saved.",
    "unchanged": "You changed nothing.",
    "always": "The policy now allows it.",
    "some": "Some of the group had been decided by somebody else.",
    "again": "That arrived twice, and was done once.",
    "noted": ONLY_NOTED,
}


def redirect(path: str, posted: Posted, *words: str | bool, done: str = "") -> RedirectResponse:
    """`words` name the sentences to say, and those that are false are left out. `done` is an Attention's id."""
    query = {"done": done, "did": ",".join(str(word) for word in words if word), "sent": posted["page"][:32]}
    return RedirectResponse(f"{path}?{urlencode({name: value for name, value in query.items() if value})}", 303)


def decided(attention: Attention) -> str:
    edited = ", with edits," if attention.edited else ""
    return f"{attention.id} was {attention.resolution}{edited} by {attention.closed_by}."


async def said(request: Request) -> str:
    sentences = []
    if done := request.query_params.get("done"):
        await require_visible(request, done)
        attention = await service_of(request).inbox.attention(done)
        sentences += [decided(attention)] if attention.resolution else []
    sentences += [_SENTENCES[word] for word in request.query_params.get("did", "").split(",") if word in _SENTENCES]
    return " ".join(sentences)
