"""The commands that pause, resume, stop, retry, check, undo, edit and fork tickets."""

import dataclasses
import inspect
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

import typer

from orchestrator.ui.cli.commands.declare import (
    After,
    AttentionId,
    BodyFile,
    Key,
    MaybeTickets,
    NotAfter,
    Seen,
    TicketId,
    TicketIds,
    command,
    one_or_all,
    only_for_one,
)
from schemas.controls import CONTROLS, Control, Pause, Resume

if TYPE_CHECKING:
    from orchestrator.ui.cli.session import Session

commands = typer.Typer()


async def _send(cli: "Session", control: Control, ids: list[int], key: str | None, seen: int | None) -> None:
    only_for_one(ids, seen=seen)
    replies = cli.service.replies

    async def send_one(id: int) -> None:
        await cli.sent(await replies.control(cli.sender(key, seen), id, control), f"{control.done}.")
        for line in await replies.side_effects(control, id) if len(ids) == 1 else ():
            cli.warn(line)

    await cli.for_each(ids, send_one)


def _declare(kind: type[Control]) -> None:
    """Make the command for a control, with an option for each of its fields."""

    async def body(cli: "Session", ids: TicketIds, key: Key = None, seen: Seen = None, **options: Any) -> None:
        await _send(cli, kind(**options), ids, key, seen)

    cli, ids, key, seen, _ = inspect.signature(body).parameters.values()
    own = [
        key.replace(
            name=it.name,
            default=it.default,
            annotation=Annotated[it.type, typer.Option(f"--{it.name}", **it.metadata)],
        )
        for it in dataclasses.fields(kind)
    ]
    body.__dict__["__signature__"] = inspect.Signature([cli, ids, *own, key, seen])
    body.__name__, body.__doc__ = kind.name, kind.__doc__
    command(commands)(body)


@command(commands, help=Pause.__doc__)
async def pause(
    cli: "Session",
    ids: MaybeTickets = None,
    all: Annotated[bool, typer.Option("--all", help="Interrupt every turn, and hold all work.")] = False,
    key: Key = None,
    seen: Seen = None,
) -> None:
    _check_target(ids, all, key, seen)
    if ids:
        return await _send(cli, Pause(), ids, key, seen)
    await cli.service.admin.pause_all(cli.sender().actor)
    cli.show({"holds": await cli.service.admin.holds()}, "All work is held. Lift that with: bide resume --all")


@command(commands, help=Resume.__doc__)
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
    _check_target(ids, all, key, seen)
    if executor and not all:
        raise typer.BadParameter("--executor goes with --all.")
    if ids:
        return await _send(cli, Resume(), ids, key, seen)
    await cli.service.admin.resume_all(cli.sender().actor, executor)
    cli.show({"holds": await cli.service.admin.holds()}, *await cli.holds() or ["Nothing is held."])
    await cli.say_what_is_left()


def _check_target(ids: list[int] | None, all: bool, key: str | None, seen: int | None) -> None:
    one_or_all(ids or None, all)
    if all and (key or seen is not None):
        raise typer.BadParameter("--key and --seen go with one ticket.")


for _kind in CONTROLS.values():
    if _kind not in (Pause, Resume):
        _declare(_kind)


@command(
    commands,
    needs_terminal=lambda given: not any(it for name, it in given.items() if name not in ("id", "key", "seen")),
)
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
    after: After = None,
    not_after: NotAfter = None,
    key: Key = None,
    seen: Seen = None,
) -> None:
    """Change a ticket that has not ended. With no option, $EDITOR opens."""
    from orchestrator.ui.cli.writing import body_from, ticket_in_an_editor

    given = {"title": title, "body": body_from(body, body_file), "label": label or None, "unlabel": unlabel or None}
    given_too = {
        "priority": priority,
        "executor": executor,
        "base": base,
        "after": after or None,
        "not_after": not_after or None,
    }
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
