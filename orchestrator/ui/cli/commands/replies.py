"""The commands that reply to Attentions and write to tickets."""

from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from orchestrator.ui.cli.commands.declare import (
    Attach,
    AttentionId,
    AttentionIds,
    Key,
    Label,
    Limit,
    Seen,
    TicketId,
    command,
    on_a_screen,
    only_for_one,
)

if TYPE_CHECKING:
    from orchestrator.ui.cli.session import Session

commands = typer.Typer()
_ROWS = 200


@command(commands, needs_terminal=on_a_screen)
async def inbox(cli: "Session", label: Label = None, limit: Limit = None) -> None:
    """Reply to the open Attentions one by one, or list them."""
    from orchestrator.service.inbox import one_for_each_task
    from orchestrator.ui.display import views

    if cli.json:
        return cli.show(await cli.service.inbox.oldest_first(label, limit))
    most = limit or _ROWS
    attentions = await cli.service.inbox.most_urgent_first(label, most + 1)
    if not attentions:
        cli.say(f"Nothing labelled {label} is waiting for you." if label else "Nothing is waiting for you.")
        await cli.say_what_is_left()
    elif cli.interactive and not limit:
        from orchestrator.ui.cli.inbox_prompt import go_through_the_inbox
        from orchestrator.ui.cli.prompts import Quit

        with suppress(Quit):
            await go_through_the_inbox(cli, label)
        cli.say("")
        await cli.say_what_is_left()
    else:
        cli.say(views.inbox_table(one_for_each_task(attentions[:most]), cli.out.width))
        if len(attentions) > most:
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
    key: Key = None,
    seen: Seen = None,
) -> None:
    """Answer a question."""
    from schemas.errors import BideError
    from schemas.forms.typed import read_answer, read_values

    sender = cli.sender(key, seen)
    # With a key, this may be a repeat of the answer that closed it.
    asked = await (cli.service.inbox.attention if key else cli.service.inbox.open_attention)(attention)
    try:
        given = read_values(values) | read_answer(asked.form, words or [])
        receipt = await cli.service.replies.answer(sender, attention, given)
    except BideError as error:
        if error.code != "invalid_answer":
            raise
        raise BideError(error.code, error.message, remedy="reply", attention=asked.id) from None
    await cli.sent(receipt, f"Answered {asked.id}.")


@command(commands)
async def approve(
    cli: "Session",
    attentions: AttentionIds,
    note: Annotated[
        str | None, typer.Option(metavar="TEXT", help="For the executor. On a review it is only kept in history.")
    ] = None,
    edit: Annotated[
        list[str] | None,
        typer.Option(metavar="FIELD=VALUE", help="First change an argument, or a plan's text or tickets."),
    ] = None,
    always: Annotated[bool, typer.Option("--always", help="Also add the narrowest rule that allows it.")] = False,
    similar: Annotated[
        bool, typer.Option("--similar", help="Also allow this ticket the same program and subcommand, or host.")
    ] = False,
    key: Key = None,
    seen: Seen = None,
) -> None:
    """Approve an action or a plan, or accept a review."""
    from orchestrator.ui.cli.hand_edits import goes_on_without_hand_edits
    from schemas.actions import describe_similar
    from schemas.errors import BideError
    from schemas.forms.typed import read_edits

    if always and edit:
        raise typer.BadParameter("--always allows the action as it was asked for, so it cannot go with --edit.")
    if always and similar:
        raise typer.BadParameter("Choose one: --always adds a rule for this action, and --similar is for this ticket.")
    only_for_one(attentions, edit=edit or None, seen=seen)
    sender = cli.sender(key, seen)

    async def approve_one(attention: str) -> None:
        done = f"Approved {attention}."
        if always:
            from orchestrator.ui.cli.policies import approve_always

            return await cli.sent(await approve_always(cli, sender, attention, note), done)
        asked = await cli.service.inbox.attention(attention)
        if not await goes_on_without_hand_edits(cli, asked):
            raise BideError("invalid_input", f"{attention} was not approved.", remedy="reply", attention=asked.id)
        edits = read_edits(asked.editable(), edit or [])
        if similar:
            done = f"Approved {attention}, and for the rest of the ticket: {describe_similar(asked.similar)}."
        await cli.sent(await cli.service.replies.approve(sender, attention, note, edits, similar), done)

    await cli.for_each(attentions, approve_one)


@command(commands)
async def reject(
    cli: "Session",
    attentions: AttentionIds,
    note: Annotated[str | None, typer.Option(metavar="TEXT", help="Why, or what should change.")] = None,
    comment: Annotated[
        list[str] | None, typer.Option(metavar='"PATH:LINE: TEXT"', help="On a line of the diff. Repeat it for more.")
    ] = None,
    attach: Attach = None,
    key: Key = None,
    seen: Seen = None,
) -> None:
    """Refuse an action, or send a plan or a review back."""
    from orchestrator.service.intake import read_uploads
    from schemas.comments import read_comments

    only_for_one(attentions, comment=comment or None, seen=seen)
    send = partial(cli.service.replies.reject, cli.sender(key, seen), note=note, comments=read_comments(comment or ()))
    await cli.send_each(attentions, partial(send, uploads=read_uploads(attach or ())), "Rejected {}.")


@command(commands, needs_terminal=lambda given: given["text"] is None)
async def say(
    cli: "Session",
    id: TicketId,
    text: Annotated[str | None, typer.Argument(metavar="TEXT", help="The message. With none, $EDITOR opens.")] = None,
    now: Annotated[bool, typer.Option("--now", help="Interrupt the turn, and resume with the message.")] = False,
    attach: Attach = None,
    bot: Annotated[str | None, typer.Option(metavar="NAME", help="It is this machine's, not a person's.")] = None,
    key: Key = None,
    seen: Seen = None,
) -> None:
    """Send a ticket a message. It releases a blocked one."""
    from orchestrator.service.actors import bot_or_person
    from orchestrator.service.intake import read_uploads
    from orchestrator.ui.cli.writing import text_or_an_editor
    from schemas.actors import Sender

    uploads = read_uploads(attach or ())
    if text is None and seen is None:
        # Writing takes a while, and the message must not answer something that opens meanwhile.
        seen = (await cli.service.tickets.show(id)).events
    with text_or_an_editor(cli, text, f"message-{id}") as written:
        receipt = await cli.service.replies.say(Sender(bot_or_person(bot), key, seen), id, written, now, uploads)
    await cli.changed(receipt.ticket, receipt.instead or ("Noted." if receipt.text_is_only_noted else "Sent."))
    if receipt.text_is_only_noted:
        cli.warn("Its executor cannot read a message, so your text was kept as a note.")


@command(commands, needs_terminal=lambda given: given["text"] is None)
async def note(
    cli: "Session",
    id: TicketId,
    text: Annotated[str | None, typer.Argument(metavar="TEXT", help="The note. With none, $EDITOR opens.")] = None,
    key: Key = None,
) -> None:
    """Add to a ticket's history, waking nothing."""
    from orchestrator.ui.cli.writing import text_or_an_editor

    with text_or_an_editor(cli, text, f"note-{id}") as written:
        ticket = (await cli.service.replies.note(cli.sender(key), id, written)).ticket
    cli.show(ticket, "That key was used before, so nothing was added." if ticket.repeated else "Noted.")
