"""Who a request is from. A browser keeps its token in a cookie, so revoking the token signs it out."""

import hmac
from typing import Annotated

from fastapi import Depends, Request

from orchestrator.api.backend import Backend
from orchestrator.store.tokens import Bearer
from schemas.errors import BideError


def cookie_name(backend: Backend) -> str:
    """Cookies know no ports, and one machine may serve several projects."""
    return f"bide-{backend.project.store.host.rpartition('-')[2]}"


def csrf_of(request: Request) -> str:
    return hmac.new(getattr(request.state, "token", "").encode(), b"csrf", "sha256").hexdigest()


async def _backend(request: Request) -> Backend:
    backend: Backend = request.app.state.backend
    return backend


async def _bearer(request: Request) -> Bearer:
    bearer: Bearer = request.state.bearer
    return bearer


async def _person(request: Request) -> str:
    if (bearer := await _bearer(request)).bot:
        raise BideError("not_a_person", f"{bearer.name} is a bot, and only a person can reply. Use a person's token.")
    return bearer.name


App = Annotated[Backend, Depends(_backend)]
Anyone = Annotated[Bearer, Depends(_bearer)]
Person = Annotated[str, Depends(_person)]
