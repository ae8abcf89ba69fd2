"""Sharing a project: HTTP, its tokens, and PostgreSQL."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from orchestrator.cli.commands.declare import command

if TYPE_CHECKING:
    from orchestrator.cli.session import Session

commands = typer.Typer()
tokens = typer.Typer(help="Make and revoke tokens for `bide serve`.", no_args_is_help=True)
_Name = Annotated[str, typer.Argument(metavar="NAME", help="The person or the bot, as history names them.")]


@command(commands)
async def serve(
    cli: "Session",
    port: Annotated[
        int, typer.Option(min=0, max=65535, metavar="N", help="8765 by default; 0 takes a free one.")
    ] = 8765,
    host: Annotated[str, typer.Option(metavar="ADDRESS", help="Loopback by default.")] = "127.0.0.1",
    scheduler: Annotated[bool, typer.Option("--scheduler/--no-scheduler", help="Whether one runs inside.")] = True,
) -> None:
    """Serve the HTTP API and the web inbox."""
    from orchestrator.api.people import person
    from orchestrator.cli.scheduling import run_scheduler, until_told_to_stop
    from schemas.errors import BideError

    person(None)
    try:
        from orchestrator.web.server import serving
    except ImportError as error:
        raise BideError("invalid_config", f"Serving needs {error.name}: install bide[web].") from None
    async with serving(cli.app, host, port) as address:
        cli.show({"url": address}, f"Serving on {address}")
        if not await cli.app.project.store.tokens.all():
            cli.warn("Nobody has a token yet. Make one with: bide token add NAME")
        await (run_scheduler(cli, None, until_idle=False) if scheduler else until_told_to_stop())


@command(commands)
async def copy(
    cli: "Session",
    file: Annotated[Path | None, typer.Argument(help="A backup. The project's own SQLite file by default.")] = None,
) -> None:
    """Copy SQLite's tickets, or a backup's, into the project's empty database."""
    from orchestrator.api.people import person

    person(None)
    count = await cli.app.project.store.copy_from(file)
    cli.show({"tickets": count}, f"Copied {count:,} tickets. The file is as it was.")


@command(tokens)
async def add(
    cli: "Session",
    name: _Name,
    bot: Annotated[bool, typer.Option("--bot", help="It can submit and send messages, and never reply.")] = False,
) -> None:
    """Make a token. It is shown only now."""
    from orchestrator.api.tokens import add_token

    bearer, token = await add_token(cli.app.project, name, bot)
    cli.show({"token": token, **dict(bearer)}, token)
    if not cli.json:
        cli.warn("Keep it now: only its hash is stored.")


@command(tokens)
async def ls(cli: "Session") -> None:
    """List who has a token."""
    from orchestrator.display.views import local

    bearers = list((await cli.app.project.store.tokens.all()).values())
    lines = [f"{local(it.created_at)}  {'bot' if it.bot else 'person':<6}  {it.name}" for it in bearers]
    cli.show(bearers, *lines or ["Nobody has a token. Make one with: bide token add NAME"])


@command(tokens)
async def revoke(cli: "Session", name: _Name) -> None:
    """End every token of that name, at once."""
    from orchestrator.api.tokens import revoke_tokens

    cli.show({"revoked": await revoke_tokens(cli.app.project, name)}, "Revoked.")
