"""The entry point. The command modules import nothing heavy, so that help and completion are quick."""

from pathlib import Path
from typing import Annotated

import typer

from orchestrator.cli.commands import policy, replies, running, setup, tickets, workspaces

app = typer.Typer(
    name="bide",
    help="Run tickets on agents and programs. Waiting for a person is an ordinary, durable state.",
    epilog="New here? Try `bide demo`, then `bide init`.",
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for _group in (setup, tickets, replies, workspaces, running):
    app.add_typer(_group.commands)
app.add_typer(policy.commands, name="policy")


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
    if context.invoked_subcommand is None:
        typer.echo(context.get_help())


def main() -> None:
    app(prog_name="bide")


if __name__ == "__main__":
    main()
