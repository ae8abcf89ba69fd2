"""What a browser has posted."""

import hashlib
import hmac
from typing import Annotated
from urllib.parse import parse_qs

from fastapi import Depends, Request

from orchestrator.ui.web.sessions import csrf_of
from schemas import forms
from schemas.actors import Actor, Sender
from schemas.entries import Entry, read_entries
from schemas.errors import BideError
from schemas.values import JsonObject


class Posted:
    def __init__(self, body: bytes) -> None:
        self.lists = parse_qs(body.decode(errors="replace"), keep_blank_values=True)
        # The body has the id of the page that it was sent from, so only a second press of one button has this key.
        self._key = hashlib.sha256(body).hexdigest()

    def __getitem__(self, name: str) -> str:
        return self.lists.get(name, [""])[0].replace("\r\n", "\n")

    def sender_of_a_reply(self, actor: Actor) -> Sender:
        """A reply names its Attention, which is all that its sender needs to have seen."""
        return Sender(actor, self._key)

    def sender_of_a_control(self, actor: Actor) -> Sender:
        seen = self["seen"]
        return Sender(actor, self._key, int(seen) if seen.isdecimal() and len(seen) < 10 else 0)

    def values(self, form: JsonObject | None) -> JsonObject:
        """Controls are named by the positions of their fields, and a choice is sent as its own position."""
        entries: list[Entry] = []
        for number, field in enumerate(forms.fields(form)):
            name = f"field{number}"
            picked = [position for position in range(len(field.choices)) if str(position) in self.lists.get(name, [])]
            entries.append(picked if field.choices else self[name])
        return read_entries(form, entries)


async def _checked(request: Request) -> Posted:
    posted = Posted(await request.body())
    if not hmac.compare_digest(posted["csrf"].encode(), csrf_of(request).encode()):
        raise BideError("forbidden", "That form did not come from this session. Reload the page, and try again.")
    return posted


Form = Annotated[Posted, Depends(_checked)]
