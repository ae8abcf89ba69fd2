"""Replays commits of public projects as tickets, in the sandbox, and prints the evidence on each one's review.

It takes the newest commits on a project's first-parent line that change both its code and its tests. A ticket starts
from the commit's parent, and its executor applies the commit. The test runners are installed once, since old lock
files need old tools. It needs uv and npm on the PATH. An argument `click=PATH` names a clone to use.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import tomlkit

from orchestrator.workspace.evidence import tests_among, weakened
from schemas.diffs import read_diff

BIDE = str(Path(sys.executable).with_name("bide"))
PROJECTS = {
    "click": {
        "url": "https://github.com/pallets/click",
        "commit": "2c8cd3ac958a7eb316d67f2d316c27086c4c0369",
        # Its tests ask for the version of an installed click. The code that they import is the workspace's.
        "packages": ["pytest==8.4.2", "click==8.3.1"],
        "check": "PYTHONPATH=src pytest -qx",
    },
    "humanize": {
        "url": "https://github.com/python-humanize/humanize",
        "commit": "c3a124cdeb272d7f63bc0aa66f79c6fbafd2fc6d",
        "packages": ["pytest==9.0.2", "freezegun==1.5.5", "pytest-benchmark==5.2.3"],
        # A build would write this file, which git ignores.
        "check": "echo '__version__ = \"0\"' > src/humanize/_version.py; PYTHONPATH=src pytest -qx --benchmark-disable",
    },
    "ufo": {
        "url": "https://github.com/unjs/ufo",
        "commit": "11308c0bb5cb4a4bc3bfcbdc5c03177b097423e6",
        "check": "vitest run",
    },
}


def run(*command: str | Path, folder: Path | None = None, env: dict[str, str] | None = None) -> str:
    return subprocess.run(command, cwd=folder, env=env, stdout=subprocess.PIPE, text=True, check=True).stdout


def commits_with_tests(folder: Path, newest: str) -> Iterator[str]:
    log = run("git", "log", "--first-parent", "-m", "--format=%x00%h", "--name-only", newest, folder=folder)
    for entry in log.split("\0")[1:]:
        if re.search(r"(?m)^src/.*\.(py|ts)$", entry) and re.search(r"(?m)^tests?/", entry):
            yield entry.split()[0]


def install_the_runner(described: dict, tools: Path) -> None:
    if "packages" in described:
        run("uv", "venv", "-q", "--python", sys.executable, tools)
        run("uv", "pip", "install", "-q", "--compile-bytecode", "--python", tools, *described["packages"])
    else:
        run("npm", "install", "--global", "--prefix", tools, "vitest@3.2.4")


def configure(folder: Path, check: str) -> None:
    executor = {"kind": "shell", "workspace": "worktree", "on_accept": "merge", "sandbox": True}
    executor["command"] = ["sh", "-c", 'git read-tree -u --reset "$BIDE_TITLE"']
    executor["checks"], checks = ["tests"], {"tests": {"command": ["sh", "-c", check]}}
    (folder / "bide.toml").write_text(tomlkit.dumps({"executors": {"replay": executor}, "checks": checks}))
    (folder / "policy.toml").write_text('[defaults.ready]\nstrength = "hard"\n')


def replay(folder: Path, commit: str, env: dict[str, str]) -> dict:
    """Take the commit to its review, and return what the review says of its changes."""
    run("git", "checkout", "-q", "-B", "main", f"{commit}^", folder=folder)
    ticket = str(json.loads(run(BIDE, "submit", commit, "--json", folder=folder, env=env))["id"])
    run(BIDE, "run", "--until-idle", folder=folder, env=env)
    (review,) = json.loads(run(BIDE, "show", ticket, "--json", folder=folder, env=env))["attentions"]
    assert review["work"], review["prompt"]
    run(BIDE, "stop", ticket, folder=folder, env=env)
    return review["work"]["changes"]


def read_the_diffs(name: str, folder: Path, commits: list[str]) -> None:
    """Give each diff straight to the function that a ticket's would reach, which is much quicker than a replay."""
    alarms = 0
    for commit in commits:
        files = read_diff(run("git", "diff", "--find-renames", f"{commit}^", commit, folder=folder))
        paths = [path for file in files for path in (file.path, file.old_path) if path]
        if found := weakened(files, tests_among(paths, None)):
            alarms += 1
            print(name, commit, found)
    print(f"{name}: {alarms} of {len(commits)} have weakened tests.")


def replay_each(name: str, folder: Path, commits: list[str]) -> None:
    tools, notice = folder.with_name("tools"), Counter[bool | None]()
    env = os.environ | {"XDG_STATE_HOME": str(folder.with_name("state")), "PATH": f"{tools}/bin:{os.environ['PATH']}"}
    install_the_runner(PROJECTS[name], tools)
    configure(folder, PROJECTS[name]["check"])
    for commit in commits:
        found = replay(folder, commit, env)
        notice[found["tests_notice"]] += 1
        print(name, commit, *(found[key] for key in ("tests_notice", "why_tests_notice", "weakened_tests")), flush=True)
    print(f"{name}: tests_notice is true for {notice[True]}, false for {notice[False]} and unknown for {notice[None]}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clones", nargs="*", metavar="NAME=PATH")
    parser.add_argument("--count", type=int, default=12, help="How many commits to take from each project.")
    parser.add_argument("--skip", type=int, default=0, help="How many of the newest to leave out.")
    parser.add_argument("--only-diffs", action="store_true", help="Only look for weakened tests, with no tickets.")
    options = parser.parse_args()
    clones = dict(argument.partition("=")[::2] for argument in options.clones)
    if unknown := clones.keys() - PROJECTS.keys():
        parser.error(f"{min(unknown)} is not one of the projects, which are {', '.join(PROJECTS)}.")
    for name in clones or PROJECTS:
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch, name).resolve()
            run("git", "clone", "-q", clones.get(name) or PROJECTS[name]["url"], folder)
            commits = commits_with_tests(folder, PROJECTS[name]["commit"])
            measure = read_the_diffs if options.only_diffs else replay_each
            measure(name, folder, list(islice(commits, options.skip, options.skip + options.count)))


if __name__ == "__main__":
    main()
