"""The pages that show more of a ticket: its history, its transcript, its diff, and its files."""

from typing import Annotated, TypeVar
from urllib.parse import quote

from fastapi import APIRouter, Query, Request, Response

from orchestrator.ui.display.review import Review
from orchestrator.ui.web import diffs
from orchestrator.ui.web.access import only_visible
from orchestrator.ui.web.api.requests import TicketId
from orchestrator.ui.web.pages.frame import Values, page
from orchestrator.ui.web.render import fingerprint
from orchestrator.ui.web.sessions import OpenService, service_of
from orchestrator.ui.web.sight import sight_of
from schemas.attachments import image_type
from schemas.errors import BideError
from schemas.events import Entry, Event

router = APIRouter()
Item = TypeVar("Item", Event, Entry)
Before = Annotated[int | None, Query(ge=1, le=2**62)]
LineNumber = Annotated[int, Query(ge=0, le=10**9)]
_ON_A_PAGE, _CHARACTERS_ON_A_PAGE = 50, 60_000


def _that_fit(items: list[Item]) -> list[Item]:
    """Return as many of the last as fit on a page, and at least one."""
    while len(items) > 1 and sum(len(item.text) for item in items) > _CHARACTERS_ON_A_PAGE:
        items = items[1:]
    return items


async def end_of_history(request: Request, id: int, before: int | None) -> list[Event]:
    sight = await sight_of(request)
    return sight(_that_fit(await service_of(request).feed.history(id, _ON_A_PAGE, before)))


async def end_of_transcript(request: Request, id: int, before: int | None) -> tuple[list[Entry], bool]:
    """Return a page of entries, and whether there are earlier ones."""
    found = await service_of(request).feed.end_of_transcript(id, _ON_A_PAGE + 1, before)
    entries = _that_fit(found[-_ON_A_PAGE:])
    return entries, len(entries) < len(found)


@router.get("/tickets/{id}/history")
async def history(service: OpenService, request: Request, id: TicketId, before: Before = None) -> Response:
    async def read() -> Values:
        return {"ticket": await service.tickets.show(id), "events": await end_of_history(request, id, before)}

    return await page(request, "earlier", read)


@router.get("/tickets/{id}/transcript")
async def transcript(service: OpenService, request: Request, id: TicketId, before: Before = None) -> Response:
    async def read() -> Values:
        entries, has_earlier = await end_of_transcript(request, id, before)
        return {"ticket": await service.tickets.show(id), "entries": entries, "has_earlier_entries": has_earlier}

    return await page(request, "earlier", read)


@router.get("/tickets/{id}/children")
async def children(service: OpenService, request: Request, id: TicketId) -> Response:
    async def read() -> Values:
        sight = await sight_of(request)
        found = only_visible(request, await service.tickets.children(id, None))
        return {"ticket": await service.tickets.show(id), "children": sight(found)}

    return await page(request, "earlier", read)


@router.get("/tickets/{id}/diff")
async def diff(service: OpenService, request: Request, id: TicketId, file: str | None = None, of: str = "") -> Response:
    """With `file`, this is one file of the diff whose fingerprint is `of`."""

    async def read() -> Values:
        shown, found = await service.tickets.show(id), await service.workspaces.diff(id)
        is_the_latest = found.since_review is not None and fingerprint(found.since_review) == of
        if of and not is_the_latest and fingerprint(found.whole) != of:
            raise BideError("out_of_date", "The work has changed since that page was drawn. Open the ticket again.")
        changes = next((it.work.changes for it in shown.attentions if it.work), None)
        review = Review(found, await service.inbox.last_comments(id) if changes else (), whole=not is_the_latest)
        files = [it for it in review.files if it.path == file]
        return {"ticket": shown, "review": review, "files": files, "changes": changes}

    return await page(request, "diff", read)


@router.get("/tickets/{id}/lines")
async def lines(
    service: OpenService,
    request: Request,
    id: TicketId,
    commit: str,
    path: str,
    first: LineNumber = 1,
    last: LineNumber = 0,
    gap_first: LineNumber = 1,
    gap_last: LineNumber = 0,
    offset: Annotated[int, Query(ge=-(10**9), le=10**9)] = 0,
) -> Response:
    """Some of the unchanged lines in a gap of the diff."""

    async def read() -> Values:
        gap, found = diffs.Gap(gap_first, gap_last, offset), await service.workspaces.lines(id, commit, path)
        filled = diffs.fill(gap, max(first, 1), last, found)
        return {"ticket": await service.tickets.show(id), "file_path": path, "commit": commit, "filled": filled}

    return await page(request, "lines", read)


@router.get("/tickets/{id}/image")
async def image(service: OpenService, id: TicketId, commit: str, path: str) -> Response:
    """An image that the work changes, as that commit has it."""
    content, kind = await service.workspaces.image(id, commit, path)
    return Response(content, media_type=kind)


@router.get("/tickets/{id}/attachments/{name}")
async def attachment(service: OpenService, id: TicketId, name: str) -> Response:
    """Only an image is shown. Anything else is saved, so that a browser never runs it as one of these pages."""
    content = await service.tickets.attachment(id, name)
    kind = image_type(content)
    disposition = f"{'inline' if kind else 'attachment'}; filename*=UTF-8''{quote(name, safe='')}"
    return Response(
        content, media_type=kind or "application/octet-stream", headers={"Content-Disposition": disposition}
    )
