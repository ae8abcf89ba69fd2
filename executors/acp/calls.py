"""An agent's tool call, put together from its updates, as an action with the common tool names."""

import os
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from executors.agents.tools import OWN_TOOLS
from schemas.actions import Action, unified_diff
from schemas.values import JsonObject

_OWN_NAMES = {spelling % name for name in OWN_TOOLS for spelling in ("mcp__bide__%s", "bide_%s", "mcp.bide.%s")}
_PATH_KEYS = ("file_path", "filePath", "filepath", "notebook_path", "path")
_REWRITTEN = ("description", "justification")
"""Free text that a model words anew each time, and that must not keep an approval from matching."""
_OUTPUT_KEPT = 20_000


@dataclass
class Call:
    facts: JsonObject = field(default_factory=dict)
    asked: bool = False
    over: bool = False
    output: str = ""
    """The last of the text that the call has given back."""

    def merge(self, update: JsonObject) -> None:
        given = {name: value for name, value in update.items() if value}
        texts = _texts([given.get("rawOutput"), given.get("content"), given.get("_meta")])
        self.output = "\n".join([self.output, *texts])[-_OUTPUT_KEPT:]
        if not any(item.get("type") == "diff" for item in given.get("content", ())):
            given.pop("content", None)
        self.facts |= given

    @property
    def kind(self) -> str:
        return str(self.facts.get("kind", "other"))

    @property
    def input(self) -> JsonObject:
        raw = self.facts.get("rawInput")
        return raw if isinstance(raw, dict) else {}

    @property
    def name(self) -> str:
        if self._is_mcp:
            return f"mcp.{self.input['server']}.{self.input['tool']}"
        claude = self.facts.get("_meta", {}).get("claudeCode", {}).get("toolName")
        return str(self.facts.get("name") or claude or self.facts.get("title") or self.kind)[:200]

    @property
    def _is_mcp(self) -> bool:
        return self.kind == "execute" and self.input.keys() == {"server", "tool", "arguments"}

    @property
    def is_bides_own(self) -> bool:
        # A shell command's title is the command, which a model could spell like one of these.
        return (self.kind == "other" or self._is_mcp) and self.name in _OWN_NAMES

    def action(self, workspace: Path) -> Action:
        said = [self.input[key] for key in _REWRITTEN if isinstance(self.input.get(key), str)]
        return self._action(workspace).model_copy(update={"description": said[0] if said else None})

    def _action(self, workspace: Path) -> Action:
        raw, paths = self.input, self._paths(workspace)
        where = {"path": paths[0]} if len(paths) == 1 else {"paths": paths}
        if self.kind == "execute" and (command := _command(raw.get("command"))):
            folder = _within(str(raw.get("cwd") or raw.get("workdir") or workspace), workspace)
            return Action(tool="shell", args={"command": command} | ({} if folder == "." else {"cwd": folder}))
        if self.kind in ("edit", "delete", "move") and paths:
            return Action(tool="delete" if self.kind == "delete" else "edit", args=where, diff=self._diff(workspace))
        if self.kind in ("read", "search") and paths:
            return Action(tool="read", args=where)
        if self.kind == "fetch" and isinstance(raw.get("url"), str):
            return Action(tool="fetch", args={"url": raw["url"]})
        args = raw["arguments"] if self._is_mcp and isinstance(raw["arguments"], dict) else raw
        return Action(tool=self.name, args={name: value for name, value in args.items() if name not in _REWRITTEN})

    def _diffs(self) -> list[JsonObject]:
        return [item for item in self.facts.get("content", ()) if item.get("type") == "diff"]

    def _paths(self, workspace: Path) -> list[str]:
        named = [item["path"] for item in (*self._diffs(), *self.facts.get("locations", ()))]
        named = named or [self.input[key] for key in _PATH_KEYS if isinstance(self.input.get(key), str)]
        return list(dict.fromkeys(_within(path, workspace) for path in named))

    def _diff(self, workspace: Path) -> str | None:
        diffs = [unified_diff(_within(d["path"], workspace), d.get("oldText"), d["newText"]) for d in self._diffs()]
        return "".join(diffs) or None


def _texts(value: Any) -> Iterator[str]:
    """Each agent has its own shape for a call's output, so all the text in it is taken."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _texts(inner)


def _within(path: str, workspace: Path) -> str:
    """Only shortened: `..` and links are left for the Evaluator to resolve."""
    whole = workspace / os.path.expanduser(path)
    return str(whole.relative_to(workspace) if whole.is_relative_to(workspace) else whole)


def _command(command: Any) -> str | None:
    if isinstance(command, list) and all(isinstance(word, str) for word in command):
        in_a_shell = len(command) == 3 and command[1] in ("-c", "-lc") and command[0].endswith("sh")
        return str(command[2]) if in_a_shell else shlex.join(command)
    return command if isinstance(command, str) else None
