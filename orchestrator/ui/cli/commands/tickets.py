"""The commands that submit tickets and look at them."""

from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from orchestrator.ui.cli.commands.declare import (
    After,
    Attach,
    BodyFile,
    Key,
    Label,
    Limit,
    MaybeTicket,
    On,
    TicketId,
    Verbose,
    command,
    on_a_screen,
    one_or_all,
)

if TYPE_CHECKING:
    from orchestrator.ui.cli.session import Session

commands = typer.Typer()
_ROWS = 200


@command(commands, needs_terminal=lambda given: given["title"] is None and not given["file"])
async def submit(
    cli: "Session",
    title: Annotated[
        str | None, typer.Argument(metavar="TITLE", help="What is to be done. With none, $EDITOR opens.")
    ] = None,
    body: Annotated[str, typer.Option(metavar="TEXT", help="The details.")] = "",
    body_file: BodyFile = None,
    data: Annotated[str, typer.Option(metavar="JSON", help="An object for the executor.")] = "{}",
    executor: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="One of those in bide.toml. Repeat it for an attempt by each."),
    ] = None,
    attempts: Annotated[int | None, typer.Option(metavar="N", help="Try it so many times, and keep one.")] = None,
    plan: Annotated[bool, typer.Option("--plan", help="A plan first, and no work until that is approved.")] = False,
    label: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="For rules and filters. Repeat it for more.")
    ] = None,
    priority: Annotated[int, typer.Option(metavar="N", help="Higher runs first.")] = 0,
    key: Annotated[
        str | None, typer.Option(metavar="TEXT", help="The same key again returns the first ticket.")
    ] = None,
    after: After = None,
    on: On = None,
    attach: Attach = None,
    repo: Annotated[
        str | None, typer.Option(metavar="NAME", help="One of those in bide.toml. By default, the one you are in.")
    ] = None,
    base: Annotated[
        str | None,
        typer.Option(metavar="BRANCH", help="To start from and merge into. By default, the one checked out."),
    ] = None,
    model: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="For its agent. Repeat it for an attempt with each.")
    ] = None,
    at: Annotated[
        str | None, typer.Option(metavar="WHEN", help="Start no sooner than 2h, 18:30 or 2030-01-31 18:30.")
    ] = None,
    file: Annotated[
        Path | None, typer.Option("--from", metavar="FILE", help="Many, from JSON, JSON Lines or CSV. - is stdin.")
    ] = None,
) -> None:
    """Add a ticket."""
    from orchestrator.service.actors import person
    from orchestrator.service.intake import read_uploads
    from orchestrator.ui.cli.importing import submit_file
    from orchestrator.ui.cli.writing import body_from, ticket_in_an_editor
    from schemas.errors import BideError
    from schemas.sizes import parse_json

    body, values = body_from(body or None, body_file) or "", parse_json(data, "--data")
    if not isinstance(values, dict):
        raise BideError("invalid_input", '--data must be an object, such as {"size": 2}.')
    executors, models = executor or [], model or []
    is_several = len(executors) > 1 or len(models) > 1 or attempts is not None
    fields: dict[str, object] = {"body": body, "data": values, "priority": priority, "mode": "plan" if plan else "work"}
    fields |= {"labels": label or [], "after": after or [], "on": on or [], "base": base, "at": at}
    fields |= {"executor": next(iter(executors), None), "model": next(iter(models), None)}
    fields["repo"] = repo or cli.service.repository_around(Path())
    uploads = read_uploads(attach or ())
    if file:
        if title or key:
            raise typer.BadParameter("With --from, titles and keys come from the file.")
        if is_several:
            raise typer.BadParameter("Attempts are for one ticket. With --from, give one executor and one model.")
        return await submit_file(cli, file, fields, uploads)
    with ticket_in_an_editor(cli) if title is None else nullcontext((title, "")) as (title, written):
        fields |= {"title": title, "body": written or body, "key": key}
        if is_several:
            times = 1 if attempts is None else attempts
            made = await cli.service.tickets.submit_attempts(fields, person(), executors, models, times, uploads)
        else:
            made = [await cli.service.tickets.submit_one(fields, person(), uploads)]
    if not is_several:
        return await cli.changed(made[0], "Submitted.")
    listed = ", ".join(f"{it.id} ({' '.join(filter(None, [it.executor, it.model]))})" for it in made)
    did = "That key was used before, for" if made[0].repeated else "Submitted"
    cli.show(made, f"{did} these attempts: {listed}. Once they are ready: bide compare {made[0].id}")
    await cli.warn_if_nothing_runs(made[0].executor)


