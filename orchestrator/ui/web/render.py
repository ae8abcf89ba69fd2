"""Draws pages. All text in one is escaped, and has its hidden characters shown."""

import hashlib
import secrets
from datetime import timedelta
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

from fastapi import Request
from fastapi.responses import HTMLResponse
from jinja2 import Environment, FileSystemLoader
from markupsafe import Markup, escape

from orchestrator.ui.display import cards, terminal, views
from orchestrator.ui.display.markdown import PARSER, read_markdown
from orchestrator.ui.display.review import Review
from orchestrator.ui.web import diffs, times, words
from orchestrator.ui.web.controls import controls_of, editable_parts, typed_parts
from orchestrator.ui.web.posted import Posted, place_in_words
from orchestrator.ui.web.sessions import cookie_name, csrf_of, service_of
from schemas import attachments, digest_lines, reviews
from schemas.actions import on_one_line
from schemas.attentions import MAY_HAVE_RUN
from schemas.forms import forms
from schemas.forms.editing import Editable, editable
from schemas.text.durations import roughly
from schemas.text.escapes import readable, visible
from schemas.tickets import link_of
from schemas.work import Diff

STATIC = {file.name: file.read_bytes() for file in Path(__file__).with_name("static").iterdir()}
_STATIC_VERSION = hashlib.sha256(b"".join(STATIC[name] for name in sorted(STATIC))).hexdigest()[:12]
_LONGEST_MARKDOWN = 200_000


def fingerprint(text: str) -> str:
    """A page has this to say which text it shows."""
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:32]


def _shown(value: Any) -> Any:
    return "" if value is None else readable(value) if type(value) is str else value


def _markdown(text: str) -> Markup:
    if len(text) > _LONGEST_MARKDOWN:
        return Markup('<div class="text">{}</div>').format(readable(text))
    tokens = read_markdown(text)
    for token in tokens:
        token.attrs.pop("style", None)
        if token.type.startswith("heading"):
            # The page's own headings stand above these.
            token.attrs, token.tag = {"class": f"heading {token.tag}"} if token.nesting > 0 else {}, "p"
    return Markup('<div class="markdown">{}</div>').format(Markup(PARSER.renderer.render(tokens, PARSER.options, {})))


def link(path: str, query: dict[str, Any], **changes: Any) -> str:
    given = urlencode({name: value for name, value in (query | changes).items() if value}, doseq=True)
    return f"{path}?{given}" if given else path


_pages = Environment(
    loader=FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    finalize=_shown,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_pages.globals |= {"views": views, "cards": cards, "forms": forms, "diffs": diffs, "attachments": attachments}
_pages.globals |= {"Editable": Editable, "Posted": Posted, "Review": Review, "Diff": Diff, "controls_of": controls_of}
_pages.globals |= {
    "MAY_HAVE_RUN": MAY_HAVE_RUN,
    "editable": editable,
    "editable_parts": editable_parts,
    "typed_parts": typed_parts,
    "reviews": reviews,
    "words": words,
    "digest_lines": digest_lines,
    "link": link,
    "link_of": link_of,
    "static_version": _STATIC_VERSION,
}
_pages.filters |= {
    "age": times.age_of,
    "duration": lambda seconds: roughly(timedelta(seconds=seconds)),
    "time": times.time_of,
    "with_times": times.with_times,
    "markdown": _markdown,
    "fingerprint": fingerprint,
    "place_in_words": place_in_words,
    "in_a_path": lambda name: quote(name, safe=""),
    "one_line": lambda text: on_one_line(text[:300]),
    "uncoloured": terminal.uncoloured,
    # For what is being approved, in which even a no-break space must be seen.
    "exactly": visible,
    # For the text in a control, which must come back as it was.
    "unchanged": escape,
}


def draw(page: str, **values: Any) -> str:
    return _pages.get_template(f"{page}.html").render({"posted": Posted(), "problems": {}, "query": {}} | values)


def render(request: Request, page: str, status: int = 200, **values: Any) -> HTMLResponse:
    holder = getattr(request.state, "holder", None)
    known: dict[str, Any] = {"holder": holder, "csrf": csrf_of(request), "page_id": secrets.token_hex(8)}
    known |= {"path": request.scope["path"], "can_act": holder and not (holder.read_only or holder.bot)}
    # A browser's storage is shared by every project that has been served at the same address.
    known["store"] = f"{cookie_name(service_of(request))} {holder.name}" if holder else ""
    return HTMLResponse(draw(page, **known | values), status)
