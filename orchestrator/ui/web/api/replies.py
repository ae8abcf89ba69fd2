"""The routes that read Attentions and reply to them."""

from fastapi import APIRouter, Request, Response

from orchestrator.ui.web.access import require_visible
from orchestrator.ui.web.api import requests
from orchestrator.ui.web.api.requests import AttentionId, Key, Limit, link_to_next, marked_if_repeated, one_key
from orchestrator.ui.web.sessions import OpenService, Person, scope_of
from orchestrator.ui.web.sight import RouteWithinSight
from schemas.attentions import Attention
from schemas.comments import read_comments
from schemas.tickets import Ticket

router = APIRouter(route_class=RouteWithinSight)


@router.get("/attentions")
async def inbox(
    service: OpenService,
    request: Request,
    response: Response,
    label: str | None = None,
    limit: Limit = 100,
    after: str | None = None,
) -> list[Attention]:
    """The open ones, oldest first. A `Link` header leads to the next page."""
    if after:
        await require_visible(request, after)
    attentions = await service.inbox.oldest_first(label, limit + 1, after, scope_of(request))
    if len(attentions) > limit:
        link_to_next(request, response, attentions[limit - 1].id)
    return attentions[:limit]


@router.get("/attentions/{id}")
async def attention(service: OpenService, id: AttentionId) -> Attention:
    return await service.inbox.attention(id)


@router.post("/attentions/{id}/answer")
async def answer(
    service: OpenService, by: Person, response: Response, id: AttentionId, given: requests.Answer, key: Key = None
) -> Ticket:
    receipt = await service.replies.answer(given.sender(by, key), id, given.values)
    return marked_if_repeated(response, receipt.ticket)


@router.post("/attentions/{id}/approve")
async def approve(
    service: OpenService,
    by: Person,
    response: Response,
    id: AttentionId,
    given: requests.Approval | None = None,
    key: Key = None,
) -> Ticket:
    given = given or requests.Approval()
    receipt = await service.replies.approve(given.sender(by, key), id, given.note, given.edit, given.similar)
    return marked_if_repeated(response, receipt.ticket)


@router.post("/attentions/{id}/reject")
async def reject(
    service: OpenService,
    by: Person,
    response: Response,
    id: AttentionId,
    given: requests.Rejection | None = None,
    key: Key = None,
) -> Ticket:
    given = given or requests.Rejection()
    comments = read_comments(comment.model_dump() for comment in given.comments)
    receipt = await service.replies.reject(given.sender(by, key), id, given.note, comments)
    return marked_if_repeated(response, receipt.ticket)


@router.post("/attentions/{id}/fork")
async def fork(
    service: OpenService,
    by: Person,
    response: Response,
    id: AttentionId,
    given: requests.Fork | None = None,
    key: Key = None,
) -> Ticket:
    """Make a new ticket that stands at that Attention, open or not."""
    return marked_if_repeated(response, await service.tickets.fork(id, by, one_key(given.key if given else None, key)))
