"""Counts how often recorded runs of agents would interrupt a person. It judges their calls, and runs none.

    python -m benchmarks.interruptions runs.jsonl

Each line of the file is one run: {"calls": [{"tool": "shell", "command": ...}, {"tool": "edit", "path": ...}]}.
"""

import json
import math
import statistics
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from evaluator.evaluate import Evaluator, Judgement
from evaluator.policy import load_policy
from orchestrator.setup.project import TEMPLATES
from schemas.actions import Similar
from schemas.signals import Signal

ALWAYS_USE_THE_NETWORK = ("gh", "curl", "wget", "ssh", "scp", "npx", "bunx", "uvx")
SOMETIMES_USE_THE_NETWORK = {
    "git": ("fetch", "pull", "push", "clone", "ls-remote"),
    "go": ("get", "install", "mod"),
    **dict.fromkeys(
        ("pip", "pip3", "npm", "pnpm", "yarn", "bun", "uv", "cargo"), ("install", "add", "ci", "i", "sync")
    ),
}


def network_programs(judgement: Judgement) -> Iterator[str]:
    for finding in judgement.findings:
        program, subcommand, *_ = [*finding.part.words, "", ""]
        if program in ALWAYS_USE_THE_NETWORK or subcommand in SOMETIMES_USE_THE_NETWORK.get(program, ()):
            yield program


def interruptions(evaluator: Evaluator, calls: list[dict[str, Any]], sandboxed: bool, takes_similar: bool) -> int:
    """Every question is taken as approved. In a sandbox, each program that uses the network counts as one more."""
    asked, allowed, programs = 0, tuple[Similar, ...](), set[str]()
    for call in calls:
        signal = Signal(
            on="action",
            tool=call["tool"],
            args={name: value for name, value in call.items() if name != "tool"},
            workspace=str(evaluator.project / ".bide/workspaces/1"),
            workspace_kind="worktree",
            sandboxed=sandboxed,
            allowed=allowed,
        )
        judgement = evaluator.judge(signal)
        asked += judgement.verdict.waits
        if takes_similar:
            allowed += judgement.verdict.similar
        if sandboxed:
            programs.update(network_programs(judgement))
    return asked + len(programs)


def main(file: Path, project: Path) -> None:
    runs = [json.loads(line)["calls"] for line in file.read_text().splitlines()]
    plain, unattended = ((TEMPLATES / "starter" / name).read_text() for name in ("policy.toml", "unattended.toml"))
    settings = {
        "`bide init`, with its sandbox": (plain, True, False),
        "`--unattended` and no sandbox, taking `--similar` where it is offered": (plain + unattended, False, True),
        "`--unattended` and no sandbox": (plain + unattended, False, False),
        "No sandbox": (plain, False, False),
    }
    print(f"| Interruptions in each of {len(runs)} runs | Median | p90 | Most |\n| --- | --- | --- | --- |")
    for name, (policy, sandboxed, takes_similar) in settings.items():
        evaluator = Evaluator(project, load_policy(policy))
        counts = sorted(interruptions(evaluator, calls, sandboxed, takes_similar) for calls in runs)
        print(f"| {name} | {statistics.median(counts):g} | {counts[math.ceil(len(counts) * 0.9) - 1]} | {counts[-1]} |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(sys.argv[1]), Path(folder))
