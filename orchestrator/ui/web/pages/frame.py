"""What every page has around its own content: the count of what waits, the warnings, and any notice.

A page's version has two halves, its frame's and its own. If only the first has changed, only the frame is drawn again.
"""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from typing import Any

import anyio
from fastapi import Request, Response
from fastapi.responses import HTMLResponse

from orchestrator.service.inbox import Group
from orchestrator.ui.web.live import live_of
from orchestrator.ui.web.pages.notices import take_notice
from orchestrator.ui.web.render import draw, link, render
from orchestrator.ui.web.sessions import scope_of
from orchestrator.ui.web.sight import sight_of
from schemas.attentions import Attention

Values = dict[str, Any]
Reader = Callable[[], Awaitable[Values]]


async def waiting(request: Request, search: str = "") -> list[Group]:
    groups = await live_of(request).groups(search, scope_of(request))
    if scope_of(request) is None:
        return groups
    sight = await sight_of(request)
    return [replace(group, attentions=sight(group.attentions)) for group in groups]


def address_of(group: Group, search: str) -> str:
    """The address of a group names its members, so that none can join it unseen."""
    first, *others = group.attentions
    if len(first.attempts) > 1:
        return link(f"/tickets/{first.ticket}/compare", {"search": search})
    return link(f"/attentions/{first.id}", {"with": [other.id for other in others], "search": search})


def place_of(groups: list[Group], is_it: Callable[[Attention], bool]) -> int | None:
    return next((place for place, group in enumerate(groups) if any(map(is_it, group.attentions))), None)


def one_page_of(groups: list[Group], first: int, size: int) -> tuple[list[Group], str]:
    """Return the groups of that page, and the ids of the rows on the others, which a page must not strike out."""
    others = [*groups[:first], *groups[first + size :]]
    return groups[first : first + size], " ".join(f"row-{group.attentions[0].id}" for group in others)


async def _nothing() -> Values:
    return {}


async def page(
    request: Request,
    name: str,
    read: Reader,
    own_version: Callable[[], Awaitable[str]] | None = None,
    status: int = 200,
    read_more_frame: Reader = _nothing,
) -> Response:
    """Draw a page, or answer its script once it has changed. With no `own_version`, only its frame ever does."""
    live, known = live_of(request), request.headers.get("Bide-Version")

    async def version() -> str:
        return f"{live.version()} {await own_version() if own_version else 'fixed'}"

    if known is None:
        await live.look_for_warnings()
    elif not await live.has_news(request, version):
        return Response(status_code=204)
    # The version is taken first, so that it is never newer than what the page shows.
    values = await _frame(request, await version()) | await read_more_frame()
    if known is not None and known.split()[1:] == values["version"].split()[1:]:
        return render(request, "frame", **values)
    values |= await read() | {"notice": take_notice(request)}
    # Colouring a diff takes long enough to hold up a scheduler that runs beside the server.
    return await anyio.to_thread.run_sync(partial(render, request, name, status, **values))


async def list_page(request: Request, name: str, read: Reader) -> Response:
    """Draw a page that changes with any ticket. An update of it is drawn once for all who have it open."""
    live = live_of(request)

    async def version() -> str:
        return live.version()

    async def for_any_session() -> str:
        return draw(name, **await _frame(request, live.version()) | await read())

    if "Bide-Version" not in request.headers:
        await live.look_for_warnings()
        values = await _frame(request, live.version()) | await read()
        return render(request, name, notice=take_notice(request), **values)
    if not await live.has_news(request, version):
        return Response(status_code=204)
    return HTMLResponse(await live.once((name, request.url.query, scope_of(request)), for_any_session))


async def _frame(request: Request, version: str) -> Values:
    live = live_of(request)
    count = sum(len(group.attentions) for group in await live.groups("", scope_of(request)))
    return {"version": version, "warnings": live.warnings, "waits": count, "address_of": address_of}
