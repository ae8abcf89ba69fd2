"""The actions that an executor asks to take, and the gate's replies to them."""

import difflib
import hashlib
import json
import re
from collections.abc import Iterable
from typing import Annotated, Literal

from pydantic import Field

from schemas.values import JsonObject, Value

ToolName = Annotated[str, Field(min_length=1, max_length=200)]


class Action(Value):
    """Something that an executor wants to do."""

    tool: ToolName
    args: JsonObject = Field(default_factory=dict)
    diff: str | None = None
    description: str | None = Field(default=None, exclude_if=lambda text: text is None)
    """The executor's own account of the action. It is shown on the card, and an approval does not depend on it."""
    during: str | None = Field(default=None, exclude_if=lambda text: text is None)
    """For a connection out of the sandbox, what was running when it was made."""

    def digest(self) -> str:
        """Return a hash that two actions share exactly when one approval covers both."""
        content = json.dumps([self.tool, self.args, self.diff], sort_keys=True)
        return hashlib.sha256(content.encode()).hexdigest()[:32]

    def lines(self) -> int | None:
        """Return how many lines the diff adds and removes, or None if there is no diff."""
        if self.diff is None:
            return None
        body = re.sub(r"(?m)^--- .*\n\+\+\+ .*\n(?=@@)", "", self.diff)
        return len([line for line in body.split("\n") if line.startswith(("+", "-"))])

    def as_a_connection(self) -> str:
        """Name an action that has a `during`, in words that can follow "its" or "the"."""
        if self.tool == "github":
            return f"request to GitHub ({self.args['method']} {self.args['path']})"
        return f"connection to {self.args['host']}:{self.args['port']}"

    def headline(self) -> str:
        """Return the tool with its main argument, such as `shell: git status`."""
        if self.tool == "github" and self.during:
            return f"github: {self.args.get('method')} {self.args.get('path')}"
        for name in ("command", "path", "url", "host"):
            if isinstance(self.args.get(name), str):
                return f"{self.tool}: {self.args[name]}"
        return f"{self.tool}: {json.dumps(self.args, ensure_ascii=False)}" if self.args else self.tool


class Similar(Value):
    """What `approve --similar` allows for the rest of a ticket. It has a command, a host or a tool."""

    command: str | None = None
    """The program, and its subcommand if it has one."""
    host: str | None = None
    tool: str | None = Field(default=None, exclude_if=lambda tool: tool is None)

    def describe(self) -> str:
        if self.tool:
            return f"the tool {self.tool} with any arguments"
        if self.command is None:
            return f"any connection to {self.host}"
        exception = "" if " " in self.command else " but a subcommand"
        return f"`{self.command}` with any arguments{exception}"


def describe_similar(allowed: Iterable[Similar]) -> str:
    return "; ".join(similar.describe() for similar in allowed)


def unified_diff(path: str, old: str | None, new: str) -> str:
    """Return the diff between two versions of a file. `old` is None for a new file."""
    before, after = (re.findall(r"[^\n]*\n|[^\n]+", text) for text in (old or "", new))
    lines = difflib.unified_diff(before, after, "/dev/null" if old is None else path, path)
    return "".join(line if line.endswith("\n") else f"{line}\n" for line in lines)


def on_one_line(text: str) -> str:
    """Return the text on one line. Its line breaks are marked, so that two commands cannot pass for one."""
    return " ⏎ ".join(" ".join(line.split()) for line in text.splitlines() if line.strip())


class Gate(Value):
    """The gate's reply to an action. On `proceed`, use its `args`, because a person may have edited them."""

    type: Literal["gate"] = "gate"
    outcome: Literal["proceed", "refuse", "suspend"]
    args: JsonObject
    reason: str = ""


Actions = Literal["finished", "cut_off", "running"]
"""What a checkpoint says has become of the actions that the gate let through before it."""
