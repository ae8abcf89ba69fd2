"""The commands for sharing a project: the HTTP server, its tokens, and the move to PostgreSQL."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from orchestrator.ui.cli.commands.declare import always, command

if TYPE_CHECKING:
    from orchestrator.ui.cli.session import Session

commands = typer.Typer()
tokens = typer.Typer(help="Make and revoke tokens for `bide serve`.", no_args_is_help=True)
_Name = Annotated[str, typer.Argument(metavar="NAME", help="The person or the bot, as history names them.")]


@command(commands, needs_terminal=always)
async def serve(
    cli: "Session",
    port: Annotated[
        int, typer.Option(min=0, max=65535, metavar="N", help="8765 by default; 0 takes a free one.")
    ] = 8765,
    host: Annotated[str, typer.Option(metavar="ADDRESS", help="Loopback by default.")] = "127.0.0.1",
    scheduler: Annotated[bool, typer.Option("--scheduler/--no-scheduler", help="Whether one runs inside.")] = True,
    opens: Annotated[bool, typer.Option("--open", help="Open a browser on this machine, signed in as you.")] = False,
) -> None:
    """Serve the HTTP API and the web app."""
    from orchestrator.service.actors import person
    from orchestrator.ui.cli.scheduling import run_scheduler, until_told_to_stop
    from schemas.errors import BideError, how_to_install

    by = person()
    try:
        from orchestrator.ui.web.invitations import Invitation
        from orchestrator.ui.web.server import serving
    except ImportError as error:
        raise BideError("invalid_config", f"Serving needs {error.name}. {how_to_install('web')}") from None
    invitation = Invitation(by, host) if opens else None
    async with serving(cli.service, host, port, invitation) as address:
        cli.show({"url": address}, f"Serving on {address}")
        if invitation:
            cli.warn(f"If no browser opens, go to this address. It signs you in once: {invitation.link(address)}")
            invitation.open_in_a_browser(address)
        elif not await cli.service.tokens.holders():
            cli.warn("Nobody has a token yet. Add --open to sign in here, or make one with: bide token add NAME")
        await (run_scheduler(cli, None, until_idle=False) if scheduler else until_told_to_stop())


@command(commands)
async def copy(
    cli: "Session",
    file: Annotated[Path | None, typer.Argument(help="A backup. The project's own SQLite file by default.")] = None,
) -> None:
    """Copy SQLite's tickets, or a backup's, into the project's empty database."""
    from orchestrator.service.actors import person

    count = await cli.service.admin.copy_in(person(), file)
    cli.show({"tickets": count}, f"Copied {count:,} tickets. The file is as it was.")


@command(tokens)
async def add(
    cli: "Session",
    name: _Name,
    bot: Annotated[bool, typer.Option("--bot", help="It can submit and send messages, and never reply.")] = False,
    read_only: Annotated[bool, typer.Option("--read-only", help="It can change nothing.")] = False,
    label: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="It sees only tickets with this label. Repeat it for more.")
    ] = None,
    repo: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="It sees only this repository's. Repeat it for more.")
    ] = None,
) -> None:
    """Make a token. It is shown only now."""
    from orchestrator.service.actors import person

    holder, token = await cli.service.tokens.add(person(), name, bot, read_only, label or (), repo or ())
    cli.show({"token": token, **dict(holder)}, token)
    if not cli.json:
        cli.warn("Keep it now: only its hash is stored.")


@command(tokens)
async def ls(cli: "Session") -> None:
    """List who has a token."""
    from orchestrator.ui.display.views import local

    holders = await cli.service.tokens.holders()
    lines = []
    for holder in holders:
        limits = ["read-only" if holder.read_only else "", holder.scope.describe() if holder.scope else ""]
        lines.append(
            "  ".join(filter(None, [local(holder.created_at), f"{holder.actor.kind:<6}", holder.name, *limits]))
        )
    cli.show(holders, *lines or ["Nobody has a token. Make one with: bide token add NAME"])


@command(tokens)
async def revoke(cli: "Session", name: _Name) -> None:
    """End every token of that name, at once."""
    from orchestrator.service.actors import person

    cli.show({"revoked": await cli.service.tokens.revoke(person(), name)}, "Revoked.")
