"""Works out how a Python project is installed, from the files in which it pins its dependencies."""

import shlex
import shutil
from fnmatch import fnmatchcase
from pathlib import Path

from orchestrator.files import read_text
from schemas.sizes import parse_toml

PYTHON = ".venv/bin/python"
_FOR_TESTS = ("dev", "test", "tests", "testing")
_INSTALLERS = {
    "uv.lock": ("uv", "sync --frozen --all-extras"),
    "poetry.lock": ("poetry", "install --no-interaction --all-extras"),
    "pdm.lock": ("pdm", "sync"),
    "Pipfile.lock": ("pipenv", "sync --dev"),
}
"""The program that reads each lock file, and its arguments."""
SIGNS = {"pyproject.toml", "setup.py", "requirements.txt", *_INSTALLERS}
_REQUIREMENTS = ("requirements.txt", "requirements.lock", "requirements/base.txt")
_REQUIREMENTS_FOR_TESTS = (
    *("requirements/{}.txt", "requirements-{}.txt", "requirements_{}.txt"),
    *("{}-requirements.txt", "{}_requirements.txt", "requirements-{}.lock"),
)
_NEW_ENVIRONMENT = "python3 -m venv .venv"


def has_tests(files: list[str]) -> bool:
    return any(fnmatchcase(Path(name).name, pattern) for name in files for pattern in ("test_*.py", "*_test.py"))


def install_line(folder: Path, files: list[str], is_sandboxed: bool) -> str:
    """Return a line for the shell that makes `.venv`, with pytest in it.

    Each worktree gets its own environment, because the checkout's would import the checkout's code.
    """
    for name, (program, arguments) in _INSTALLERS.items():
        if name in files:
            has_pytest = '"pytest"' in read_text(folder / name, "invalid_input")
            return _from_a_lock_file(program, arguments, not has_pytest, is_sandboxed)
    # The pins are installed alone and first. If they have hashes, pip wants one for everything in the same command.
    installs = [wanted for wanted in (_pinned(files), _declared(folder, files)) if wanted]
    constraints = ["-c", "constraints.txt"] if "constraints.txt" in files else []
    lines = [f"{PYTHON} -m pip install -q {shlex.join([*wanted, *constraints])}" for wanted in installs]
    return " && ".join([_NEW_ENVIRONMENT, *lines])


def _from_a_lock_file(program: str, arguments: str, add_pytest: bool, is_sandboxed: bool) -> str:
    steps = []
    if not shutil.which(program):
        # It gets an environment of its own, so that its dependencies cannot replace the pinned ones.
        install = f'python3 -m venv "$tool" && "$tool/bin/pip" install -q {program}'
        if is_sandboxed:
            # A sandbox's cache is the ticket's own, and starts from a template's.
            steps.append(f'tool="$HOME/.cache/{program}-program" && ([ -x "$tool/bin/{program}" ] || ({install}))')
        else:
            steps.append(f"tool=$(mktemp -d) && trap 'rm -rf \"$tool\"' EXIT && {install}")
    command = program if shutil.which(program) else f'"$tool/bin/{program}"'
    if program == "uv":
        steps.append(f"{command} {arguments}")
        steps += [f"{command} pip install -q pytest"] if add_pytest else []
    else:
        steps += [_NEW_ENVIRONMENT, f'VIRTUAL_ENV="$PWD/.venv" {command} {arguments}']
        steps += [f"{PYTHON} -m pip install -q pytest"] if add_pytest else []
    return " && ".join(steps)


def _pinned(files: list[str]) -> list[str]:
    """Return pip's arguments for the project's requirements, and for one file of those that its tests need.

    Two such files can contradict each other, and one for development often has many tools that tests do not need.
    """
    for_tests = [name.format(group) for group in reversed(_FOR_TESTS) for name in _REQUIREMENTS_FOR_TESTS]
    arguments = []
    for names in (_REQUIREMENTS, for_tests):
        if found := [name for name in names if name in files]:
            arguments += ["-r", found[0]]
    return arguments


def _declared(folder: Path, files: list[str]) -> list[str]:
    """Return pip's arguments for the project itself. Whatever has been pinned already satisfies them."""
    text = read_text(folder / "pyproject.toml", "invalid_input") if "pyproject.toml" in files else ""
    described, wanted = parse_toml(text, "pyproject.toml"), ["pytest"]
    if "setup.py" in files or described.keys() & {"project", "build-system"}:
        extras = [name for name in described.get("project", {}).get("optional-dependencies", ()) if name in _FOR_TESTS]
        wanted += ["-e", f".[{','.join(extras)}]" if extras else "."]
    for group in _FOR_TESTS:
        wanted += [item for item in described.get("dependency-groups", {}).get(group, ()) if isinstance(item, str)]
    return wanted
