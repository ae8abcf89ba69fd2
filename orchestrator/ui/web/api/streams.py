"""The routes that can go on sending, as server-sent events."""

from collections.abc import AsyncIterator
from contextlib import aclosing, suppress
from typing import Annotated

from fastapi import APIRouter, Header, Request, Response
from fastapi.sse import EventSourceResponse, ServerSentEvent, format_sse_event

from orchestrator.ui.web.access import only_visible
from orchestrator.ui.web.api.requests import Position, TicketId
from orchestrator.ui.web.sessions import OpenService, current_holder, scope_of, service_of
from orchestrator.ui.web.sight import RouteWithinSight, sight_of
from schemas.errors import BideError
from schemas.events import Entry, Event, EventFilter

router = APIRouter(route_class=RouteWithinSight)
LastEventId = Annotated[Position | None, Header()]


@router.get(
    "/tickets/{id}/transcript", responses={200: {"content": {"text/event-stream": {}}}}, response_model=list[Entry]
)
async def transcript(
    service: OpenService,
    request: Request,
    id: TicketId,
    after: Position = 0,
    follow: bool = False,
    last_event_id: LastEventId = None,
) -> Response | list[Entry]:
    """What its agent has said and done. With `follow`, server-sent events until the ticket ends."""
    if not follow:
        return [entry async for entry in service.feed.transcript(id, after)]
    await service.tickets.show(id)

    async def stream(start: int) -> AsyncIterator[bytes]:
        with suppress(BideError):
            async for entries in service.feed.follow_transcript(id, start):
                if request.app.state.is_closing or not await current_holder(request):
                    return
                for entry in entries:
                    yield format_sse_event(id=str(entry.position), data_str=entry.model_dump_json(ensure_ascii=True))

    return EventSourceResponse(stream(after if last_event_id is None else last_event_id))


@router.get("/events", response_class=EventSourceResponse)
async def events(
    service: OpenService, request: Request, after: Position = 0, follow: bool = True, last_event_id: LastEventId = None
) -> AsyncIterator[ServerSentEvent]:
    """The events of all tickets, in the order of their commits. Resume from an `id` with `Last-Event-ID` or `after`."""
    start = after if last_event_id is None else last_event_id
    # If the store fails, the stream ends, and its reader resumes it.
    with suppress(BideError):
        async with aclosing(service.feed.follow(start, EventFilter())) as batches:
            async for batch in batches:
                if request.app.state.is_closing or not await current_holder(request):
                    return
                for position, event in await _visible(request, batch.entries):
                    yield ServerSentEvent(id=str(position), raw_data=event.model_dump_json(ensure_ascii=True))
                if batch.is_caught_up and not follow:
                    return


async def _visible(request: Request, entries: list[tuple[int, Event]]) -> list[tuple[int, Event]]:
    if scope_of(request) is None or not entries:
        return entries
    tickets = await service_of(request).tickets.some({event.ticket for _, event in entries})
    visible = {ticket.id for ticket in only_visible(request, tickets)}
    sight = await sight_of(request)
    return [(position, sight(event)) for position, event in entries if event.ticket in visible]
