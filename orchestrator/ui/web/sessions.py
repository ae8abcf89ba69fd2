"""Who a request is from. A browser keeps its token in a cookie, so revoking the token signs it out."""

import hmac
from typing import Annotated

from fastapi import Depends, Request

from orchestrator.service.service import Service
from orchestrator.ui.web.bodies import Multipart
from schemas.actors import Actor
from schemas.attachments import Upload
from schemas.tokens import TokenHolder


def cookie_name(service: Service) -> str:
    """Each project has a cookie of its own, because cookies ignore ports and one machine may serve several."""
    return f"bide-{service.admin.host.rpartition('-')[2]}"


def csrf_of(request: Request) -> str:
    return hmac.new(getattr(request.state, "token", "").encode(), b"csrf", "sha256").hexdigest()


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


async def _anyone(request: Request) -> Actor:
    holder: TokenHolder = request.state.holder
    return holder.actor


async def _person(request: Request) -> Actor:
    """This refuses a bot before its request's body is looked at."""
    actor = await _anyone(request)
    actor.require_person()
    return actor


async def _uploads(request: Request) -> tuple[Upload, ...]:
    multipart: Multipart = request.state.multipart
    return multipart.uploads()


Uploads = Annotated[tuple[Upload, ...], Depends(_uploads)]
OpenService = Annotated[Service, Depends(_service)]
Anyone = Annotated[Actor, Depends(_anyone)]
Person = Annotated[Actor, Depends(_person)]
