"""The commands that check, explain and improve the policy."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from orchestrator.ui.cli.commands.declare import command

if TYPE_CHECKING:
    from orchestrator.ui.cli.session import Session

commands = typer.Typer(help="Check, explain, replay and improve the policy.", no_args_is_help=True)


@command(commands)
async def check(
    cli: "Session", file: Annotated[Path | None, typer.Argument(help="Another file than policy.toml.")] = None
) -> None:
    """Validate the policy and run its examples."""
    from orchestrator.ui.cli import policies

    await policies.check(cli, file)


@command(commands)
async def eval_(
    cli: "Session",
    signal: Annotated[str, typer.Option(metavar="JSON", help="The signal. Flags can spell the same.")] = "{}",
    on: Annotated[str | None, typer.Option(help="Its kind. An action, given a tool, command or host.")] = None,
    tool: Annotated[str | None, typer.Option(help="An action's tool.")] = None,
    command: Annotated[str | None, typer.Option(help="A shell line.")] = None,
    host: Annotated[str | None, typer.Option(help="The host of a fetch.")] = None,
    sandboxed: Annotated[bool, typer.Option("--sandboxed", help="As if in a sandbox.")] = False,
    path: Annotated[list[str] | None, typer.Option(help="A path that it touches. Repeat it for more.")] = None,
    arg: Annotated[list[str] | None, typer.Option(metavar="NAME=VALUE", help="An argument, as JSON or text.")] = None,
    lines: Annotated[int | None, typer.Option(help="The size of its diff.")] = None,
    executor: Annotated[str | None, typer.Option(help="As if from this executor.")] = None,
    repo: Annotated[str | None, typer.Option(help="As if in this repository.")] = None,
    ticket: Annotated[int | None, typer.Option(help="As if from this ticket.")] = None,
    label: Annotated[list[str] | None, typer.Option(help="A label of the ticket.")] = None,
    fact: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=true", help="Evidence, such as tests_notice=true. Repeat it for more."),
    ] = None,
    file: Annotated[Path | None, typer.Option(help="Another file than policy.toml.")] = None,
) -> None:
    """Judge one signal, and explain the verdict."""
    from orchestrator.ui.cli import policies

    flags: dict[str, object] = {"on": on, "tool": tool, "command": command, "path": path, "lines": lines, "repo": repo}
    flags |= {"executor": executor, "ticket": ticket, "label": label, "host": host, "sandboxed": sandboxed or None}
    flags |= dict(map(policies.evidence, fact or ()))
    await policies.evaluate(cli, policies.spelled(signal, flags, arg or []), file)


@command(commands)
async def replay(cli: "Session", file: Annotated[Path, typer.Argument(help="A candidate policy.")]) -> None:
    """Try a candidate on the recorded signals, changing nothing."""
    from orchestrator.ui.cli import policies

    await policies.replay(cli, file)


@command(commands)
async def suggest(
    cli: "Session", at_least: Annotated[int, typer.Option("--min", min=1, help="The approvals that a rule needs.")] = 3
) -> None:
    """Print rules for what people keep approving."""
    from orchestrator.ui.cli import policies

    await policies.suggest(cli, at_least)


@command(commands)
async def trust(cli: "Session", rule: Annotated[str, typer.Argument(metavar="RULE", help="Its name.")]) -> None:
    """Let a suspended rule accept work again."""
    await cli.service.policy.trust(cli.sender().actor, rule)
    cli.show({"trusted": rule}, f"The rule {rule} accepts work again. Reviews that are open stay open.")
