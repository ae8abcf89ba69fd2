"""`bide init`: asks its questions, and says what to type next."""

import shlex
from pathlib import Path

from orchestrator.config.finding import find_project
from orchestrator.service.actors import person
from orchestrator.setup.project import add_repository, plan_project, write_project
from orchestrator.ui.cli.prompts import Quit, ask
from orchestrator.ui.cli.session import Session
from orchestrator.ui.display.terminal import paragraph
from schemas.errors import BideError
from schemas.forms.typed import fold

_QUESTION = """\
May executors run tests and read-only commands without asking you?
That allows pytest, npm test and the like, and ls, cat, grep, find, git status, git diff and git log, \
and git add and git commit in a ticket's own worktree. \
An agent that may edit files and run the tests can run anything that you can. \
The rules go in policy.toml, where you can change them."""
_ABOUT_ENV_FILES = """\
Git ignores {}, so a ticket's workspace will lack that unless bide copies it in. \
Your tests may need it. The agent, and so its model, can then read any secret in it."""


async def start_project(cli: Session, folder: Path, unattended: bool | None, copy_env: bool | None) -> None:
    plan = await plan_project(person(), folder)
    if unattended is None:
        # In a sandbox those commands run without asking anyway.
        unattended = not plan.sandbox and cli.interactive and _ask(cli, _QUESTION, "Allow them?")
    if copy_env is None and plan.env_files and cli.interactive:
        copy_env = _ask(cli, _ABOUT_ENV_FILES.format(", ".join(plan.env_files)), "Copy?")
    written = await write_project(plan, unattended, bool(copy_env))
    steps = (
        ["bide doctor --run", 'bide submit "Fix the flaky test"'] if plan.is_for_agents else ['bide submit "Say hello"']
    )
    if folder.resolve() != Path.cwd():
        steps.insert(0, f"cd {shlex.quote(str(folder))}")
    cli.show(
        {"project": str(folder.resolve()), "written": written, "agents": plan.agents, "sandbox": bool(plan.sandbox)},
        *plan.notes,
        f"Wrote {', '.join(written)} in {folder.resolve()}. Try:",
        *(f"  {step}" for step in [*steps, "bide run --detach", "bide inbox"]),
    )


async def join_project(cli: Session, name: str, folder: Path) -> None:
    try:
        project = find_project(cli.named_project)
    except BideError as error:
        raise BideError(error.code, f"{error} Name the project to add it to, with --project FOLDER.") from None
    notes = await add_repository(person(), project, name, folder)
    cli.show(
        {"project": str(project), "repo": name},
        *notes,
        f"Added [repositories.{name}] to {project / 'bide.toml'}. Commands run in {folder.resolve()} now use it. Try:",
        "  bide doctor --run",
        f'  bide submit "Fix the flaky test" --repo {shlex.quote(name)}',
    )


def _ask(cli: Session, explanation: str, question: str) -> bool:
    cli.say(paragraph(explanation))
    try:
        while (typed := fold(ask(f"{question} (y/N) "))) not in ("", "y", "yes", "n", "no"):
            cli.warn("Type y or n.")
    except Quit:
        raise KeyboardInterrupt from None
    return typed.startswith("y")
