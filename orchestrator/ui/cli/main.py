"""The entry point. The command modules import nothing heavy, so that help and completion are quick."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from orchestrator.ui.cli.commands import controls, policy, replies, running, setup, team, tickets, upkeep, workspaces

app = typer.Typer(
    name="bide",
    help="Run tickets on agents and programs. Waiting for a person is an ordinary, durable state.",
    epilog="New here? Try `bide demo`, then `bide init`.",
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for _group in (setup, tickets, controls, replies, workspaces, running, team, upkeep):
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
    from orchestrator.config.finding import find_project
    from orchestrator.ui.cli.cockpit import open_cockpit
    from orchestrator.ui.cli.session import Session, run_command
    from schemas.errors import BideError

    async def body(cli: Session) -> None:
        await open_cockpit(cli)
        await cli.say_what_is_left()

    try:
        project = project or find_project(None)
    except BideError:
        return False
    run_command(body, project, as_json=False, opens=True)
    return True


def main() -> None:
    app(prog_name="bide")


if __name__ == "__main__":
    main()