@command(commands)
async def ask(
    cli: "Session",
    question: Annotated[str, typer.Argument(metavar="QUESTION", help="About the code.")],
    executor: Annotated[str | None, typer.Option(metavar="NAME", help="One of those in bide.toml.")] = None,
    model: Annotated[str | None, typer.Option(metavar="NAME", help="For its agent, in place of the usual one.")] = None,
    repo: Annotated[str | None, typer.Option(metavar="NAME", help="By default, the one you are in.")] = None,
    attach: Attach = None,
    key: Key = None,
) -> None:
    """Ask about the code. Nothing is changed or reviewed."""
    from orchestrator.service.actors import person
    from orchestrator.service.intake import read_uploads
    from orchestrator.ui.display import views

    fields = {"executor": executor, "model": model, "repo": repo or cli.service.repository_around(Path()), "key": key}
    ticket = await cli.service.tickets.ask(question, fields, person(), read_uploads(attach or ()))
    if cli.json or not (cli.out.is_terminal and await cli.service.admin.schedulers()):
        await cli.changed(ticket, "Asked.")
        return cli.say(f"The answer will be at: bide show {ticket.id}")
    cli.warn(f"Waiting for the answer. After Ctrl-C it will still come, at: bide show {ticket.id}")
    ticket = await cli.service.tickets.wait(ticket.id)
    if ticket.phase != "ended/succeeded":
        return await cli.changed(ticket, "It has not answered.")
    cli.say(*views.answer(ticket), f"Next: {views.next_step(ticket)}")


@command(commands, needs_terminal=on_a_screen)
async def compare(cli: "Session", id: TicketId) -> None:
    """Put the attempts at one task side by side."""
    from orchestrator.ui.display.attempts import side_by_side

    found = await cli.service.tickets.compare(id)
    if cli.json:
        return cli.show(found)
    cli.page(side_by_side(found, cli.out))


@command(commands)
async def ls(
    cli: "Session",
    phase: Annotated[str | None, typer.Option(metavar="PREFIX", help="Such as person, or ended/failed.")] = None,
    label: Label = None,
    search: Annotated[
        str | None, typer.Option(metavar="WORDS", help="Only tickets with all these in their title, body or summary.")
    ] = None,
    executor: Annotated[str | None, typer.Option(metavar="NAME", help="Only tickets of this executor.")] = None,
    repo: Annotated[str | None, typer.Option(metavar="NAME", help="Only tickets in this repository.")] = None,
    all: Annotated[bool, typer.Option("--all", help="Ended tickets too.")] = False,
    limit: Limit = None,
) -> None:
    """List tickets."""
    from orchestrator.ui.display import views
    from schemas.tickets import TicketFilter

    wanted = TicketFilter(phase=phase, label=label, search=search, executor=executor, repo=repo, ended_too=all)
    problems = await cli.service.sources.problems()
    if cli.json:
        for problem in problems:
            cli.warn(problem)
        return cli.show(await cli.service.tickets.page(wanted, limit))
    most = limit or _ROWS
    tickets = await cli.service.tickets.page(wanted, most + 1)
    if tickets:
        cli.say(views.ticket_table(tickets[:most], cli.out.width))
    elif wanted != TicketFilter():
        cli.say("No tickets match.")
    else:
        cli.say("No open tickets. Add one with `bide submit`, or see ended ones with --all.")
    if len(tickets) > most:
        cli.say(f"Only the first {most} are shown. Raise --limit, or narrow it with --phase, --label or --search.")
    if (
        search
        and not (all or phase)
        and await cli.service.tickets.page(wanted.model_copy(update={"phase": "ended"}), 1)
    ):
        cli.say("Some tickets that have ended match. To see those too, add --all.")
    cli.say(*await cli.holds(), *problems)
    if any(ticket.phase.startswith("working") for ticket in tickets):
        await cli.warn_if_nothing_runs()


