"""What a route can ask for: the service, who is acting, and the files that they have sent."""

import hmac
from typing import Annotated

from fastapi import Depends, Request

from orchestrator.service.service import Service
from orchestrator.ui.web.bodies import Body
from schemas.actors import Actor
from schemas.attachments import Upload
from schemas.tickets import Scope, TokenHolder


def cookie_name(service: Service) -> str:
    """Each project has a cookie of its own, because cookies ignore ports and one machine may serve several."""
    return f"bide-{service.admin.host.rpartition('-')[2]}"


def csrf_of(request: Request) -> str:
    return hmac.new(getattr(request.state, "secret", "").encode(), b"csrf", "sha256").hexdigest()


def service_of(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


def scope_of(request: Request) -> Scope | None:
    holder: TokenHolder = request.state.holder
    return holder.scope


async def current_holder(request: Request) -> TokenHolder | None:
    """Look up the request's token or session. A long request asks again, since either can end at any time."""
    tokens, state = service_of(request).tokens, request.state
    return await (tokens.holder_of_session if state.has_a_session else tokens.holder_of)(state.secret)


async def _service(request: Request) -> Service:
    return service_of(request)


async def _anyone(request: Request) -> Actor:
    holder: TokenHolder = request.state.holder
    return holder.actor


async def _person(request: Request) -> Actor:
    """This refuses a bot before its request's body is looked at."""
    actor = await _anyone(request)
    actor.require_person()
    return actor


async def _uploads(request: Request) -> tuple[Upload, ...]:
    body: Body = request.state.body
    return body.uploads()


Uploads = Annotated[tuple[Upload, ...], Depends(_uploads)]
OpenService = Annotated[Service, Depends(_service)]
Anyone = Annotated[Actor, Depends(_anyone)]
Person = Annotated[Actor, Depends(_person)]
