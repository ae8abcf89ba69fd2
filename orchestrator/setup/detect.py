"""What `bide init` finds: the agents that are installed, and how to test a repository inside a worktree."""

import os
import re
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from executors.acp.presets import PRESETS
from orchestrator.files import read_text
from orchestrator.git_folders import top_of
from orchestrator.setup import python
from orchestrator.workspace.git.commands import Git
from schemas.sizes import parse_json

_A_TARGET_CALLED_TEST = r"(?m)^(?:[\w./-]+[ \t]+)*test(?:[ \t]+[\w./-]+)*[ \t]*::?(?![:=])"
_SETTINGS_FOR_DEVELOPMENT = (".env", ".env.local", ".env.development", ".env.development.local", ".env.test")

_STARTS_A_SERVER = re.compile(
    r"\b(vite(?! build)|vitepress dev|next|nux[ti]|astro|remix|react-router dev|react-scripts start|gatsby develop"
    r"|docusaurus start|parcel|webpack-dev-server|(http|live)-server|serve|nodemon|turbo (run )?dev|wrangler dev)\b"
    r"|\b(node|tsx|bun) .*\b(server|app)\b"
)


@dataclass(frozen=True)
class Toolchain:
    prepare: list[str]
    check: list[str] | None
    leftovers: tuple[str, ...]
    """What those two leave in a worktree, which git must ignore or it would be merged."""
    preview: list[str] | None = None


def installed_agents() -> list[str]:
    return [name for name, preset in PRESETS.items() if shutil.which(preset.command[0])]


def missing_adapters() -> list[str]:
    lacking = [name for name in PRESETS if shutil.which(name) and name not in installed_agents()]
    return [f"{name} is installed, but bide drives it through an adapter: {PRESETS[name].install}" for name in lacking]


async def toolchain(folder: Path, is_sandboxed: bool = False) -> Toolchain | None:
    """Of several, the first that has tests is taken. A Makefile's `test` stands in for tests that were not found."""
    # A worktree has only what is committed.
    prefix = f"{folder.relative_to(top_of(folder))}/".removeprefix("./")
    files = [name.removeprefix(prefix) for name in await Git(top_of(folder)).names("ls-files", "--", prefix or ".")]
    found = list(_toolchains(folder, files, is_sandboxed))
    chosen = next((tools for tools in found if tools.check), found[0] if found else None)
    makefile = next((name for name in ("GNUmakefile", "makefile", "Makefile") if name in files), None)
    if not (chosen and chosen.check) and makefile and _has(folder / makefile, _A_TARGET_CALLED_TEST):
        return replace(chosen or Toolchain([], None, ()), check=["make", "test"])
    return chosen


def _has(file: Path, pattern: str) -> bool:
    return file.is_file() and re.search(pattern, file.read_text("utf-8-sig", errors="replace")) is not None


def _toolchains(folder: Path, files: list[str], is_sandboxed: bool) -> Iterator[Toolchain]:
    if python.SIGNS.intersection(files):
        check = [python.PYTHON, "-m", "pytest", "-q"] if python.has_tests(files) else None
        django = [python.PYTHON, "manage.py", "runserver", "$PORT"] if "manage.py" in files else None
        prepare = ["sh", "-c", python.install_line(folder, files, is_sandboxed)]
        yield Toolchain(prepare, check, (".venv/", "*.egg-info/"), django)
    if "package.json" in files:
        yield _node(folder, files)
    if "go.mod" in files:
        # Listing compiles the packages into Go's cache, and does not fail on one that is broken.
        prepare = ["sh", "-c", "go mod download && go list -e -export -test -deps ./... > /dev/null"]
        yield Toolchain(prepare, ["go", "test", "./..."], ())
    if "Cargo.toml" in files:
        leftovers = ("target/",) if "Cargo.lock" in files else ("target/", "Cargo.lock")
        yield Toolchain(["cargo", "fetch"], ["cargo", "test", "--workspace"], leftovers)
    if "pom.xml" in files:
        maven = ["./mvnw" if "mvnw" in files else "mvn", "--batch-mode", "--quiet"]
        yield Toolchain([*maven, "dependency:go-offline"], [*maven, "test"], ("target/",))
    if {"build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts"}.intersection(files):
        gradle = ["./gradlew" if "gradlew" in files else "gradle", "--no-daemon", "--quiet"]
        # Only compiling fetches the libraries themselves. Code that does not compile is for the check to report.
        line = "{0} dependencies > /dev/null && ({0} testClasses || true)".format(" ".join(gradle))
        yield Toolchain(["sh", "-c", line], [*gradle, "test"], ("build/", ".gradle/"))
    if "CMakeLists.txt" in files:
        yield _cmake(folder, files)


