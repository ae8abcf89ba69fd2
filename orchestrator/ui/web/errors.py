"""Refusals as HTTP responses, with the command line's codes."""

from urllib.parse import quote, urlsplit

from fastapi import Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, Response
from starlette.exceptions import HTTPException

from orchestrator.ui.web.posted import Posted
from orchestrator.ui.web.render import render
from orchestrator.ui.web.sight import sight_of
from schemas.errors import BideError, Code
from schemas.values import Value, explain_problem

STATUSES: dict[Code, int] = {
    "unauthorized": 401,
    "forbidden": 403,
    "not_a_person": 403,
    "not_found": 404,
    "already_resolved": 409,
    "ticket_ended": 409,
    "out_of_date": 409,
    "workspace_error": 409,
    "invalid_config": 409,
    "expired": 410,
    "too_large": 413,
    "invalid_answer": 422,
    "invalid_input": 422,
    "store_error": 503,
    "timeout": 503,
}
_CAN_NAME_RELATIVES = ("out_of_date", "invalid_input", "ticket_ended", "already_resolved", "workspace_error")


class Cause(Value):
    code: Code
    message: str


class Refusal(Value):
    error: Cause


def is_for_a_program(request: Request) -> bool:
    return bool(request.scope["path"].startswith(("/api/", "/openapi.json")))


async def respond(request: Request, error: Exception) -> Response:
    refusal = _as_a_refusal(request, error)
    status = STATUSES[refusal.code]
    if isinstance(error, HTTPException) and is_for_a_program(request):
        status = error.status_code
    headers = {"WWW-Authenticate": "Bearer"} if status == 401 else getattr(error, "headers", None)
    message = refusal.message
    if refusal.code in _CAN_NAME_RELATIVES and getattr(request.state, "holder", None):
        message = (await sight_of(request)).sentence(message)
    if is_for_a_program(request):
        message = message.encode(errors="replace").decode()
        return JSONResponse({"error": {"code": refusal.code, "message": message}}, status, headers)
    unsent = Posted(request.state.body).typed_texts() if request.scope["path"] != "/logout" else []
    if refusal.code == "unauthorized":
        ended = "Your session has ended, so nothing was done." if request.method == "POST" else None
        return render(request, "login", status, next=_page_to_return_to(request), error=ended, unsent=unsent)
    return render(request, "page", status, error=message, unsent=unsent)


def _page_to_return_to(request: Request) -> str:
    """A button may post to an address that is no page, so after one it is the page that had the button."""
    if request.method == "POST":
        came_from = urlsplit(request.headers.get("referer", "/"))
        path, query = came_from.path, came_from.query
    else:
        path, query = quote(request.scope["path"]), request.scope["query_string"].decode("latin-1")
    return f"{path}?{query}" if query else path


def _as_a_refusal(request: Request, error: Exception) -> BideError:
    if not (isinstance(error, BideError) or is_for_a_program(request)):
        return BideError("not_found", "There is no page at this address. Check how it is written.")
    if isinstance(error, RequestValidationError):
        problem = error.errors()[0]
        code: Code = "invalid_answer" if request.scope["path"].startswith("/api/attentions/") else "invalid_input"
        return BideError(code, explain_problem({**problem, "loc": problem["loc"][1:] or problem["loc"]}))
    if isinstance(error, HTTPException):
        return BideError(
            "not_found" if error.status_code == 404 else "invalid_input",
            f"{error.detail}: {request.method} {request.scope['path']:.200}. /openapi.json lists the routes.",
        )
    assert isinstance(error, BideError)
    return error
