"""The pages that put tickets side by side: the merge queue, the attempts at one task, and the digest."""

from itertools import groupby

from fastapi import APIRouter, Request, Response

from orchestrator.ui.web.access import visible_attempts
from orchestrator.ui.web.api.requests import TicketId
from orchestrator.ui.web.live import live_of
from orchestrator.ui.web.pages.frame import Values, list_page, page
from orchestrator.ui.web.pages.ticket import inbox_beside
from orchestrator.ui.web.sessions import OpenService, scope_of
from orchestrator.ui.web.sight import sight_of

router = APIRouter()


@router.get("/queue")
async def queue(service: OpenService, request: Request) -> Response:
    async def read() -> Values:
        entries = (await sight_of(request))(await service.tickets.queue(scope_of(request)))
        queues = groupby(entries, key=lambda entry: (entry.repo, entry.target))
        return {"queues": [(repo, target, list(waiting)) for (repo, target), waiting in queues]}

    return await list_page(request, "queue", read)


@router.get("/tickets/{id}/compare")
async def compare(service: OpenService, request: Request, id: TicketId) -> Response:
    numbers = (await service.tickets.show(id)).attempts or [id]

    async def version() -> str:
        return live_of(request).version(numbers)

    async def read() -> Values:
        sight = await sight_of(request)
        attempts = sight(await visible_attempts(request, await service.tickets.compare(id)))
        offers = {it.ticket: sight(await service.inbox.attention(it.attention)) for it in attempts if it.attention}
        return {"ticket": await service.tickets.show(id), "attempts": attempts, "offers": offers}

    return await page(request, "compare", read, version, read_more_frame=lambda: inbox_beside(request, numbers))


@router.get("/digest")
async def digest(service: OpenService, request: Request, since: str = "12h") -> Response:
    """A digest reads every open ticket, so it is drawn only when it is asked for."""

    async def read() -> Values:
        found = await service.digests.since(since, scope_of(request))
        return {"digest": (await sight_of(request))(found), "since": since}

    return await page(request, "digest", read)
