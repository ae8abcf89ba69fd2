"""Turns `async def name(cli, ...)` into a command that also takes `--json` and `--project`."""

import gc
import inspect
import re
import sys
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from orchestrator.ui.cli.client import RUN_IT_COLD


def _ticket_number(written: str) -> int:
    match = re.fullmatch(r"#?(\d{1,30})(\.\d+)?", written.strip())
    if not match:
        raise typer.BadParameter(f"{written!r} is not a ticket's number, such as 12. `bide ls` lists them.")
    if match[2]:
        raise typer.BadParameter(f"{written} is an Attention. This command takes its ticket's number: {match[1]}")
    return int(match[1])


Body = Callable[..., Awaitable[None]]
TicketId = Annotated[int, typer.Argument(metavar="ID", parser=_ticket_number, help="A ticket's number.")]
TicketIds = Annotated[list[int], typer.Argument(metavar="ID", parser=_ticket_number, help="One ticket, or several.")]
MaybeTickets = Annotated[
    list[int] | None, typer.Argument(metavar="ID", parser=_ticket_number, help="One ticket, or several.")
]
AttentionIds = Annotated[list[str], typer.Argument(metavar="ATT", help="An Attention's id, such as 12.3, or several.")]
BodyFile = Annotated[Path | None, typer.Option(metavar="FILE", help="The details, from a file. - is stdin.")]
Attach = Annotated[
    list[Path] | None, typer.Option(metavar="FILE", help="A screenshot or a log, of up to 25 MB. Repeat it for more.")
]
MaybeTicket = Annotated[int | None, typer.Argument(metavar="ID", parser=_ticket_number, help="A ticket's number.")]
After = Annotated[
    list[int] | None,
    typer.Option(metavar="ID", parser=_ticket_number, help="Start once that ticket has succeeded. Repeat it for more."),
]
NotAfter = Annotated[
    list[int] | None, typer.Option(metavar="ID", parser=_ticket_number, help="No longer wait for that ticket.")
]
On = Annotated[
    list[int] | None,
    typer.Option(
        metavar="ID", parser=_ticket_number, help="Start from that ticket's work once it is ready for review."
    ),
]
Verbose = Annotated[bool, typer.Option("--verbose", "-v", help="Also what is usual, such as default verdicts.")]
AttentionId = Annotated[str, typer.Argument(metavar="ATT", help="An Attention's id, such as 12.3.")]
Label = Annotated[str | None, typer.Option(metavar="NAME", help="Only tickets with this label.")]
Limit = Annotated[int | None, typer.Option(min=1, max=10**9, metavar="N", help="At most this many.")]
Key = Annotated[str | None, typer.Option(metavar="TEXT", help="The same key again does nothing, and says so.")]
Seen = Annotated[
    int | None,
    typer.Option(min=0, max=2**31, metavar="N", help="Refuse if it has moved on since it had this many `events`."),
]
_Json = Annotated[bool, typer.Option("--json", help="Print exactly one JSON value.")]
_Project = Annotated[Path | None, typer.Option(metavar="FOLDER", help="The project's folder.")]


is_in_a_fork = False
"""Whether the command is being served by the warm process, which has no hold on the person's terminal."""


def always(_: dict[str, Any]) -> bool:
    return True


def on_a_screen(_: dict[str, Any]) -> bool:
    return sys.stdin.isatty() and sys.stdout.isatty()


def leave_the_fork() -> None:
    """Have the client run the command by itself. Nothing may have been done or printed yet."""
    if is_in_a_fork:
        sys.exit(RUN_IT_COLD)


def command(
    group: typer.Typer,
    *,
    opens_project: bool = True,
    help: str | None = None,
    needs_terminal: Callable[[dict[str, Any]], bool] = lambda arguments: False,
) -> Callable[[Body], Body]:
    """`needs_terminal` says whether, with those arguments, it may start an editor, a pager or a scheduler."""

    def register(body: Body) -> Body:
        def invoke(context: typer.Context, json: bool, project: Path | None, **arguments: Any) -> None:
            if needs_terminal(arguments) or not opens_project:
                leave_the_fork()
            # Nothing that is imported ever becomes garbage, and scanning it would take a fifth of a command's time.
            gc.disable()
            from orchestrator.ui.cli.session import run_command

            gc.freeze()
            gc.enable()
            run_command(partial(body, **arguments), project or context.obj, json, opens_project)

        keyword = partial(inspect.Parameter, kind=inspect.Parameter.KEYWORD_ONLY)
        own = list(inspect.signature(body).parameters.values())[1:]
        parameters = [
            keyword("context", annotation=typer.Context),
            *(parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in own),
            keyword("json", annotation=_Json, default=False),
            keyword("project", annotation=_Project, default=None),
        ]
        invoke.__dict__["__signature__"] = inspect.Signature(parameters)
        invoke.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        group.command(body.__name__.rstrip("_"), help=help or body.__doc__)(invoke)
        return body

    return register


def only_for_one(ids: Sequence[object], **options: object) -> None:
    """Refuse several ids together with an option that can be meant for only one of them."""
    given = [name for name, value in options.items() if value is not None and value is not False]
    if given and len(ids) > 1:
        raise typer.BadParameter(f"--{given[0]} goes with one id.")


def one_or_all(id: object, all: bool) -> None:
    if (id is None) != all:
        raise typer.BadParameter("Give either a ticket's number or --all.")
