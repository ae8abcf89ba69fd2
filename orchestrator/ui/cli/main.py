"""Puts the commands together. The command modules import nothing heavy, so that help and completion are quick."""

import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from orchestrator.ui.cli.commands import controls, policy, replies, running, setup, team, tickets, workspaces
from orchestrator.ui.cli.commands.declare import leave_the_fork
from orchestrator.ui.cli.streams import standard_streams

_SECTIONS = {
    "Start a project": setup,
    "Submit and look at tickets": tickets,
    "Reply": replies,
    "Steer a ticket": controls,
    "Work with a ticket's files": workspaces,
    "Run the project": running,
    "Share it with a team": team,
}


class _InSections(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        sections = {
            title: [it.name or "" for it in module.commands.registered_commands] for title, module in _SECTIONS.items()
        }
        sections["Run the project"].append("policy")
        sections["Share it with a team"].append("token")
        for title, names in sections.items():
            with formatter.section(title):
                room = formatter.width - 16
                formatter.write_dl([(name.ljust(10), self.commands[name].get_short_help_str(room)) for name in names])


app = typer.Typer(
    cls=_InSections,
    name="bide",
    help="Run tickets on agents and programs. Waiting for a person is an ordinary, durable state.",
    epilog="New here? Try `bide demo`, then `bide init`.",
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for _group in _SECTIONS.values():
    app.add_typer(_group.commands)
app.add_typer(policy.commands, name="policy")
app.add_typer(team.tokens, name="token")


@app.callback(invoke_without_command=True)
def _before(
    context: typer.Context,
    project: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="The project's folder. Also BIDE_PROJECT.")
    ] = None,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    context.obj = project
    if version:
        from importlib.metadata import version as version_of

        typer.echo(f"bide {version_of('bide')}")
        raise typer.Exit
    if context.invoked_subcommand is None and not (sys.stdin.isatty() and sys.stdout.isatty() and _cockpit(project)):
        typer.echo(context.get_help())


def _cockpit(project: Path | None) -> bool:
    """Open the cockpit. Return False, having done nothing, if no project was named and none is found."""
    leave_the_fork()
    from orchestrator.config.finding import find_project
    from orchestrator.ui.cli.cockpit import open_cockpit, say_what_goes_on
    from orchestrator.ui.cli.session import Session, run_command
    from schemas.errors import BideError

    async def body(cli: Session) -> None:
        await open_cockpit(cli)
        await say_what_goes_on(cli)

    try:
        project = project or find_project(None)
    except BideError:
        return False
    run_command(body, project, as_json=False, opens=True)
    return True


@cache
def program() -> Callable[..., Any]:
    return typer.main.get_command(app)


def main() -> None:
    with standard_streams():
        program()(prog_name="bide")


if __name__ == "__main__":
    main()
