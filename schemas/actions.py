"""What an executor wants to do, and what the gate tells it."""

import difflib
import hashlib
import json
import re
from typing import Annotated, Literal

from pydantic import Field

from schemas.values import JsonObject, Value


class Action(Value):
    """Something that an executor wants to do."""

    tool: Annotated[str, Field(min_length=1, max_length=200)]
    args: JsonObject = Field(default_factory=dict)
    diff: str | None = None

    def digest(self) -> str:
        """The same for two actions exactly when one approval covers both."""
        content = json.dumps([self.tool, self.args, self.diff], sort_keys=True)
        return hashlib.sha256(content.encode()).hexdigest()[:32]

    def lines(self) -> int | None:
        """How many lines the diff adds and removes."""
        if self.diff is None:
            return None
        body = re.sub(r"(?m)^--- .*\n\+\+\+ .*\n", "", self.diff)
        return sum(line.startswith(("+", "-")) for line in body.split("\n"))

    def headline(self) -> str:
        for name in ("command", "path", "url"):
            if isinstance(self.args.get(name), str):
                return f"{self.tool}: {self.args[name]}"
        return f"{self.tool}: {json.dumps(self.args, ensure_ascii=False)}" if self.args else self.tool


def unified_diff(path: str, old: str | None, new: str) -> str:
    """`old` is None for a new file."""
    before, after = (re.findall(r"[^\n]*\n|[^\n]+", text) for text in (old or "", new))
    lines = difflib.unified_diff(before, after, "/dev/null" if old is None else path, path)
    return "".join(line if line.endswith("\n") else f"{line}\n" for line in lines)


def on_one_line(text: str) -> str:
    """With its breaks marked, so that two commands cannot pass for one."""
    return " ⏎ ".join(" ".join(line.split()) for line in text.splitlines() if line.strip())


class Gate(Value):
    """The gate's reply. On `proceed`, use `args`: a person may have edited them."""

    type: Literal["gate"] = "gate"
    outcome: Literal["proceed", "refuse", "suspend"]
    args: JsonObject
    reason: str = ""


Actions = Literal["finished", "cut_off", "running"]
"""What a checkpoint says of the actions that got `proceed` before it."""
