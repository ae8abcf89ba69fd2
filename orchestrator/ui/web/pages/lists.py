"""The pages that show many tickets: the inbox, the board and the search."""

from collections.abc import Awaitable, Callable
from typing import Annotated, Any, get_args

from fastapi import APIRouter, Depends, Query, Request, Response
from fastapi.responses import HTMLResponse

from orchestrator.ui.web.live import live_of
from orchestrator.ui.web.pages.outcomes import said
from orchestrator.ui.web.render import draw, render
from orchestrator.ui.web.sessions import OpenService, scope_of
from schemas.tickets import Facet, TicketFilter

router = APIRouter()
_ROWS, _TICKETS, _IN_A_COLUMN = 100, 50, 12
_COLUMNS = {"Queued": "working/queued", "Working": "working", "Idle": "idle", "Needs you": "person", "Ended": "ended"}
Number = Annotated[int, Query(ge=0, lt=2**31)]


async def _wanted(
    request: Request, search: str = "", phase: str = "", label: str = "", executor: str = "", repo: str = ""
) -> TicketFilter:
    given = {"search": search, "label": label, "executor": executor, "repo": repo}
    wanted = TicketFilter(ended_too=True, scope=scope_of(request)).model_copy(update=given)
    return _in_phase(wanted, phase) if phase else wanted


def _in_phase(wanted: TicketFilter, phase: str) -> TicketFilter:
    return wanted.model_copy(update={"phase": phase, "is_exact": phase == "working"})


Wanted = Annotated[TicketFilter, Depends(_wanted)]


def _query(wanted: TicketFilter) -> dict[str, Any]:
    return wanted.model_dump(include={"search", *get_args(Facet)})


async def _live_page(request: Request, page: str, read: Callable[[], Awaitable[dict[str, Any]]]) -> Response:
    live = live_of(request)

    async def version() -> str:
        return live.version()

    async def values() -> dict[str, Any]:
        # The version is taken first, so that it is never newer than what the page shows.
        return {"version": live.version(), "warnings": live.warnings} | await read()

    async def for_any_session() -> str:
        return draw(page, **await values())

    if "Bide-Version" not in request.headers:
        await live.look_for_warnings()
        return render(request, page, said=await said(request), **await values())
    if not await live.has_news(request, version):
        return Response(status_code=204)
    return HTMLResponse(await live.drawn_once((page, request.url.query, scope_of(request)), for_any_session))


@router.get("/")
async def inbox(request: Request, search: str = "", start: Number = 0) -> Response:
    async def read() -> dict[str, Any]:
        groups = await live_of(request).groups(search, scope_of(request))
        # A page that has emptied gives way to the last one that has not, unless the person is looking at it.
        last_page = max(len(groups) - 1, 0) // _ROWS * _ROWS
        first = start if "Bide-Version" in request.headers else min(start, last_page)
        total = sum(len(group.attentions) for group in groups)
        paging = {"start": first, "step": _ROWS, "has_more": first + _ROWS < len(groups)}
        return {"groups": groups[first : first + _ROWS], "total": total, "search": search, **paging}

    return await _live_page(request, "inbox", read)


@router.get("/board")
async def board(service: OpenService, request: Request, wanted: Wanted) -> Response:
    async def read() -> dict[str, Any]:
        counts, columns = await service.tickets.counts_by("phase", wanted.model_copy(update={"phase": None})), []
        for name, phase in _COLUMNS.items():
            column = _in_phase(wanted, phase)
            count = sum(counts.get(each, 0) for each in column.phases())
            tickets = await service.tickets.page(column, _IN_A_COLUMN, newest_first=True) if count else []
            columns.append({"name": name, "phase": phase, "count": count, "tickets": tickets})
        return {"columns": columns, "query": _query(wanted)}

    return await _live_page(request, "board", read)


@router.get("/tickets")
async def tickets(service: OpenService, request: Request, wanted: Wanted, after: Number = 0) -> Response:
    async def read() -> dict[str, Any]:
        found = await service.tickets.page(wanted, _TICKETS + 1, after, newest_first=True)
        # Each filter's counts leave that filter out, so that they say what choosing another value would give.
        counts = {
            facet: await service.tickets.counts_by(facet, wanted.model_copy(update={facet: None}))
            for facet in get_args(Facet)
        }
        total = sum(counts["phase"].get(phase, 0) for phase in wanted.phases())
        paging = {"after": after, "has_more": len(found) > _TICKETS}
        return {"tickets": found[:_TICKETS], "counts": counts, "total": total, "query": _query(wanted), **paging}

    return await _live_page(request, "tickets", read)