def _cmake(folder: Path, files: list[str]) -> Toolchain:
    build = "cmake-build" if any(name.startswith("build/") for name in files) else "build"
    line = f"cmake --build {build} && ctest --test-dir {build} --output-on-failure --no-tests=error"
    has_tests = _has(folder / "CMakeLists.txt", r"(?im)^[^#\n]*(enable_testing\s*\(|include\s*\(\s*CTest)")
    return Toolchain(["cmake", "-S", ".", "-B", build], ["sh", "-c", line] if has_tests else None, (f"{build}/",))


def _node(folder: Path, files: list[str]) -> Toolchain:
    installs = {
        "pnpm-lock.yaml": ["pnpm", "install", "--frozen-lockfile"],
        "yarn.lock": ["yarn", "install", "--immutable" if ".yarnrc.yml" in files else "--frozen-lockfile"],
        "bun.lock": ["bun", "install", "--frozen-lockfile"],
        # `npm ci` would throw away what a template has installed. This too installs what the lock file says.
        "npm-shrinkwrap.json": ["npm", "install", "--no-save"],
        "package-lock.json": ["npm", "install", "--no-save"],
        "package.json": ["npm", "install", "--no-package-lock"],
    }
    prepare = next(command for name, command in installs.items() if name in files)
    described = parse_json(read_text(folder / "package.json", "invalid_input"), "package.json")
    scripts = described.get("scripts", {}) if isinstance(described, dict) else {}
    script = scripts.get("test", "")
    # In a library, `dev` often only builds or tests on each change.
    server = next((name for name in ("dev", "start", "serve") if _STARTS_A_SERVER.search(scripts.get(name, ""))), None)
    preview = [prepare[0], "run", server] if server else None
    has_tests = script and "no test specified" not in script
    # `bun test` would run bun's own test runner, and not the project's script.
    check = ["bun", "run", "test"] if prepare[0] == "bun" else [prepare[0], "test"]
    return Toolchain(prepare, check if has_tests else None, ("node_modules/",), preview)


async def ignored_env_files(folder: Path) -> list[str]:
    """Return the files of local settings that a worktree would lack, because git ignores them."""
    git = Git(top_of(folder))
    found = {name: os.path.relpath(folder / name, git.folder) for name in _SETTINGS_FOR_DEVELOPMENT}
    ignored = await git.ignored([path for name, path in found.items() if (folder / name).is_file()])
    return [name for name, path in found.items() if path in ignored]


async def ignore_leftovers(folder: Path, tools: Toolchain | None) -> list[str]:
    """Have git ignore what running the project's code leaves behind, and return the patterns that were added."""
    git, patterns = Git(top_of(folder)), list(tools.leftovers if tools else ())
    if any(name.endswith(".py") for name in await git.names("ls-files")):
        patterns.append("__pycache__/")
    samples = {
        pattern: os.path.relpath(folder / pattern.replace("*", "a"), git.folder) + "/" * pattern.endswith("/")
        for pattern in patterns
    }
    ignored = await git.ignored(list(samples.values()))
    new = [pattern for pattern in patterns if samples[pattern] not in ignored]
    if new:
        file = git.folder / await git("rev-parse", "--git-path", "info/exclude")
        file.parent.mkdir(exist_ok=True)
        with file.open("a") as exclude:
            exclude.write("\n".join(["", *new, ""]))
    return new
