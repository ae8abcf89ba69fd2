"""What a browser has posted."""

import hmac
from typing import Annotated
from urllib.parse import parse_qs

from fastapi import Depends, Request

from orchestrator.web.sessions import csrf_of
from schemas import forms
from schemas.errors import BideError
from schemas.typed import read_value
from schemas.values import JsonObject


class Posted:
    def __init__(self, body: bytes) -> None:
        self.lists = parse_qs(body.decode(errors="replace"), keep_blank_values=True)

    def __getitem__(self, name: str) -> str:
        return self.lists.get(name, [""])[0].replace("\r\n", "\n")

    def values(self, form: JsonObject | None) -> JsonObject:
        """Controls are named, and options given, by their positions."""
        values = {}
        for number, field in enumerate(forms.fields(form)):
            picked = self.lists.get(name := f"field{number}", [])
            chosen = [option.value for index, option in enumerate(field.choices) if str(index) in picked]
            if field.type == "array" and (chosen or field.required or field.default):
                values[field.name] = chosen
            elif chosen:
                values[field.name] = chosen[0]
            elif not field.choices and self[name].strip():
                values[field.name] = read_value(field, self[name])
        return values


async def _checked(request: Request) -> Posted:
    posted = Posted(await request.body())
    if not hmac.compare_digest(posted["csrf"].encode(), csrf_of(request).encode()):
        raise BideError("forbidden", "That form did not come from this session. Reload the page, and try again.")
    return posted


Form = Annotated[Posted, Depends(_checked)]
