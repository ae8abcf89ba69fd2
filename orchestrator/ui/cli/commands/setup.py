"""The commands that make a project and check its set-up."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from orchestrator.ui.cli.commands.declare import command

if TYPE_CHECKING:
    from orchestrator.ui.cli.session import Session

commands = typer.Typer()


@command(commands, opens_project=False)
async def init(
    cli: "Session",
    folder: Annotated[Path | None, typer.Argument(metavar="FOLDER", help="The current one by default.")] = None,
    unattended: Annotated[
        bool | None,
        typer.Option("--unattended/--no-unattended", help="Whether tests and read-only commands run without asking."),
    ] = None,
    copy_env: Annotated[
        bool | None, typer.Option("--copy-env/--no-copy-env", help="Whether workspaces get a copy of an ignored .env.")
    ] = None,
    repo: Annotated[
        str | None, typer.Option(metavar="NAME", help="Add FOLDER to the project, as a repository with this name.")
    ] = None,
) -> None:
    """Write a working project, or add a repository to one."""
    from orchestrator.ui.cli.starter import join_project, start_project

    if repo is None:
        await start_project(cli, folder or cli.named_project or Path(), unattended, copy_env)
    else:
        await join_project(cli, repo, folder or Path())


@command(commands, opens_project=False)
async def demo(
    cli: "Session",
    folder: Annotated[Path | None, typer.Argument(metavar="FOLDER", help="A new scratch folder by default.")] = None,
) -> None:
    """Take the tour, with no key and no network."""
    from orchestrator.ui.cli.demo import run_demo

    await run_demo(cli, folder or cli.named_project)


@command(commands, opens_project=False)
async def doctor(
    cli: "Session",
    run: Annotated[bool, typer.Option("--run", help="Also run `prepare` and the checks, in a new workspace.")] = False,
) -> None:
    """Check the configuration, the policy, the database, git, the sandbox and each executor."""
    from rich.text import Text

    from orchestrator.config.finding import find_project
    from orchestrator.setup.doctor import examine
    from orchestrator.sources.notifications.sending import check_targets
    from orchestrator.sources.running import check_sources
    from orchestrator.ui.display.terminal import plain

    marks = {"ok": ("✓", "green"), "warning": ("!", "bold yellow"), "problem": ("✗", "bold red")}
    findings = []
    async for finding in examine(find_project(cli.named_project), [check_targets], check_sources, run):
        findings.append(finding)
        cli.say(Text.assemble(marks[finding.status], plain(f" {finding.subject}: ", "bold"), plain(finding.text)))
    is_well = all(finding.status != "problem" for finding in findings)
    cli.show({"ok": is_well, "findings": findings})
    if not is_well:
        raise typer.Exit(1)
