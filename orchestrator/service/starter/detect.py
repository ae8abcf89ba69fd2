"""What `bide init` finds: the agents that are installed, and how to test a repository inside a worktree."""

import shlex
import shutil
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from executors.acp.presets import PRESETS
from orchestrator.files import read_text
from orchestrator.workspace.git import Git
from schemas.sizes import parse_json
from schemas.toml import parse_toml

_FOR_TESTS = ("dev", "test", "tests", "testing")


@dataclass(frozen=True)
class Toolchain:
    prepare: list[str]
    check: list[str] | None
    leftovers: tuple[str, ...]
    """What those two leave in a worktree, which git must ignore or it would be merged."""


def installed_agents() -> list[str]:
    return [name for name, preset in PRESETS.items() if shutil.which(preset.command[0])]


def missing_adapters() -> list[str]:
    lacking = [name for name in PRESETS if shutil.which(name) and name not in installed_agents()]
    return [f"{name} is installed, but bide drives it through an adapter: {PRESETS[name].install}" for name in lacking]


async def toolchain(folder: Path) -> Toolchain | None:
    # A worktree has only what is committed.
    files = await Git(folder).names("ls-files")
    if {"pyproject.toml", "setup.py", "requirements.txt"}.intersection(files):
        return _python(folder, files)
    return _node(folder, files) if "package.json" in files else None


def _python(folder: Path, files: list[str]) -> Toolchain:
    """Each worktree gets its own environment: the checkout's would import the checkout's code."""
    leftovers = (".venv/", "*.egg-info/")
    has_tests = any(fnmatchcase(Path(name).name, p) for name in files for p in ("test_*.py", "*_test.py"))
    if "uv.lock" in files and shutil.which("uv"):
        check = ["uv", "run", "--frozen", "--with", "pytest", "python", "-m", "pytest", "-q"]
        return Toolchain(["uv", "sync", "--frozen", "--all-extras"], check if has_tests else None, leftovers)
    text = read_text(folder / "pyproject.toml", "invalid_input") if "pyproject.toml" in files else ""
    described, wanted = parse_toml(text, "pyproject.toml"), ["pytest"]
    if "setup.py" in files or described.keys() & {"project", "build-system"}:
        extras = [name for name in described.get("project", {}).get("optional-dependencies", ()) if name in _FOR_TESTS]
        wanted += ["-e", f".[{','.join(extras)}]" if extras else "."]
    for group in _FOR_TESTS:
        wanted += [item for item in described.get("dependency-groups", {}).get(group, ()) if isinstance(item, str)]
    for name in ("requirements.txt", *(f"requirements-{group}.txt" for group in _FOR_TESTS)):
        wanted += ["-r", name] if name in files else []
    line = f"python3 -m venv .venv && .venv/bin/python -m pip install -q {shlex.join(wanted)}"
    return Toolchain(["sh", "-c", line], [".venv/bin/python", "-m", "pytest", "-q"] if has_tests else None, leftovers)


def _node(folder: Path, files: list[str]) -> Toolchain:
    installs = {
        "pnpm-lock.yaml": ["pnpm", "install", "--frozen-lockfile"],
        "yarn.lock": ["yarn", "install"],
        "package-lock.json": ["npm", "ci"],
        "package.json": ["npm", "install", "--no-package-lock"],
    }
    prepare = next(command for name, command in installs.items() if name in files)
    described = parse_json(read_text(folder / "package.json", "invalid_input"), "package.json")
    script = described.get("scripts", {}).get("test", "") if isinstance(described, dict) else ""
    has_tests = script and "no test specified" not in script
    return Toolchain(prepare, [prepare[0], "test"] if has_tests else None, ("node_modules/",))


async def ignore_leftovers(folder: Path, tools: Toolchain | None) -> list[str]:
    """Have git ignore what running the project's code leaves behind, and return the patterns that were added."""
    git, patterns = Git(folder), list(tools.leftovers if tools else ())
    if any(name.endswith(".py") for name in await git.names("ls-files")):
        patterns.append("__pycache__/")
    new = [pattern for pattern in patterns if not await git.ignores(pattern.replace("*", "a"))]
    if new:
        file = folder / await git("rev-parse", "--git-path", "info/exclude")
        file.parent.mkdir(exist_ok=True)
        with file.open("a") as exclude:
            exclude.write("\n".join(["", *new, ""]))
    return new
