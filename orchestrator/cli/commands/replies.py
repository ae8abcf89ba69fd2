"""Replying to Attentions, and writing to tickets."""

from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer

from orchestrator.cli.commands.declare import AttentionId, Label, Limit, TicketId, command

if TYPE_CHECKING:
    from orchestrator.cli.session import Session

commands = typer.Typer()
_Note = Annotated[str | None, typer.Option(metavar="TEXT", help="Passed to the executor as it is.")]
_ROWS = 200


@command(commands)
async def inbox(cli: "Session", label: Label = None, limit: Limit = None) -> None:
    """Walk through the open Attentions, or list them."""
    from orchestrator.display import views

    most = limit or (None if cli.json else _ROWS)
    attentions = await cli.app.inbox(label=label, limit=most and most + 1)
    if cli.json:
        cli.show(attentions[:most])
    elif not attentions:
        cli.say(f"Nothing labelled {label} is waiting for you." if label else "Nothing is waiting for you.")
        await cli.say_what_is_left()
    elif cli.interactive and not limit:
        from orchestrator.cli.walk import Quit, walk

        with suppress(Quit):
            await walk(cli, label)
        cli.say("")
        await cli.say_what_is_left()
    else:
        cli.say(views.inbox_table(attentions[:most], cli.out.width))
        if most and len(attentions) > most:
            cli.say(f"Only the first {most} are shown. Raise --limit, or narrow it with --label.")
        cli.say(f"See one, and how to reply: bide show {attentions[0].ticket}")


@command(commands)
async def answer(
    cli: "Session",
    attention: AttentionId,
    words: Annotated[
        list[str] | None, typer.Argument(metavar="FIELD=VALUE", help="Or bare text, for a form of one field.")
    ] = None,
    values: Annotated[str | None, typer.Option(metavar="JSON", help="The values as an object.")] = None,
) -> None:
    """Answer a question."""
    from orchestrator.api.people import person
    from schemas.errors import BideError
    from schemas.typed import read_answer, read_values

    person(None)
    asked = await cli.app.attention(attention)
    try:
        ticket = await cli.app.answer(attention, read_values(values) | read_answer(asked.form, words or []))
    except BideError as error:
        if error.code != "invalid_answer" or asked.kind != "question":
            raise
        raise BideError(error.code, f"{error.message}\n{asked.id} is still open: {asked.reply_commands()[0]}") from None
    await cli.changed(ticket, f"Answered {asked.id}.")


@command(commands)
async def approve(
    cli: "Session",
    attention: AttentionId,
    note: _Note = None,
    edit: Annotated[list[str] | None, typer.Option(metavar="FIELD=VALUE", help="Change an argument first.")] = None,
    always: Annotated[bool, typer.Option("--always", help="Also add the narrowest rule that allows it.")] = False,
    similar: Annotated[
        bool, typer.Option("--similar", help="Also allow this ticket the same program and subcommand, or host.")
    ] = False,
) -> None:
    """Approve an action, or accept a review."""
    from schemas.actions import describe_similar
    from schemas.typed import read_edits

    if always and edit:
        raise typer.BadParameter("--always allows the action as it was asked for, so it cannot go with --edit.")
    if always and similar:
        raise typer.BadParameter("Choose one: --always adds a rule for this action, and --similar is for this ticket.")
    done = f"Approved {attention}."
    if always:
        from orchestrator.cli.always import approve_always

        ticket = await approve_always(cli, attention, note)
    else:
        asked = await cli.app.attention(attention) if edit or similar else None
        edits = read_edits(asked.action.args if asked and asked.action else {}, edit or [])
        ticket = await cli.app.approve(attention, note=note, edit=edits, similar=similar)
        if asked and similar:
            done = f"Approved {attention}, and for the rest of the ticket: {describe_similar(asked.similar)}."
    await cli.changed(ticket, done)


@command(commands)
async def reject(cli: "Session", attention: AttentionId, note: _Note = None) -> None:
    """Refuse an action, or send a review back."""
    await cli.changed(await cli.app.reject(attention, note=note), f"Rejected {attention}.")


@command(commands)
async def say(
    cli: "Session",
    id: TicketId,
    text: Annotated[str, typer.Argument(metavar="TEXT", help="The message.")],
    now: Annotated[bool, typer.Option("--now", help="Interrupt the turn, and resume with the message.")] = False,
    bot: Annotated[str | None, typer.Option(metavar="NAME", help="It is this machine's, not a person's.")] = None,
    key: Annotated[str | None, typer.Option(metavar="TEXT", help="The same key again adds nothing.")] = None,
) -> None:
    """Send a ticket a message. It releases a blocked one."""
    ticket, only_noted = await cli.app.send(id, text, now, bot, key)
    await cli.changed(ticket, "Noted." if only_noted else "Sent.")
    if only_noted:
        cli.warn("A running shell command cannot read a message, so it was kept as a note.")


@command(commands)
async def note(
    cli: "Session", id: TicketId, text: Annotated[str, typer.Argument(metavar="TEXT", help="The note.")]
) -> None:
    """Add to a ticket's history, waking nothing."""
    cli.show(await cli.app.note(id, text), "Noted.")
