"""Pages. Everything in one is escaped and has its hidden characters shown, and none has a script."""

import base64
import hashlib
import secrets
from pathlib import Path
from typing import Any

from fastapi import Request
from fastapi.responses import HTMLResponse
from jinja2 import Environment, FileSystemLoader
from markupsafe import Markup

from orchestrator.ui.display import cards, terminal, views
from orchestrator.ui.display.edits import editable
from orchestrator.ui.web.sessions import csrf_of
from schemas import forms
from schemas.tickets import link_of

_TEMPLATES = Path(__file__).with_name("templates")
_STYLE = (_TEMPLATES / "style.css").read_text(encoding="utf-8")
_STYLE_DIGEST = base64.b64encode(hashlib.sha256(_STYLE.encode()).digest()).decode()
CONTENT_POLICY = (
    f"default-src 'none'; style-src 'sha256-{_STYLE_DIGEST}'; img-src data:; form-action 'self'; "
    "frame-ancestors 'none'; base-uri 'none'"
)


def _shown(value: Any) -> Any:
    return "" if value is None else terminal.visible(value) if type(value) is str else value


def fingerprint(text: str) -> str:
    """A form sends this back to say which text was on its page."""
    return hashlib.sha256(text.encode()).hexdigest()


_pages = Environment(
    loader=FileSystemLoader(_TEMPLATES), autoescape=True, finalize=_shown, trim_blocks=True, lstrip_blocks=True
)
_pages.globals |= {"style": Markup(_STYLE), "views": views, "cards": cards, "forms": forms}
_pages.globals |= {
    "editable": editable,
    "fingerprint": fingerprint,
    "link_of": link_of,
    "one_line": terminal.one_line,
    "uncoloured": terminal.uncoloured,
}


def render(request: Request, page: str, status: int = 200, **values: Any) -> HTMLResponse:
    known: dict[str, Any] = {"holder": getattr(request.state, "holder", None), "csrf": csrf_of(request), "typed": {}}
    known["page_id"] = secrets.token_hex(8)
    return HTMLResponse(_pages.get_template(f"{page}.html").render(known | values), status)
