"""The application, and serving it on a socket."""

import socket
from collections.abc import AsyncIterator
from contextlib import AbstractContextManager, asynccontextmanager, nullcontext
from importlib.metadata import version

import anyio
import uvicorn
from fastapi import Depends, FastAPI
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from orchestrator.service.service import Service
from orchestrator.ui.display.syntax import load_common_lexers
from orchestrator.ui.web.access import guard_the_path
from orchestrator.ui.web.api import replies, streams, tickets
from orchestrator.ui.web.api.requests import BEARER, REFUSALS
from orchestrator.ui.web.auth import AuthMiddleware
from orchestrator.ui.web.errors import respond
from orchestrator.ui.web.invitations import Invitation
from orchestrator.ui.web.live import Live
from orchestrator.ui.web.pages import acting, lists, overviews, reading, signing_in, ticket, writing
from schemas.errors import BideError


class _Server(uvicorn.Server):
    def capture_signals(self) -> AbstractContextManager[None]:  # type: ignore[override]
        """They are for the scheduler, which drains first."""
        return nullcontext()


def _application(service: Service, host: str, invitation: Invitation | None) -> FastAPI:
    # FastAPI's own documentation pages load their scripts from another site.
    app = FastAPI(
        title="bide",
        version=version("bide"),
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.service, app.state.live, app.state.is_closing = service, Live(service), False
    app.state.invitation, app.state.notices = invitation, {}
    guard = Depends(guard_the_path)
    for routes in (tickets, replies, streams):
        app.include_router(routes.router, prefix="/api", dependencies=[BEARER, guard], responses=REFUSALS)
    # `/tickets/new` must come before `/tickets/{id}`.
    for pages in (signing_in, lists, overviews, writing, ticket, reading, acting):
        app.include_router(pages.router, dependencies=[guard], include_in_schema=False)
    app.add_middleware(AuthMiddleware, service=service, names=[host.lower()])
    for kind in (BideError, RequestValidationError, HTTPException):
        app.add_exception_handler(kind, respond)
    return app


@asynccontextmanager
async def serving(service: Service, host: str, port: int, invitation: Invitation | None = None) -> AsyncIterator[str]:
    """Yields its address."""
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise BideError("invalid_input", f"Cannot listen: {error.strerror}. Choose another --port or --host.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    app = _application(service, host, invitation)
    server = _Server(uvicorn.Config(app, lifespan="off", ws="none", log_level="warning", timeout_graceful_shutdown=5))

    async def serve() -> None:
        with anyio.CancelScope(shield=True):
            await server.serve([listener])

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(serve)
        tasks.start_soon(app.state.live.follow)
        tasks.start_soon(anyio.to_thread.run_sync, load_common_lexers)
        try:
            yield f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
        finally:
            app.state.is_closing = server.should_exit = True
            app.state.live.wake()
            tasks.cancel_scope.cancel()
