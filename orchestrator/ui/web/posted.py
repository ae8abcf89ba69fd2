"""What a browser has posted."""

import hashlib
import hmac
import json
from typing import Annotated
from urllib.parse import parse_qs

from fastapi import Depends, Request

from orchestrator.ui.web.bodies import Body
from orchestrator.ui.web.sessions import csrf_of
from schemas.actors import Actor, Sender
from schemas.comments import QuotedComment, read_comments
from schemas.errors import BideError
from schemas.sizes import parse_json

_TYPED = ("message", "comment", "field", "argument", "Title", "Body", "Data", "Labels")
"""The names of the controls for text begin with these. A password's does not, so it is never sent back."""


class Posted:
    def __init__(self, body: Body | None = None) -> None:
        self.body = body = body or Body()
        fields = body.fields or parse_qs(body.content.decode(errors="replace"), keep_blank_values=True)
        # A browser sends every line break as CRLF.
        self.lists = {name: [text.replace("\r\n", "\n") for text in texts] for name, texts in fields.items()}

    def __getitem__(self, name: str) -> str:
        return self.get(name, "")

    def __bool__(self) -> bool:
        return bool(self.lists)

    def get(self, name: str, otherwise: str) -> str:
        return self.lists.get(name, [otherwise])[0]

    @property
    def key(self) -> str:
        """The script gives a key to what is sent. Without that, only a second press of one button has the same one."""
        if self["key"].strip():
            return self["key"][:64]
        fields = {name: texts for name, texts in self.lists.items() if name != "csrf"}
        files = [(name, len(content)) for name, content in self.body.files]
        return hashlib.sha256(json.dumps([fields, files], sort_keys=True).encode()).hexdigest()

    def sender_of_a_reply(self, actor: Actor) -> Sender:
        """A reply names its Attention, which is all that its sender needs to have seen."""
        return Sender(actor, self.key)

    def sender_of_a_control(self, actor: Actor) -> Sender:
        seen = self["seen"]
        return Sender(actor, self.key, int(seen) if seen.isdecimal() and len(seen) < 10 else 0)

    def placed_comments(self) -> list[tuple[str, str]]:
        """Return the comments that were written beside lines, each with the JSON that says where."""
        pairs = zip(self.lists.get("place", []), self.lists.get("comment", []), strict=False)
        return [(place, text) for place, text in pairs if text.strip()]

    def comments(self) -> tuple[QuotedComment, ...]:
        """Without scripts, they are typed into one box, one on each line."""
        placed = [(parse_json(place, "A comment's place"), text) for place, text in self.placed_comments()]
        beside = [{**place, "text": text.strip()} for place, text in placed if isinstance(place, dict)]
        return read_comments([*beside, *filter(str.strip, self["comments"].split("\n"))])

    def typed_texts(self) -> list[str]:
        """Return all that was typed, for a page that has no controls to put it back in."""
        names = [name for name in self.lists if name.startswith(_TYPED) and name != "comment"]
        texts = [text for name in names for text in self.lists[name] if text.strip()]
        return texts + [f"{place_in_words(place)}: {text}" for place, text in self.placed_comments()]


def place_in_words(place: str) -> str:
    try:
        return QuotedComment(**json.loads(place), text="?").place()
    except (ValueError, TypeError, RecursionError):
        return "A comment"


async def _checked(request: Request) -> Posted:
    posted = Posted(request.state.body)
    if not hmac.compare_digest(posted["csrf"].encode(), csrf_of(request).encode()):
        raise BideError("forbidden", "That form is not from this session, so nothing was done. Open the page again.")
    return posted


Form = Annotated[Posted, Depends(_checked)]
