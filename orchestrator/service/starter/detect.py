"""What `bide init` finds: the agents that are installed, and how to test a repository inside a worktree."""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from executors.acp.presets import PRESETS
from orchestrator.files import read_text
from orchestrator.git_folders import top_of
from orchestrator.service.starter import python
from orchestrator.workspace.git import Git
from schemas.sizes import parse_json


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
    prefix = f"{folder.relative_to(top_of(folder))}/".removeprefix("./")
    files = [name.removeprefix(prefix) for name in await Git(top_of(folder)).names("ls-files", "--", prefix or ".")]
    if python.SIGNS.intersection(files):
        check = [python.PYTHON, "-m", "pytest", "-q"] if python.has_tests(files) else None
        return Toolchain(["sh", "-c", python.install_line(folder, files)], check, (".venv/", "*.egg-info/"))
    return _node(folder, files) if "package.json" in files else None


def _node(folder: Path, files: list[str]) -> Toolchain:
    installs = {
        "pnpm-lock.yaml": ["pnpm", "install", "--frozen-lockfile"],
        "yarn.lock": ["yarn", "install", "--immutable" if ".yarnrc.yml" in files else "--frozen-lockfile"],
        "bun.lock": ["bun", "install", "--frozen-lockfile"],
        "npm-shrinkwrap.json": ["npm", "ci"],
        "package-lock.json": ["npm", "ci"],
        "package.json": ["npm", "install", "--no-package-lock"],
    }
    prepare = next(command for name, command in installs.items() if name in files)
    described = parse_json(read_text(folder / "package.json", "invalid_input"), "package.json")
    script = described.get("scripts", {}).get("test", "") if isinstance(described, dict) else ""
    has_tests = script and "no test specified" not in script
    # `bun test` would run bun's own test runner, and not the project's script.
    check = ["bun", "run", "test"] if prepare[0] == "bun" else [prepare[0], "test"]
    return Toolchain(prepare, check if has_tests else None, ("node_modules/",))


async def ignore_leftovers(folder: Path, tools: Toolchain | None) -> list[str]:
    """Have git ignore what running the project's code leaves behind, and return the patterns that were added."""
    git, patterns = Git(top_of(folder)), list(tools.leftovers if tools else ())
    if any(name.endswith(".py") for name in await git.names("ls-files")):
        patterns.append("__pycache__/")
    samples = {pattern: os.path.relpath(folder / pattern.replace("*", "a"), git.folder) + "/" for pattern in patterns}
    ignored = await git.ignored(list(samples.values()))
    new = [pattern for pattern in patterns if samples[pattern] not in ignored]
    if new:
        file = git.folder / await git("rev-parse", "--git-path", "info/exclude")
        file.parent.mkdir(exist_ok=True)
        with file.open("a") as exclude:
            exclude.write("\n".join(["", *new, ""]))
    return new
