"""Puts an agent's tool call together from its updates, and turns it into an action with bide's common tool names."""

import os
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from executors.agents.tools import OWN_TOOLS
from schemas.actions import Action, unified_diff
from schemas.values import JsonObject

_OWN_TOOL_NAMES = {spelling % name for name in OWN_TOOLS for spelling in ("mcp__bide__%s", "bide_%s", "mcp.bide.%s")}
"""The names of bide's own tools, in each of the ways that agents spell them."""
_PATH_KEYS = ("file_path", "filePath", "filepath", "notebook_path", "path")
_FREE_TEXT_KEYS = ("description", "justification")
"""A model words these arguments anew each time. They are left out of an action, so that an approval still matches."""
_OUTPUT_KEPT = 20_000


@dataclass
class Call:
    """What is known so far about one of the agent's tool calls."""

    fields: JsonObject = field(default_factory=dict)
    """The protocol's fields for the call, each with the latest value that was not empty."""
    was_allowed: bool = False
    """Whether the agent asked for permission and got it."""
    has_ended: bool = False
    output: str = ""
    """The end of the text that the call has returned."""

    def merge(self, update: JsonObject) -> None:
        """Add what an update says about the call. Its `content` replaces the earlier one only if it has a diff."""
        given = {name: value for name, value in update.items() if value}
        texts = _texts([given.get("rawOutput"), given.get("content"), given.get("_meta")])
        self.output = "\n".join([self.output, *texts])[-_OUTPUT_KEPT:]
        if not any(item.get("type") == "diff" for item in given.get("content", ())):
            given.pop("content", None)
        self.fields |= given

    @property
    def kind(self) -> str:
        return str(self.fields.get("kind", "other"))

    @property
    def input(self) -> JsonObject:
        raw_input = self.fields.get("rawInput")
        return raw_input if isinstance(raw_input, dict) else {}

    @property
    def name(self) -> str:
        if self._is_mcp:
            return f"mcp.{self.input['server']}.{self.input['tool']}"
        claude_name = self.fields.get("_meta", {}).get("claudeCode", {}).get("toolName")
        return str(self.fields.get("name") or claude_name or self.fields.get("title") or self.kind)[:200]

    @property
    def _is_mcp(self) -> bool:
        return self.kind == "execute" and self.input.keys() == {"server", "tool", "arguments"}

    @property
    def is_bides_own(self) -> bool:
        # A shell command's title is the command, which a model could spell like one of these.
        return (self.kind == "other" or self._is_mcp) and self.name in _OWN_TOOL_NAMES

    def action(self, workspace: Path) -> Action:
        """Return the call as an action for the gate."""
        descriptions = [self.input[key] for key in _FREE_TEXT_KEYS if isinstance(self.input.get(key), str)]
        return self._action(workspace).model_copy(update={"description": descriptions[0] if descriptions else None})

    def _action(self, workspace: Path) -> Action:
        raw_input, paths = self.input, self._paths(workspace)
        path_args = {"path": paths[0]} if len(paths) == 1 else {"paths": paths}
        command = _command_line(raw_input.get("command")) if self.kind == "execute" else None
        if command:
            folder = _relative_path(str(raw_input.get("cwd") or raw_input.get("workdir") or workspace), workspace)
            shell_args = {"command": command}
            if folder != ".":
                shell_args["cwd"] = folder
            return Action(tool="shell", args=shell_args)
        if self.kind in ("edit", "delete", "move") and paths:
            return Action(
                tool="delete" if self.kind == "delete" else "edit", args=path_args, diff=self._diff(workspace)
            )
        if self.kind in ("read", "search") and paths:
            return Action(tool="read", args=path_args)
        if self.kind == "fetch" and isinstance(raw_input.get("url"), str):
            return Action(tool="fetch", args={"url": raw_input["url"]})
        args = raw_input["arguments"] if self._is_mcp and isinstance(raw_input["arguments"], dict) else raw_input
        return Action(tool=self.name, args={name: value for name, value in args.items() if name not in _FREE_TEXT_KEYS})

    def _diffs(self) -> list[JsonObject]:
        return [item for item in self.fields.get("content", ()) if item.get("type") == "diff"]

    def _paths(self, workspace: Path) -> list[str]:
        paths = [item["path"] for item in (*self._diffs(), *self.fields.get("locations", ()))]
        paths = paths or [self.input[key] for key in _PATH_KEYS if isinstance(self.input.get(key), str)]
        return list(dict.fromkeys(_relative_path(path, workspace) for path in paths))

    def _diff(self, workspace: Path) -> str | None:
        diffs = [
            unified_diff(_relative_path(item["path"], workspace), item.get("oldText"), item["newText"])
            for item in self._diffs()
        ]
        return "".join(diffs) or None


def _texts(value: Any) -> Iterator[str]:
    """Yield every string in a value. Each agent has its own shape for a call's output, so none is assumed."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _texts(inner)


def _relative_path(path: str, workspace: Path) -> str:
    """Make a path relative if it is in the workspace. `..` and links are left for the Evaluator to resolve."""
    full_path = workspace / os.path.expanduser(path)
    return str(full_path.relative_to(workspace) if full_path.is_relative_to(workspace) else full_path)


def _command_line(command: Any) -> str | None:
    """Return a command as one line of shell, without a wrapper such as `bash -c`, or None if it is no command."""
    if isinstance(command, list) and all(isinstance(word, str) for word in command):
        in_a_shell = len(command) == 3 and command[1] in ("-c", "-lc") and command[0].endswith("sh")
        return str(command[2]) if in_a_shell else shlex.join(command)
    return command if isinstance(command, str) else None
