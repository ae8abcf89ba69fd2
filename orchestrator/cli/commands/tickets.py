"""Submitting tickets, looking at them, and steering them."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from orchestrator.cli.commands.declare import After, AttentionId, Label, Limit, MaybeTicket, TicketId, command

if TYPE_CHECKING:
    from orchestrator.cli.session import Session

commands = typer.Typer()
_ROWS = 200


@command(commands)
async def submit(
    cli: "Session",
    title: Annotated[
        str | None, typer.Argument(metavar="TITLE", help="What is to be done. With none, $EDITOR opens.")
    ] = None,
    body: Annotated[str, typer.Option(metavar="TEXT", help="The details.")] = "",
    data: Annotated[str, typer.Option(metavar="JSON", help="An object for the executor.")] = "{}",
    executor: Annotated[str | None, typer.Option(metavar="NAME", help="One of those in bide.toml.")] = None,
    label: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="For rules and filters. Repeat it for more.")
    ] = None,
    priority: Annotated[int, typer.Option(metavar="N", help="Higher runs first.")] = 0,
    key: Annotated[
        str | None, typer.Option(metavar="TEXT", help="The same key again returns the first ticket.")
    ] = None,
    after: After = None,
    file: Annotated[
        Path | None, typer.Option("--from", metavar="FILE", help="Many, from JSON, JSON Lines or CSV. - is stdin.")
    ] = None,
) -> None:
    """Add a ticket."""
    from datetime import UTC, datetime

    from orchestrator.cli.importing import submit_file
    from orchestrator.cli.programs import compose
    from schemas.errors import BideError
    from schemas.sizes import parse_json

    started, values = datetime.now(UTC), parse_json(data, "--data")
    if not isinstance(values, dict):
        raise BideError("invalid_input", '--data must be an object, such as {"size": 2}.')
    if file:
        if title or key:
            raise typer.BadParameter("With --from, titles and keys come from the file.")
        shared = {"body": body, "data": values, "executor": executor, "priority": priority}
        return await submit_file(cli, file, shared | {"labels": label or [], "after": after or []})
    draft = cli.app.project.store.data / "draft.md" if title is None else None
    if title is None:
        if not draft or not (cli.interactive or os.environ.get("VISUAL") or os.environ.get("EDITOR")):
            raise typer.BadParameter("Give a title, or --from, or set EDITOR.")
        title, written = compose(draft)
        body = written or body
    ticket = await cli.app.submit(
        title,
        body=body,
        data=values,
        executor=executor,
        labels=label or (),
        priority=priority,
        key=key,
        after=after or (),
    )
    if draft:
        draft.unlink()
    await cli.changed(ticket, "Submitted." if ticket.created_at >= started else "That key was submitted before.")


@command(commands)
async def ls(
    cli: "Session",
    phase: Annotated[str | None, typer.Option(metavar="PREFIX", help="Such as person, or ended/failed.")] = None,
    label: Label = None,
    all: Annotated[bool, typer.Option("--all", help="Ended tickets too.")] = False,
    limit: Limit = None,
) -> None:
    """List tickets."""
    from orchestrator.display import views

    most = limit or (None if cli.json else _ROWS)
    tickets = await cli.app.ls(phase=phase, label=label, all=all, limit=most and most + 1)
    nothing = (
        "No tickets match."
        if phase or label or all
        else "No open tickets. Add one with `bide submit`, or see ended ones with --all."
    )
    cli.show(
        tickets[:most], "" if cli.json else views.ticket_table(tickets[:most], cli.out.width) if tickets else nothing
    )
    if most and len(tickets) > most:
        cli.say(f"Only the first {most} are shown. Raise --limit, or narrow it with --phase or --label.")
    cli.say(*[hold.describe() for hold in await cli.app.project.holds()])
    if not cli.json and any(ticket.phase.startswith("working") for ticket in tickets):
        await cli.warn_if_nothing_runs()


@command(commands)
async def show(
    cli: "Session", id: Annotated[str, typer.Argument(metavar="ID", help="A ticket, or one of its Attentions.")]
) -> None:
    """Show a ticket, why it waits, and what to type next."""
    from orchestrator.display import views
    from orchestrator.display.cards import card_panel
    from schemas.attentions import split_id
    from schemas.errors import BideError

    number, attention = split_id(id)
    ticket, cards = await cli.app.cards(number)
    if attention is not None:
        try:
            await cli.app.attention(id)
        except BideError as error:
            if error.code == "not_found":
                raise
            cli.warn(error.message)
    cli.show(ticket, *views.details(ticket))
    if not cli.json and (family := await cli.app.family(number, _ROWS + 1)):
        cli.say("", views.ticket_table(family[:_ROWS], cli.out.width))
        cli.say(*[f"Only the first {_ROWS} of its tree are shown."] * (len(family) > _ROWS))
    for card in cards:
        cli.say("", card_panel(card), *(f"Next: {step}" for step in card.attention.reply_commands()))
    if not cards:
        cli.say(f"Next: {views.next_step(ticket)}")
    if ticket.phase.startswith("working") and not cli.json:
        await cli.warn_if_nothing_runs(ticket.executor)


@command(commands)
async def log(
    cli: "Session",
    id: MaybeTicket = None,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Keep printing until the ticket ends.")] = False,
    all: Annotated[bool, typer.Option("--all", help="What ran across all tickets, and what allowed it.")] = False,
    tool: Annotated[str | None, typer.Option(metavar="NAME", help="With --all: only this tool.")] = None,
    since: Annotated[str | None, typer.Option(metavar="DURATION", help="With --all: such as 12h.")] = None,
) -> None:
    """Print a ticket's history."""
    from orchestrator.display import views
    from schemas.durations import time_ago

    _one_or_all(id, all)
    if id is not None and (tool or since):
        raise typer.BadParameter("--tool and --since go with --all.")
    if id is None and follow:
        raise typer.BadParameter("--follow goes with one ticket. `bide run` shows them all as they happen.")
    start = time_ago(since, "--since") if since else None
    stream = cli.app.ran(tool, start) if id is None else cli.app.follow(id, until_it_ends=follow)
    if id is not None and follow and (ticket := await cli.app.show(id)).phase.startswith("working"):
        await cli.warn_if_nothing_runs(ticket.executor)
    events, count = [], 0
    async for event in stream:
        count += 1
        if cli.json:
            events.append(event)
        else:
            cli.say(views.event_line(event, cli.out, with_ticket=all))
    cli.show(events, *([] if count else ["Nothing ran."]))


