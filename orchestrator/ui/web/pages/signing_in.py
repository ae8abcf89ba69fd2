"""Signing in and out, and the files that a page needs before that."""

import re

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse

from orchestrator.service.tokens import SESSION_LENGTH
from orchestrator.ui.web.invitations import MINUTES, Invitation
from orchestrator.ui.web.posted import Form, Posted
from orchestrator.ui.web.render import STATIC, render
from orchestrator.ui.web.sessions import OpenService, cookie_name, service_of
from schemas.errors import BideError

router = APIRouter()
_OWN_PAGE = re.compile(r"/((attentions|tickets|board|queue|digest)(/[!-~]*)?)?(\?[!-~]*)?")


@router.get("/static/{name}")
async def static(name: str) -> Response:
    if name not in STATIC:
        raise BideError("not_found", "There is no such file.")
    kind = "text/css" if name.endswith(".css") else "text/javascript"
    # A page names each with a version that changes along with it.
    return Response(STATIC[name], media_type=kind, headers={"Cache-Control": "max-age=31536000, immutable"})


@router.get("/login")
async def login_page(service: OpenService, request: Request, code: str = "") -> Response:
    """`code` is that of the link which `bide serve --open` opens."""
    invitation: Invitation | None = request.app.state.invitation
    if code and invitation and (by := invitation.accept(code, request.url.hostname or "")):
        return _signed_in(request, await service.tokens.sign_in_as(by), "/")
    if code:
        error = f"That link works only once, for {MINUTES} minutes. Run bide serve --open again, or use a token."
        return render(request, "login", 401, next="/", error=error)
    return render(request, "login", next="/")


@router.post("/login")
async def login(service: OpenService, request: Request) -> Response:
    posted = Posted(request.state.body)
    page = posted["next"] if _OWN_PAGE.fullmatch(posted["next"]) else "/"
    try:
        secret = await service.tokens.sign_in(posted["token"].strip())
    except BideError as error:
        return render(request, "login", 401, next=page, error=error.message)
    return _signed_in(request, secret, page)


def _signed_in(request: Request, secret: str, page: str) -> Response:
    response, seconds = RedirectResponse(page, 303), int(SESSION_LENGTH.total_seconds())
    is_secure = request.headers.get("origin", "").startswith("https:")
    name = cookie_name(service_of(request))
    response.set_cookie(name, secret, max_age=seconds, httponly=True, samesite="lax", secure=is_secure)
    return response


@router.post("/logout")
async def logout(service: OpenService, request: Request, _: Form) -> Response:
    await service.tokens.sign_out(request.state.secret)
    response = RedirectResponse("/login", 303)
    response.delete_cookie(cookie_name(service))
    return response
