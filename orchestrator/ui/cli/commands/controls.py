"""The commands that pause, resume, stop, retry, check, undo, edit and fork tickets."""

from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from orchestrator.ui.cli.commands.declare import (
    AttentionId,
    BodyFile,
    Key,
    MaybeTickets,
    Seen,
    TicketId,
    TicketIds,
    command,
    one_or_all,
    only_for_one,
)

if TYPE_CHECKING:
    from orchestrator.ui.cli.session import Session

commands = typer.Typer()


@command(commands)
async def pause(
    cli: "Session",
    ids: MaybeTickets = None,
    all: Annotated[bool, typer.Option("--all", help="Interrupt every turn, and hold all work.")] = False,
    key: Key = None,
    seen: Seen = None,
) -> None:
    """Cancel a ticket's turn and block it."""
    _check_target(ids, all, key, seen)
    sender, admin = cli.sender(key, seen), cli.service.admin
    if ids:
        return await cli.send_each(ids, partial(cli.service.replies.pause, sender), "Paused.")
    await admin.pause_all(sender.actor)
    cli.show({"holds": await admin.holds()}, "All work is held. Lift that with: bide resume --all")


@command(commands)
async def resume(
    cli: "Session",
    ids: MaybeTickets = None,
    all: Annotated[bool, typer.Option("--all", help="Lift `pause --all`.")] = False,
    executor: Annotated[
        str | None, typer.Option(metavar="NAME", help="With --all: lift this executor's quota hold instead.")
    ] = None,
    key: Key = None,
    seen: Seen = None,
) -> None:
    """Release a paused, blocked or failed ticket."""
    _check_target(ids, all, key, seen)
    if executor and not all:
        raise typer.BadParameter("--executor goes with --all.")
    sender, admin = cli.sender(key, seen), cli.service.admin
    if ids:
        return await cli.send_each(ids, partial(cli.service.replies.resume, sender), "Released.")
    await admin.resume_all(sender.actor, executor)
    cli.show({"holds": await admin.holds()}, *await cli.holds() or ["Nothing is held."])
    await cli.say_what_is_left()


def _check_target(ids: list[int] | None, all: bool, key: str | None, seen: int | None) -> None:
    one_or_all(ids or None, all)
    only_for_one(ids or [], seen=seen)
    if all and (key or seen is not None):
        raise typer.BadParameter("--key and --seen go with one ticket.")


@command(commands)
async def stop(cli: "Session", ids: TicketIds, key: Key = None, seen: Seen = None) -> None:
    """End a ticket as cancelled."""
    only_for_one(ids, seen=seen)
    await cli.send_each(ids, partial(cli.service.replies.stop, cli.sender(key, seen)), "Stopped.")


@command(commands)
async def retry(
    cli: "Session",
    ids: TicketIds,
    say: Annotated[str | None, typer.Option(metavar="TEXT", help="Follow up with this message.")] = None,
    fresh: Annotated[bool, typer.Option("--fresh", help="Start a new conversation, with a recap.")] = False,
    executor: Annotated[
        str | None, typer.Option(metavar="NAME", help="Hand its workspace and a recap to this one.")
    ] = None,
    key: Key = None,
    seen: Seen = None,
) -> None:
    """Run a ticket again in place, an ended one too."""
    only_for_one(ids, seen=seen)

    async def retry_one(id: int) -> None:
        await cli.sent(await cli.service.replies.retry(cli.sender(key, seen), id, fresh, executor, say), "Retrying.")
        if children := [str(child) for child in await cli.service.tickets.failed_children(id) if child not in ids]:
            cli.warn(f"Some of its children did not succeed. To run them again too: bide retry {' '.join(children)}")

    await cli.for_each(ids, retry_one)


@command(commands)
async def check(cli: "Session", id: TicketId, key: Key = None, seen: Seen = None) -> None:
    """Run a ticket's checks again, with any edits made by hand."""
    await cli.sent(await cli.service.replies.check(cli.sender(key, seen), id), "Checking again.")


@command(commands)
async def undo(cli: "Session", id: TicketId, key: Key = None) -> None:
    """Take a merged ticket's work out again, as a ticket of its own."""
    made = await cli.service.tickets.undo(cli.sender(key), id)
    await cli.changed(made, made.summary)


@command(commands)
async def edit(
    cli: "Session",
    id: TicketId,
    title: Annotated[str | None, typer.Option(metavar="TEXT", help="What is to be done.")] = None,
    body: Annotated[str | None, typer.Option(metavar="TEXT", help="The details.")] = None,
    body_file: BodyFile = None,
    label: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Add it. Repeat it for more.")] = None,
    unlabel: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Remove it. Repeat it for more.")] = None,
    priority: Annotated[int | None, typer.Option(metavar="N", help="Higher runs first.")] = None,
    executor: Annotated[str | None, typer.Option(metavar="NAME", help="Hand it to this one.")] = None,
    base: Annotated[str | None, typer.Option(metavar="BRANCH", help="The branch to merge its work into.")] = None,
    key: Key = None,
    seen: Seen = None,
) -> None:
    """Change a ticket that has not ended. With no option, $EDITOR opens."""
    from orchestrator.ui.cli.writing import body_from, ticket_in_an_editor

    given = {"title": title, "body": body_from(body, body_file), "label": label or None, "unlabel": unlabel or None}
    given_too = {"priority": priority, "executor": executor, "base": base}
    fields = {name: value for name, value in (*given.items(), *given_too.items()) if value is not None}
    edit_it = partial(cli.service.replies.edit, cli.sender(key, seen), id)
    if fields:
        return await cli.sent(await edit_it(fields), "Edited.")
    ticket = await cli.service.tickets.show(id)
    with ticket_in_an_editor(cli, ticket) as (title, body):
        changed = {"title": title} if title != ticket.title else {}
        changed |= {"body": body} if body != ticket.body.strip() else {}
        await (cli.sent(await edit_it(changed), "Edited.") if changed else cli.changed(ticket, "Nothing is changed."))


@command(commands)
async def fork(cli: "Session", attention: AttentionId) -> None:
    """Go back to an Attention, in a new ticket."""
    from orchestrator.ui.display import views

    ticket = await cli.service.tickets.fork(attention, cli.sender().actor)
    cli.say(*views.origin(ticket))
    await cli.changed(ticket, f"Forked {attention}.")
