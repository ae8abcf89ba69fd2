"""The commands that pause, resume, stop, retry, check, edit and fork tickets."""

from typing import TYPE_CHECKING, Annotated

import typer

from orchestrator.ui.cli.commands.declare import AttentionId, Key, MaybeTicket, Seen, TicketId, command, one_or_all

if TYPE_CHECKING:
    from orchestrator.ui.cli.session import Session

commands = typer.Typer()


@command(commands)
async def pause(
    cli: "Session",
    id: MaybeTicket = None,
    all: Annotated[bool, typer.Option("--all", help="Interrupt every turn, and hold all work.")] = False,
    key: Key = None,
    seen: Seen = None,
) -> None:
    """Cancel a ticket's turn and block it."""
    _check_target(id, all, key, seen)
    sender, admin = cli.sender(key, seen), cli.service.admin
    if id is not None:
        return await cli.sent(await cli.service.replies.pause(sender, id), "Paused.")
    await admin.pause_all(sender.actor)
    cli.show({"holds": await admin.holds()}, "All work is held. Lift that with: bide resume --all")


@command(commands)
async def resume(
    cli: "Session",
    id: MaybeTicket = None,
    all: Annotated[bool, typer.Option("--all", help="Lift `pause --all`.")] = False,
    executor: Annotated[
        str | None, typer.Option(metavar="NAME", help="With --all: lift this executor's quota hold instead.")
    ] = None,
    key: Key = None,
    seen: Seen = None,
) -> None:
    """Release a paused, blocked or failed ticket."""
    _check_target(id, all, key, seen)
    if executor and not all:
        raise typer.BadParameter("--executor goes with --all.")
    sender, admin = cli.sender(key, seen), cli.service.admin
    if id is not None:
        return await cli.sent(await cli.service.replies.resume(sender, id), "Released.")
    await admin.resume_all(sender.actor, executor)
    cli.show({"holds": await admin.holds()}, *await cli.holds() or ["Nothing is held."])
    await cli.say_what_is_left()


def _check_target(id: int | None, all: bool, key: str | None, seen: int | None) -> None:
    one_or_all(id, all)
    if all and (key or seen is not None):
        raise typer.BadParameter("--key and --seen go with one ticket.")


@command(commands)
async def stop(cli: "Session", id: TicketId, key: Key = None, seen: Seen = None) -> None:
    """End a ticket as cancelled."""
    await cli.sent(await cli.service.replies.stop(cli.sender(key, seen), id), "Stopped.")


@command(commands)
async def retry(
    cli: "Session",
    id: TicketId,
    fresh: Annotated[bool, typer.Option("--fresh", help="Start a new conversation, with a recap.")] = False,
    executor: Annotated[
        str | None, typer.Option(metavar="NAME", help="Hand its workspace and a recap to this one.")
    ] = None,
    key: Key = None,
    seen: Seen = None,
) -> None:
    """Run a ticket again in place, an ended one too."""
    await cli.sent(await cli.service.replies.retry(cli.sender(key, seen), id, fresh, executor), "Retrying.")


@command(commands)
async def check(cli: "Session", id: TicketId, key: Key = None, seen: Seen = None) -> None:
    """Run a ticket's checks again, with any edits made by hand."""
    await cli.sent(await cli.service.replies.check(cli.sender(key, seen), id), "Checking again.")


@command(commands)
async def edit(
    cli: "Session",
    id: TicketId,
    base: Annotated[str, typer.Option(metavar="BRANCH", help="The branch to merge its work into.")],
    key: Key = None,
    seen: Seen = None,
) -> None:
    """Change a ticket that has not ended."""
    await cli.sent(await cli.service.replies.edit(cli.sender(key, seen), id, base), "Edited.")


@command(commands)
async def fork(cli: "Session", attention: AttentionId) -> None:
    """Go back to an Attention, in a new ticket."""
    from orchestrator.ui.display import views

    ticket = await cli.service.tickets.fork(attention, cli.sender().actor)
    cli.say(*views.origin(ticket))
    await cli.changed(ticket, f"Forked {attention}.")
