"""Counts how often recorded runs of agents would interrupt a person. It judges their calls, and runs none.

    python -m benchmarks.interruptions runs.jsonl

Each line of the file is one run: {"repo": "OWNER/NAME", "calls": [{"tool": "shell", "command": ...}, ...]}.
"""

import json
import math
import re
import statistics
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal

from evaluator.evaluate import Evaluator
from evaluator.parts import Part
from evaluator.policy import load_policy
from orchestrator.sandbox.outside.github.reads import IsOwn, is_an_own_read, read_query
from orchestrator.setup.project import TEMPLATES
from schemas.actions import Similar
from schemas.signals import Signal

Fate = Literal["question", "failure", "write", "push", "unknown"]
"""A write to GitHub is a question, and a push is refused. A query is unknown if its text was not recorded."""

ALWAYS_USE_THE_NETWORK = ("curl", "wget", "npx", "bunx", "uvx")
SOMETIMES_USE_THE_NETWORK = {
    "git": ("clone",),
    "go": ("get", "install", "mod"),
    **dict.fromkeys(
        ("pip", "pip3", "npm", "pnpm", "yarn", "bun", "uv", "cargo"), ("install", "add", "ci", "i", "sync")
    ),
}
CANNOT_WORK = ("ssh", "scp", "docker", "podman", "sudo", "brew", "apt", "apt-get", "kubectl", "open")
GH_READS = ("view", "list", "checks", "diff", "status", "watch", "checkout", "download", "issues", "prs", "code")
IS_THERE_INSIDE = re.compile(
    r"(~|/(Users|home)/[^/]+)/\.(claude|codex|agents|gemini)/|/(private/)?(tmp|var/folders|usr|etc)/"
)


def fate_of_gh(words: Sequence[str], is_own: IsOwn) -> Fate | None:
    def after(*options: str) -> list[str]:
        return [value for option, value in pairwise(words) if option in options]

    if words[1:2] == ("api",):
        fields = dict(it.partition("=")[::2] for it in after("-f", "-F", "--field", "--raw-field"))
        return fate_of_a_request(words, fields, next(iter(after("-X", "--method")), None), is_own)
    if words[1:3] == ("pr", "create"):
        return "push"
    if len(words) < 3 or "--help" in words:
        return None
    if words[2] not in GH_READS:
        return "write"
    named = after("--repo", "-R") + re.findall(r"github\.com/([\w.-]+/[\w.-]+)", " ".join(words))
    named += [word for word in words[3:4] if words[1] == "repo" and "/" in word]
    return None if all(map(is_own, named)) and (named or words[1] != "search") else "question"


def fate_of_a_request(words: Sequence[str], fields: dict[str, str], method: str | None, is_own: IsOwn) -> Fate | None:
    if "graphql" in words:
        if "[elided]" in fields.get("query", "[elided]"):
            return "unknown"
        query = read_query({"query": fields["query"], "variables": fields}, is_own, ())
        return "write" if query.mutations else None if query.is_an_own_read else "question"
    if (method or ("POST" if fields else "GET")).upper() != "GET":
        return "write"
    path = next((word for word in words[2:] if "/" in word), "").replace("{owner}/{repo}", "OWNER/REPO")
    return None if is_an_own_read("GET", f"/{path.lstrip('/')}", is_own) else "question"


def in_a_sandbox(part: Part, is_own: IsOwn) -> Iterator[tuple[Fate, str]]:
    """Yield what the sandbox itself would do. A question about a host is asked once, so it has its program's name."""
    program, subcommand, *_ = [*part.words, "", ""]
    if program == "gh" and (fate := fate_of_gh(part.words, is_own)):
        yield fate, ""
    elif (program, subcommand) == ("git", "push"):
        yield "push", ""
    elif program in CANNOT_WORK:
        yield "failure", ""
    elif program in ALWAYS_USE_THE_NETWORK or subcommand in SOMETIMES_USE_THE_NETWORK.get(program, ()):
        yield "question", program


def fates(evaluator: Evaluator, run: dict[str, Any], sandboxed: bool, takes_similar: bool) -> Counter[Fate]:
    """Every question is taken as approved."""
    found, allowed, programs = Counter[Fate](), tuple[Similar, ...](), set[str]()
    own = (run.get("repo", "").lower(), "owner/repo")
    for call in run["calls"]:
        signal = Signal(
            on="action",
            tool=call["tool"],
            args={name: value for name, value in call.items() if name != "tool"},
            workspace=str(evaluator.project / "workspaces/1"),
            workspace_kind="worktree",
            sandboxed=sandboxed,
            allowed=allowed,
        )
        judgement, path = evaluator.judge(signal), call.get("path", "")
        found["question"] += judgement.verdict.waits
        is_hidden = sandboxed and path.startswith(("/", "~", "../")) and not IS_THERE_INSIDE.match(path)
        found["failure"] += judgement.verdict.word in ("refuse", "stop") or is_hidden
        allowed += judgement.verdict.similar if takes_similar else ()
        for finding in judgement.findings if sandboxed and not judgement.verdict.refuse else ():
            for fate, program in in_a_sandbox(finding.part, lambda name: name.lower() in own):
                found[fate] += not (program and program in programs)
                programs.add(program)
    return found


def main(file: Path, project: Path) -> None:
    runs = [json.loads(line) for line in file.read_text().splitlines()]
    plain, unattended = ((TEMPLATES / "starter" / name).read_text() for name in ("policy.toml", "unattended.toml"))

    def row(name: str, policy: str, sandboxed: bool, takes_similar: bool) -> Callable[..., None]:
        counted = [fates(Evaluator(project, load_policy(policy)), run, sandboxed, takes_similar) for run in runs]

        def show(what: str, *kinds: Fate) -> None:
            counts = sorted(sum(found[kind] for kind in kinds) for found in counted)
            figures = f"{statistics.median(counts):g} | {counts[math.ceil(len(counts) * 0.9) - 1]} | {counts[-1]}"
            print(f"| {name}: {what} | {figures} |")

        return show

    print(f"| In each of {len(runs)} runs | Median | p90 | Most |\n| --- | --- | --- | --- |")
    show = row("Sandbox", plain, True, False)
    show("questions, without writes to GitHub", "question")
    show("the same, if every query whose text was not recorded is one", "question", "unknown")
    show("questions, with writes to GitHub", "question", "write")
    show("calls that fail or are refused, without pushes and new pull requests", "failure")
    show("calls that fail or are refused, with those", "failure", "push")
    row("No sandbox, `--unattended`, taking `--similar`", plain + unattended, False, True)("questions", "question")
    row("No sandbox, `--unattended`", plain + unattended, False, False)("questions", "question")
    row("No sandbox", plain, False, False)("questions", "question")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(sys.argv[1]), Path(folder))
