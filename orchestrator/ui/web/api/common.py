"""The parameters, headers and refusals that the routes of the API share."""

from typing import Annotated, Any

from fastapi import Depends, Header, Path, Query, Request, Response
from fastapi.security import HTTPBearer
from pydantic import Field

from orchestrator.ui.web.errors import STATUSES, Refusal
from schemas.errors import BideError
from schemas.tickets import Ticket

BEARER = Depends(HTTPBearer(auto_error=False))
"""This only documents the token. `auth.py` checks it."""
REFUSALS: dict[int | str, dict[str, Any]] = {
    status: {"model": Refusal, "description": ", ".join(code for code in STATUSES if STATUSES[code] == status)}
    for status in STATUSES.values()
}
TicketId = Annotated[int, Path(ge=0)]
AttentionId = Annotated[str, Path(examples=["1.1"])]
Limit = Annotated[int, Query(ge=1, le=1000)]
Key = Annotated[str | None, Header(alias="Idempotency-Key", description="The same as `key`.")]
Position = Annotated[int, Field(ge=0, le=2**62)]


def marked_if_repeated(response: Response, ticket: Ticket) -> Ticket:
    if ticket.repeated:
        response.headers["Idempotent-Replayed"] = "true"
    return ticket


def one_key(key: str | None, header: str | None) -> str | None:
    if key and header and key != header:
        raise BideError("invalid_input", "key and Idempotency-Key differ. Give one of them.")
    return key or header


def link_to_next(request: Request, response: Response, after: object) -> None:
    url = request.url.include_query_params(after=after)
    response.headers["Link"] = f'<{url.path}?{url.query}>; rel="next"'