@command(commands)
async def wait(
    cli: "Session",
    id: TicketId,
    timeout: Annotated[
        str | None, typer.Option(metavar="DURATION", help="Give up after this long, such as 10m.")
    ] = None,
) -> None:
    """Wait until a ticket needs a person, or has ended."""
    from schemas.durations import read_duration

    seconds = read_duration(timeout, "--timeout").total_seconds() if timeout else None
    if not (ticket := await cli.app.show(id)).phase.startswith(("person", "ended")):
        await cli.warn_if_nothing_runs(ticket.executor)
    await cli.changed(await cli.app.wait(id, timeout=seconds), "Done waiting.")


@command(commands)
async def pause(
    cli: "Session",
    id: MaybeTicket = None,
    all: Annotated[bool, typer.Option("--all", help="Interrupt every turn, and hold all work.")] = False,
) -> None:
    """Cancel a ticket's turn and block it."""
    _one_or_all(id, all)
    if id is None:
        await cli.app.pause_all()
        cli.show({"holds": await cli.app.project.holds()}, "All work is held. Lift that with: bide resume --all")
    else:
        await cli.changed(await cli.app.pause(id), "Paused.")


@command(commands)
async def resume(
    cli: "Session",
    id: MaybeTicket = None,
    all: Annotated[bool, typer.Option("--all", help="Lift `pause --all`.")] = False,
    executor: Annotated[
        str | None, typer.Option(metavar="NAME", help="With --all: lift this executor's quota hold instead.")
    ] = None,
) -> None:
    """Release a paused, blocked or failed ticket."""
    _one_or_all(id, all)
    if executor and not all:
        raise typer.BadParameter("--executor goes with --all.")
    if id is None:
        await cli.app.resume_all(executor)
        holds = await cli.app.project.holds()
        cli.show({"holds": holds}, *[hold.describe() for hold in holds] or ["Nothing is held."])
        await cli.say_what_is_left()
    else:
        await cli.changed(await cli.app.resume(id), "Released.")


@command(commands)
async def stop(cli: "Session", id: TicketId) -> None:
    """End a ticket as cancelled."""
    await cli.changed(await cli.app.stop(id), "Stopped.")


@command(commands)
async def retry(cli: "Session", id: TicketId) -> None:
    """Run a ticket again in place, an ended one too."""
    await cli.changed(await cli.app.retry(id), "Retrying.")


@command(commands)
async def fork(cli: "Session", attention: AttentionId) -> None:
    """Go back to an Attention, in a new ticket."""
    from orchestrator.display import views

    ticket = await cli.app.fork(attention)
    cli.say(*views.origin(ticket))
    await cli.changed(ticket, f"Forked {attention}.")


def _one_or_all(id: int | None, all: bool) -> None:
    if (id is None) != all:
        raise typer.BadParameter("Give either a ticket's number or --all.")
