"""`bide init`."""

import shlex
from pathlib import Path

from orchestrator.api.people import person
from orchestrator.cli.session import Session
from orchestrator.cli.terminal import paragraph
from orchestrator.cli.walk import Quit, ask
from schemas.errors import BideError
from schemas.typed import fold

TEMPLATES = Path(__file__).with_name("templates")
_QUESTION = """\
May executors run tests and read-only commands without asking you?
That allows pytest, npm test and the like, and ls, cat, grep, find, git status, git diff and git log. \
Those commands can read any file that you can, and an agent that may edit files and run the tests \
can run anything. The rules go in policy.toml, where you can change them."""


def start_project(cli: Session, folder: Path, unattended: bool | None) -> None:
    person(None)
    if (folder / "bide.toml").exists():
        raise BideError("invalid_input", f"{folder.resolve()} already has a bide.toml. Edit it, or move it away first.")
    if unattended is None:
        unattended = cli.interactive and _asked(cli)
    files = {
        "policy.toml": _template("policy.toml") + (_template("unattended.toml") if unattended else ""),
        "flows/hello.py": _template("hello.py"),
        "bide.toml": _template("bide.toml"),
    }
    written = write_new(folder, files)
    steps = [] if folder.resolve() == Path.cwd() else [f"cd {shlex.quote(str(folder))}"]
    steps += ['bide submit "Say hello"', "bide run --detach", "bide inbox"]
    cli.show(
        {"project": str(folder.resolve()), "written": written},
        f"Wrote {', '.join(written)} in {folder.resolve()}. Try:",
        *(f"  {step}" for step in steps),
    )


def _template(name: str) -> str:
    return (TEMPLATES / "starter" / name).read_text(encoding="utf-8")


def write_new(folder: Path, files: dict[str, str]) -> list[str]:
    """Files that are there already are left as they are."""
    new = [name for name in files if not (folder / name).exists()]
    try:
        for name in new:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(files[name], encoding="utf-8")
    except OSError as error:
        raise BideError(
            "invalid_input", f"{error.filename} cannot be written: {error.strerror}. Choose another folder."
        ) from None
    return new


def _asked(cli: Session) -> bool:
    cli.say(paragraph(_QUESTION))
    try:
        while (typed := fold(ask("Allow them? (y/N) "))) not in ("", "y", "yes", "n", "no"):
            cli.warn("Type y or n.")
    except Quit:
        raise KeyboardInterrupt from None
    return typed.startswith("y")
