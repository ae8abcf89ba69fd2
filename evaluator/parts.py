"""A signal in parts: each command, and each path, is judged by itself."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from evaluator import disguises
from evaluator.places import Places
from evaluator.shell import Command, Folders, Line, parse_line
from schemas.signals import Signal
from schemas.values import JsonObject

FILE_TOOLS = ("read", "edit", "delete")
_DEEPEST = 8


@dataclass(frozen=True)
class Part:
    tool: str | None = None
    args: JsonObject = field(default_factory=dict)
    command: str | None = None
    words: tuple[str, ...] = ()
    expands: bool = False
    folders: Folders = frozenset()
    path: Path | None = None
    relative: str | None = None
    """The path within the workspace, if it is inside."""
    hidden: bool = False
    """Not as written, but seen through a disguise: only guards and rules that hold look at it."""
    unclear: str | None = None
    """Why bide cannot tell what it does."""

    def describe(self) -> str:
        subject = self.command or self.relative or self.path
        return " ".join(str(word) for word in (self.tool, subject) if word) or "the signal"


def split(signal: Signal, places: Places) -> list[Part]:
    if signal.tool == "shell":
        line, start = signal.args.get("command"), signal.args.get("cwd")
        if not isinstance(line, str):
            return [Part("shell", signal.args, unclear="The action has no command as text.")]
        folder = places.resolve(start) if isinstance(start, str) else places.workspace
        parts = list(_shell_parts(signal.args, line, places, frozenset({folder}), 0))
        if places.relative(folder) is None:
            parts.append(Part("shell", signal.args, command=f"cd {folder}"))
        return parts
    named = [*signal.paths, signal.args.get("path")]
    if isinstance(several := signal.args.get("paths"), list):
        named += several
    paths = [places.resolve(path) for path in named if isinstance(path, str)]
    return [_path_part(signal.tool, signal.args, path, places) for path in paths] or [Part(signal.tool, signal.args)]


def _path_part(tool: str | None, args: JsonObject, path: Path, places: Places, hidden: bool = False) -> Part:
    relative = places.relative(path)
    return Part(tool, args | {"path": relative or str(path)}, path=path, relative=relative, hidden=hidden)


def _shell_parts(args: JsonObject, text: str, places: Places, folders: Folders, depth: int) -> Iterator[Part]:
    hidden = depth > 0
    line = parse_line(text, places, folders) if depth <= _DEEPEST else Line(unparsed="it is nested too deeply")
    if line.unparsed:
        unclear = f"The command cannot be parsed: {line.unparsed}."
        yield Part("shell", args, command=text, hidden=hidden, unclear=unclear)
    for command in line.commands:
        yield _command_part(args, command.text, command.words, command, hidden)
        for words in disguises.spellings(command.words):
            if (spelling := " ".join(words)) != command.text:
                yield _command_part(args, spelling, words, command, True)
            for script in disguises.scripts(words, command.fed):
                yield from _shell_parts(args, script, places, command.folders, depth + 1)
    for redirect in line.redirects:
        if redirect.path:
            tool = "edit" if redirect.writes else "read"
            yield _path_part(tool, {}, redirect.path, places, hidden or not redirect.writes)
        elif redirect.writes and not hidden:
            yield Part("edit", unclear="The command writes to a file whose name is known only when it runs.")


def _command_part(args: JsonObject, text: str, words: list[str], command: Command, hidden: bool) -> Part:
    return Part(
        "shell",
        args | {"command": text},
        command=text,
        words=tuple(words),
        expands=command.expands,
        folders=command.folders,
        hidden=hidden,
    )
