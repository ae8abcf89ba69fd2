"""The pages that show many tickets: the inbox, the board and the search."""

from typing import Annotated, Any, get_args

from fastapi import APIRouter, Depends, Query, Request, Response

from orchestrator.ui.web.pages.frame import Values, list_page, one_page_of, waiting
from orchestrator.ui.web.sessions import OpenService, scope_of, service_of
from orchestrator.ui.web.sight import sight_of
from schemas.tickets import Facet, TicketFilter

router = APIRouter()
_ROWS, _TICKETS, _IN_A_COLUMN = 100, 50, 25
_COLUMNS = ("working/queued", "working", "idle", "person", "ended")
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


async def _counts(request: Request, wanted: TicketFilter) -> dict[str, dict[str, int]]:
    """Each filter's counts leave that filter out, so that they say what choosing another value would give."""
    tickets = service_of(request).tickets
    return {facet: await tickets.counts_by(facet, wanted.model_copy(update={facet: None})) for facet in get_args(Facet)}


@router.get("/")
async def inbox(service: OpenService, request: Request, search: str = "", start: Number = 0) -> Response:
    async def read() -> Values:
        groups = await waiting(request, search)
        # A page that has emptied gives way to the last one that has not, unless the person is looking at it.
        last_page = max(len(groups) - 1, 0) // _ROWS * _ROWS
        first = start if "Bide-Version" in request.headers else min(start, last_page)
        shown, elsewhere = one_page_of(groups, first, _ROWS)
        total = sum(len(group.attentions) for group in groups)
        numbers = [group.attentions[0].ticket for group in shown] if service.settings.repositories else []
        repos = {ticket.id: ticket.repo for ticket in await service.tickets.some(numbers)}
        paging = {"start": first, "step": _ROWS, "has_more": first + _ROWS < len(groups), "elsewhere": elsewhere}
        return {"groups": shown, "repos": repos, "total": total, "search": search, **paging}

    return await list_page(request, "inbox", read)


@router.get("/board")
async def board(service: OpenService, request: Request, wanted: Wanted) -> Response:
    async def read() -> Values:
        sight, counts, columns = await sight_of(request), await _counts(request, _in_no_phase(wanted)), []
        for phase in _COLUMNS:
            column = _in_phase(wanted, phase)
            count = sum(counts["phase"].get(each, 0) for each in column.phases())
            if phase == "ended":
                tickets = await service.tickets.page(column, _IN_A_COLUMN, newest_first=True)
            else:
                tickets = await service.tickets.longest_waiting(column, _IN_A_COLUMN) if count else []
            columns.append({"phase": phase, "count": count, "tickets": sight(tickets)})
        return {"columns": columns, "counts": counts, "query": _query(_in_no_phase(wanted))}

    return await list_page(request, "board", read)


def _in_no_phase(wanted: TicketFilter) -> TicketFilter:
    return wanted.model_copy(update={"phase": None, "is_exact": False})


@router.get("/tickets")
async def tickets(service: OpenService, request: Request, wanted: Wanted, after: Number = 0) -> Response:
    async def read() -> Values:
        found = (await sight_of(request))(await service.tickets.page(wanted, _TICKETS + 1, after, newest_first=True))
        counts = await _counts(request, wanted)
        total = sum(counts["phase"].get(phase, 0) for phase in wanted.phases())
        paging = {"after": after, "has_more": len(found) > _TICKETS}
        return {"tickets": found[:_TICKETS], "counts": counts, "total": total, "query": _query(wanted), **paging}

    return await list_page(request, "tickets", read)