@command(commands)
async def show(
    cli: "Session",
    id: Annotated[str, typer.Argument(metavar="ID", help="A ticket, or one of its Attentions.")],
    verbose: Verbose = False,
) -> None:
    """Show a ticket, why it waits, and what to type next."""
    from orchestrator.ui.display import views
    from orchestrator.ui.display.cards import card_panel
    from schemas.attentions import split_id

    number, attention = split_id(id)
    ticket, cards = await cli.service.inbox.cards(number)
    if attention is not None and (await cli.service.inbox.attention(id)).status != "pending":
        cli.warn(await cli.service.inbox.how_it_closed(id))
    cli.show(ticket, *views.details(ticket, verbose))
    if not cli.json and (family := await cli.service.tickets.family(number, _ROWS + 1)):
        cli.say("", views.ticket_table(family[:_ROWS], cli.out.width))
        if len(family) > _ROWS:
            cli.say(f"Only the first {_ROWS} of its tree are shown.")
    for card in cards:
        cli.say("", card_panel(card, verbose), *(f"Next: {step}" for step in card.attention.reply_commands()))
    if not cards:
        cli.say(f"Next: {views.next_step(ticket)}")
    if ticket.phase.startswith("working") and not cli.json:
        await cli.warn_if_nothing_runs(ticket.executor)


@command(commands)
async def attachment(
    cli: "Session",
    id: TicketId,
    name: Annotated[str, typer.Argument(metavar="NAME", help="As `bide show` lists it.")],
    file: Annotated[Path | None, typer.Argument(metavar="FILE", help="Where to save it. By default, NAME.")] = None,
) -> None:
    """Save one of a ticket's attachments in a new file."""
    from schemas.errors import BideError

    content, file = await cli.service.tickets.attachment(id, name), file or Path(name)
    try:
        with file.open("xb") as saved:
            saved.write(content)
    except OSError as error:
        raise BideError("invalid_input", f"{file} cannot be made: {error.strerror}. Name another FILE.") from None
    cli.show({"file": str(file.resolve())}, f"Saved {file}.")


@command(commands)
async def log(
    cli: "Session",
    id: MaybeTicket = None,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Keep printing until the ticket ends.")] = False,
    all: Annotated[bool, typer.Option("--all", help="What ran across all tickets, and what allowed it.")] = False,
    tool: Annotated[str | None, typer.Option(metavar="NAME", help="With --all: only this tool.")] = None,
    since: Annotated[str | None, typer.Option(metavar="DURATION", help="With --all: such as 12h.")] = None,
    verbose: Verbose = False,
) -> None:
    """Print a ticket's history."""
    from orchestrator.ui.display import views
    from schemas.text.durations import time_ago

    one_or_all(id, all)
    if id is not None and (tool or since):
        raise typer.BadParameter("--tool and --since go with --all.")
    if id is None and follow:
        raise typer.BadParameter("--follow goes with one ticket. `bide run` shows them all as they happen.")
    feed, events = cli.service.feed, []
    if id is None:
        stream = feed.what_ran(tool, time_ago(since, "--since") if since else None)
    else:
        ticket = await cli.service.tickets.show(id)
        if follow and ticket.phase.startswith("working"):
            await cli.warn_if_nothing_runs(ticket.executor)
        stream = feed.of_ticket(id, until_it_ends=follow)
    async for event in stream:
        events.append(event)
        if not cli.json and (verbose or not views.is_routine(event)):
            cli.say(views.event_line(event, cli.out, with_ticket=all))
    if cli.json or not events:
        cli.show(events, "Nothing ran.")


@command(commands)
async def transcript(
    cli: "Session",
    id: TicketId,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Keep printing until the ticket ends.")] = False,
) -> None:
    """Print what a ticket's agent has said, thought, run and got back."""
    from orchestrator.ui.display.transcripts import entry_lines

    ticket, entries = await cli.service.tickets.show(id), []
    if follow and ticket.phase.startswith("working"):
        await cli.warn_if_nothing_runs(ticket.executor)
    async for entry in cli.service.feed.transcript(id, until_it_ends=follow):
        entries.append(entry)
        if not cli.json:
            cli.say(entry_lines(entry))
    if cli.json or not entries:
        cli.show(entries, f"No agent has said anything on this ticket. For its history: bide log {id}")


@command(commands)
async def wait(
    cli: "Session",
    id: TicketId,
    timeout: Annotated[
        str | None, typer.Option(metavar="DURATION", help="Give up after this long, such as 10m.")
    ] = None,
) -> None:
    """Wait until a ticket needs a person, or has ended."""
    from schemas.text.durations import read_duration

    seconds = read_duration(timeout, "--timeout").total_seconds() if timeout else None
    if not (ticket := await cli.service.tickets.show(id)).phase.startswith(("person", "ended")):
        await cli.warn_if_nothing_runs(ticket.executor)
    await cli.changed(await cli.service.tickets.wait(id, seconds), "Done waiting.")
