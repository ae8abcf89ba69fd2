"""Splits a signal into parts, so that each command and each path is judged by itself."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from evaluator.places import Places
from evaluator.shell import operands, unwrap
from evaluator.shell.parsing import Command, Folders, Line, parse_line
from schemas.signals import Signal
from schemas.text.hosts import host_of_fetch
from schemas.values import JsonObject

FILE_TOOLS = ("read", "edit", "delete")
_MOST_NESTED_SCRIPTS = 8


@dataclass(frozen=True)
class Part:
    """One thing that rules are matched against: a command, a use of a file, or else the whole signal."""

    tool: str | None = None
    args: JsonObject = field(default_factory=dict)
    command: str | None = None
    words: tuple[str, ...] = ()
    """A command's program and arguments, with quoting removed."""
    expands: bool = False
    """Whether some of a command's words are known only when it runs."""
    folders: Folders = frozenset()
    path: Path | None = None
    relative: str | None = None
    """The path within the workspace, if it is inside."""
    hidden: bool = False
    """Whether only the guards and the rules that hold or refuse look at this part.

    That is so for a command that was found by unwrapping another, and for a file that needs no permission of its
    own.
    """
    unclear: str | None = None
    """The reason why bide cannot tell what the part does, if it cannot."""
    host: str | None = None
    files: tuple["Part", ...] = ()
    """For a command, the files that its arguments name."""
    only_changes_files: bool = False
    """Whether it is a command such as `rm`, which does nothing but change its `files` inside the workspace."""
    word: str | None = None
    """For one of a command's files, the argument that names it."""

    def describe(self) -> str:
        subject = self.command or self.relative or self.path or self.host or self.word
        return " ".join(str(word) for word in (self.tool, subject) if word) or "the signal"


def split(signal: Signal, places: Places) -> list[Part]:
    """Return the parts of a signal. Only a shell line with nothing to judge in it has none."""
    if signal.tool == "shell":
        line, cwd = signal.args.get("command"), signal.args.get("cwd")
        if not isinstance(line, str):
            return [Part("shell", signal.args, unclear="The action has no command as text.")]
        folder = places.resolve(cwd) if isinstance(cwd, str) else places.workspace
        parts = list(_shell_parts(signal.args, line, places, frozenset({folder}), depth=0))
        if places.relative(folder) is None:
            parts.append(Part("shell", signal.args, command=f"cd {folder}"))
        return parts
    named = [*signal.paths, signal.args.get("path")]
    several = signal.args.get("paths")
    if isinstance(several, list):
        named += several
    paths = [places.resolve(path) for path in named if isinstance(path, str)]
    parts = [_path_part(signal.tool, signal.args, path, places) for path in paths]
    if signal.tool == "fetch":
        return [replace(part, host=host_of_fetch(signal.args)) for part in parts or [Part("fetch", signal.args)]]
    return parts or [Part(signal.tool, signal.args)]


def _path_part(tool: str | None, args: JsonObject, path: Path, places: Places, hidden: bool = False) -> Part:
    relative = places.relative(path)
    return Part(tool, args | {"path": relative or str(path)}, path=path, relative=relative, hidden=hidden)


def _shell_parts(args: JsonObject, text: str, places: Places, folders: Folders, depth: int) -> Iterator[Part]:
    """Yield a part for each command and redirect of a shell line, and for what its wrappers would run.

    `depth` counts the scripts, such as that of `sh -c`, that this line is nested in.
    """
    hidden = depth > 0
    line = (
        parse_line(text, places, folders) if depth <= _MOST_NESTED_SCRIPTS else Line(unparsed="it is nested too deeply")
    )
    if line.unparsed:
        unclear = f"The command cannot be parsed: {line.unparsed}."
        yield Part("shell", args, command=text, hidden=hidden, unclear=unclear)
    for command in line.commands:
        yield _with_files(_command_part(args, command.text, command.words, command, hidden), places)
        for words in unwrap.spellings(command.words):
            spelling = " ".join(words)
            if spelling != command.text:
                yield _command_part(args, spelling, words, command, hidden=True)
            for script in unwrap.scripts(words, command.here_documents):
                yield from _shell_parts(args, script, places, command.folders, depth + 1)
    for redirect in line.redirects:
        if redirect.path:
            tool = "edit" if redirect.writes else "read"
            is_routine_read = not redirect.writes and places.is_in_workspace(redirect.path)
            yield _path_part(tool, {}, redirect.path, places, hidden or is_routine_read)
        elif redirect.writes and not hidden:
            yield Part("edit", unclear="The command writes to a file whose name is known only when it runs.")
        elif not hidden:
            yield Part("read")


def _with_files(command: Part, places: Places) -> Part:
    """Return the command with the files that it names, as seen from each folder that it may run in."""
    found: list[operands.Operand] = []
    only_changes_files = False
    spellings = list(unwrap.spellings(command.words))
    for folder in sorted(command.folders):
        for words in spellings:
            found += operands.other_files(words, command.expands, folder, places)
    if not command.expands:
        for words in spellings:
            changed = [operands.changed_files(words, folder, places) for folder in sorted(command.folders)]
            found += [operand for in_one_folder in changed for operand in in_one_folder or ()]
            is_as_written = (command.command or "").split()[:1] == words[:1]
            if is_as_written and None not in changed:
                only_changes_files = True
    files = tuple(_file_part(operand, places) for operand in dict.fromkeys(found))
    # The workspace itself does not count as inside, because removing it would remove git's files too.
    is_inside = all(file.relative not in (None, ".") for file in files)
    return replace(command, files=files, only_changes_files=only_changes_files and is_inside)


def _file_part(operand: operands.Operand, places: Places) -> Part:
    part = _path_part(operand.tool, {}, operand.path, places) if operand.path else Part(operand.tool)
    return replace(part, word=operand.word)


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
