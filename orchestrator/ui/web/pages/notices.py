"""Carries what came of a button across the redirect that follows it, to be shown once.

The server keeps a notice, and the address only names it, so that no link can make a page claim anything.
"""

from dataclasses import dataclass, field

from fastapi import Request
from fastapi.responses import RedirectResponse

from orchestrator.ui.web.posted import Posted
from orchestrator.ui.web.render import link
from orchestrator.ui.web.sessions import csrf_of
from schemas.attentions import Attention

_MOST_KEPT = 200
CAME_TWICE = "That arrived twice, and was done once."


@dataclass
class Notice:
    lines: list[str] = field(default_factory=list)
    """Sentences about what has been done, which stay true."""
    for_now: str = ""
    """A sentence about how the ticket stands, which a page drops once that changes."""
    standing: str = ""
    """How the ticket stood when that was true."""
    is_as_asked: bool = True


def decided(attention: Attention) -> str:
    if attention.resolution == "expired":
        return f"{attention.id} has expired."
    edited = ", with edits," if attention.edited else ""
    is_sent_back = attention.resolution == "rejected" and attention.kind in ("review", "plan")
    how = "sent back" if is_sent_back else "resumed" if attention.resolution == "released" else attention.resolution
    return f"{attention.id} was {how}{edited} by {attention.closed_by}."


def _kept(request: Request) -> dict[tuple[str, str], Notice]:
    notices: dict[tuple[str, str], Notice] = request.app.state.notices
    return notices


def redirect(request: Request, address: str, posted: Posted, notice: Notice) -> RedirectResponse:
    """The address gains the key of what was sent, by which the script knows which drafts to forget."""
    kept = _kept(request)
    kept[csrf_of(request), posted.key] = notice
    if len(kept) > _MOST_KEPT:
        del kept[next(iter(kept))]
    sent = link("", {"sent": posted.key})
    return RedirectResponse(address + (sent.replace("?", "&", 1) if "?" in address else sent), 303)


def take_notice(request: Request) -> Notice | None:
    return _kept(request).pop((csrf_of(request), request.query_params.get("sent", "")), None)
