"""Reads a tool call as an action for the gate, with bide's common tool names.

An approval is for an action, so the action must have all that the call would do. A title can be shortened, and stands
for a call only where the agent is known to put the whole of it there.
"""

import os
import re
import shlex
from pathlib import Path
from typing import Any

from executors.acp.calls import Call
from executors.acp.presets import Preset
from schemas.actions import Action, unified_diff
from schemas.values import JsonObject

_PATH_KEYS = ("file_path", "filePath", "filepath", "notebook_path", "path")
_FREE_TEXT_KEYS = ("description", "justification")
"""A model words these arguments anew each time. They are left out of an action, so that an approval still matches."""
_KNOWN_OF_A_COMMAND = ("command", "cwd", "workdir", "timeout", "timeout_ms", "yield_time_ms")
_REPLACE_ALL_KEYS = ("replace_all", "replaceAll")
_LONGEST_NAME = 200


def action_of(call: Call, workspace: Path, preset: Preset) -> Action | None:
    """Return None if the agent has not sent enough to tell what the call would do."""
    arguments = _from_the_title(call) if preset.sends_only_titles else call.input if call.has_input else None
    action = _action(call, arguments, workspace)
    descriptions = [text for key in _FREE_TEXT_KEYS if isinstance(text := (arguments or {}).get(key), str)]
    return action.model_copy(update={"description": descriptions[0]}) if action and descriptions else action


def describe(call: Call, workspace: Path, preset: Preset) -> str:
    """Say what a call does, for a person who is watching."""
    action = action_of(call, workspace, preset)
    if action is None:
        return call.title or call.name
    return "\n".join(filter(None, [action.headline(), action.diff]))


def _from_the_title(call: Call) -> JsonObject | None:
    """Gemini sends no arguments. A command is whole in its title, and the text beside that starts with its folder."""
    if call.kind == "fetch" and call.title.startswith("Fetching content from: "):
        return {"url": call.title.removeprefix("Fetching content from: ")}
    if call.kind == "fetch" and not call.title.endswith('..."'):
        return {"prompt": call.title.partition('"')[2].removesuffix('"')}
    if call.kind != "execute":
        return None
    found = re.fullmatch(
        r"(?s)\[(in|current working directory) ([^\]]*)\](?: \((.*)\))?(?: \[background\])?", call.note
    )
    # A folder with a bracket in its name could be made to look like another folder and a description.
    if not found or (found[1] == "in" and "]" in (found[3] or "")):
        return None
    return {"command": call.title, "cwd": found[2] if found[1] == "in" else ".", "description": found[3]}


def _action(call: Call, arguments: JsonObject | None, workspace: Path) -> Action | None:
    given = {name: value for name, value in (arguments or {}).items() if name not in _FREE_TEXT_KEYS}
    paths = _paths(call, given, workspace)
    path_args: JsonObject = {"path": paths[0]} if len(paths) == 1 else {"paths": paths}
    if call.kind == "execute" and (command := _command_line(given.get("command"))):
        folder = _relative_path(str(given.get("workdir") or given.get("cwd") or workspace), workspace)
        others = {name: value for name, value in given.items() if value and name not in _KNOWN_OF_A_COMMAND}
        return Action(tool="shell", args={"command": command, **({} if folder == "." else {"cwd": folder}), **others})
    if call.kind in ("edit", "delete", "move") and paths:
        return _change(call, given, path_args, workspace)
    if call.kind in ("read", "search") and paths:
        return Action(tool="read", args=path_args)
    if call.kind == "fetch" and isinstance(given.get("url"), str):
        return Action(tool="fetch", args={"url": given["url"]})
    if call.is_mcp_in_codex and isinstance(given["arguments"], dict):
        given = {name: value for name, value in given["arguments"].items() if name not in _FREE_TEXT_KEYS}
    elif arguments is None or (not given and call.kind != "other"):
        return None
    if len(call.name) > _LONGEST_NAME or (call.kind == "fetch" and call.name == call.title):
        return Action(tool=call.kind, args={**given, "title": call.name})
    return Action(tool=call.name, args=given)


def _change(call: Call, given: JsonObject, path_args: JsonObject, workspace: Path) -> Action | None:
    tool = "delete" if call.kind == "delete" else "edit"
    diff = "".join(
        unified_diff(_relative_path(item["path"], workspace), item.get("oldText"), item["newText"])
        for item in call.diffs
    )
    if call.diffs:
        everywhere = {"replace_all": True} if any(given.get(key) for key in _REPLACE_ALL_KEYS) else {}
        return Action(tool=tool, args=path_args | everywhere, diff=diff or None)
    # With no diff, the arguments are all that says what would be written.
    others = {name: value for name, value in given.items() if name not in _PATH_KEYS}
    return Action(tool=tool, args=others | path_args) if others or call.kind != "edit" else None


def _paths(call: Call, given: JsonObject, workspace: Path) -> list[str]:
    paths = [item["path"] for item in (*call.diffs, *call.fields.get("locations", ()))]
    paths = paths or [given[key] for key in _PATH_KEYS if isinstance(given.get(key), str)]
    return list(dict.fromkeys(_relative_path(path, workspace) for path in paths))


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
