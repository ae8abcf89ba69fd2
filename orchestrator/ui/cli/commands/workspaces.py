"""The commands that work on tickets' workspaces."""

from typing import TYPE_CHECKING, Annotated

import typer

from orchestrator.ui.cli.commands.declare import TicketId, always, command, on_a_screen

if TYPE_CHECKING:
    from orchestrator.ui.cli.session import Session

commands = typer.Typer()
Outside = Annotated[
    bool, typer.Option("--outside", help="Do without its sandbox, though nobody has reviewed its files.")
]


@command(commands, needs_terminal=on_a_screen)
async def diff(
    cli: "Session",
    id: TicketId,
    all: Annotated[bool, typer.Option("--all", help="The whole diff, even after an earlier review.")] = False,
) -> None:
    """Page what a ticket has changed in its worktree."""
    from orchestrator.ui.display import diffs
    from orchestrator.ui.display.terminal import plain

    found = await cli.service.workspaces.diff(id)
    text = found.whole if all or found.since_review is None else found.since_review
    if cli.json:
        return cli.show({"ticket": id, "diff": text, "since_review": text is not found.whole})
    if text is not found.whole:
        cli.warn(f"This is what changed since the last review. The whole diff: bide diff {id} --all")
    if text:
        # A pipe gets git's own text, which a program can apply.
        cli.page(diffs.whole_diff(text) if cli.out.is_terminal else plain(text))
    else:
        cli.warn("Nothing has changed.")


@command(commands)
async def queue(cli: "Session") -> None:
    """List the accepted work that waits to land, in order, and why."""
    from orchestrator.ui.display.views import queue_table

    entries = await cli.service.tickets.queue()
    cli.show(entries, queue_table(entries) if entries else "Nothing waits to land.")
    for executor in dict.fromkeys(entry.executor for entry in entries):
        await cli.warn_if_nothing_runs(executor)


@command(commands)
async def preview(
    cli: "Session", id: TicketId, stop: Annotated[bool, typer.Option("--stop", help="End it.")] = False
) -> None:
    """Run the dev server of work that is up for review, and print its address."""
    from orchestrator.service.actors import person

    if stop:
        was_running = await cli.service.previews.stop(person(), id)
        said = f"The preview of ticket {id} has ended." if was_running else f"Ticket {id} has no preview running."
        return cli.show({"ticket": id, "url": None, "stopped": was_running}, said)
    started = await cli.service.previews.start(person(), id)
    if started.status == "starting" and not cli.json:
        cli.warn(f"Starting it on a copy of the work. What it prints goes to {started.log}")
    running = await cli.service.previews.run(person(), id)
    cli.show(running, running.url)


@command(commands, needs_terminal=always)
async def open_(cli: "Session", id: TicketId, outside: Outside = False) -> None:
    """Pause a ticket, and open a shell in its workspace."""
    import os

    from orchestrator.service.actors import person
    from orchestrator.ui.display.programs import hand_over

    folder, was_sandboxed = await cli.service.workspaces.take_over(person(), id)
    ticket = await cli.service.tickets.show(id)
    line = await cli.service.workspaces.command_to_continue(id)
    if cli.json:
        return cli.show(ticket.model_dump(mode="json") | {"continue": line})
    cli.say(f"Ticket {id} is {ticket.phase}. This shell is in {folder}. Leave it with `exit`.")
    await _warn_if_it_has_moved(cli, id)
    shell = [os.environ.get("SHELL") or "sh"]
    if was_sandboxed and not outside:
        cli.say(
            f"It is in the ticket's sandbox. For your own tools, or its agent's conversation: bide open {id} --outside"
        )
        await cli.service.workspaces.run_in(person(), id, shell, False, cli.warn)
    else:
        if was_sandboxed:
            cli.warn("This shell is not in the sandbox, and nobody has reviewed the files here. Run them with care.")
        if line:
            cli.say("To go on with its agent's own conversation by hand:", f"  {line}")
        hand_over(shell, "SHELL", folder)
    if any(attention.work for attention in ticket.attentions):
        cli.say(f"Approving the open review leaves your edits out. To include them: bide check {id}")
    if ticket.attentions:
        cli.say(f'Hand it back with: bide say {id} "..."')


async def _warn_if_it_has_moved(cli: "Session", id: int) -> None:
    if await cli.service.workspaces.has_moved_since_prepare(id):
        cli.warn(
            "This workspace has moved since `prepare` ran, so what that installed may not work. "
            f"It runs again at the ticket's next turn, or for finished work with: bide check {id}"
        )


@command(commands, needs_terminal=always)
async def exec_(
    cli: "Session",
    id: TicketId,
    words: Annotated[list[str], typer.Argument(metavar="-- COMMAND", help="The program and its arguments.")],
    outside: Outside = False,
) -> None:
    """Run a command in a ticket's workspace and sandbox."""
    from orchestrator.service.actors import person
    from orchestrator.ui.display.programs import output_to_standard_error

    await _warn_if_it_has_moved(cli, id)
    with output_to_standard_error(cli.json):
        status = await cli.service.workspaces.run_in(person(), id, words, outside, cli.warn)
    cli.show({"ticket": id, "status": status})
    if status:
        raise typer.Exit(status)


@command(commands)
async def prune(
    cli: "Session",
    id: Annotated[int | None, typer.Argument(metavar="ID", help="Only this ticket's.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what would go.")] = False,
    force: Annotated[bool, typer.Option("--force", help="With an ID: remove it whatever is in it.")] = False,
) -> None:
    """Remove the workspaces and merged branches of ended tickets, losing no work."""
    from rich.filesize import decimal

    from orchestrator.service.actors import person

    if force and id is None:
        raise typer.BadParameter("--force can lose work, so it takes one ticket: bide prune ID --force")
    words = {True: "would be removed", False: "would be kept"} if dry_run else {True: "removed", False: "kept"}
    results, lines = [], []
    async for it in cli.service.workspaces.prune(person(), dry_run, id, force):
        results.append(it)
        cli.say(f"Ticket {it.ticket}: {words[it.removed]} ({decimal(it.size)}). {it.reason}")
    if len(results) > 1:
        freed = decimal(sum(it.size for it in results if it.removed))
        lines.append(f"{freed} {'would be' if dry_run else 'was'} freed.")
    if kept := [it.ticket for it in results if not it.removed]:
        which = kept[0] if len(kept) == 1 else "ID"
        lines.append(f"Move what you want to keep, or remove a workspace as it is with: bide prune {which} --force")
    cli.show(results, *lines if results else ["No ended ticket has a workspace."])
