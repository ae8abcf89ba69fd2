"""Finds, in the arguments of a well-known command, the files that it reads, writes or removes."""

import glob
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice, takewhile
from pathlib import Path

from evaluator.places import Places

_MOST_MATCHES = 1000
_FILE_COMMANDS = {"mkdir": "pv", "touch": "acm", "rm": "rRfdv", "mv": "fnv", "cp": "rRfnpav"}
"""The commands that do nothing but change files, each with the short options under which that stays true."""
_HARMLESS_LONG_OPTIONS = ("--parents", "--recursive", "--force", "--verbose", "--no-clobber", "--archive")
_READERS = {
    **dict.fromkeys(("cat", "tac", "wc", "diff", "cmp", "comm", "uniq", "less", "more", "od", "xxd", "strings"), ""),
    **dict.fromkeys(("ls", "tree", "du", "stat", "file", "base64"), ""),
    "head": "nc",
    "tail": "nc",
    "nl": "bsnw",
    "cut": "dfcb",
    "sort": "tk",
    "sed": "e",
    "grep": "eABCm",
    "egrep": "eABCm",
    "fgrep": "eABCm",
    "rg": "eABCmgtTr",
}
"""The commands that read their operands, each with its short options that take a value other than a file."""
_TAKE_A_PATTERN = ("grep", "egrep", "fgrep", "rg", "sed")
_PATTERN_OPTIONS = ("--regexp", "--expression", "--glob", "--include", "--exclude", "--exclude-dir")
_PYTEST_OUTPUTS = {"--basetemp": "delete", "--junitxml": "edit", "--junit-xml": "edit", "--log-file": "edit"}
_STREAMS = ("-", "/dev/null", "/dev/stdin")


@dataclass(frozen=True)
class Operand:
    """One use of a file by a command."""

    tool: str
    """What the command does to the file: `read`, `edit` or `delete`."""
    word: str
    """The argument that names the file."""
    path: Path | None
    """The resolved path, or None if bide cannot tell which file it is."""


def changed_files(words: Sequence[str], folder: Path, places: Places) -> list[Operand] | None:
    """Return every use of a file by `mkdir`, `touch`, `rm`, `mv` or `cp`.

    Return None for any other command, and for one whose effects bide cannot work out.
    """
    program, *arguments = words
    if program not in _FILE_COMMANDS:
        return None
    options, names = _split_options(arguments)
    short_options = f"-[{_FILE_COMMANDS[program]}]+"
    if not names or not all(
        option in _HARMLESS_LONG_OPTIONS or re.fullmatch(short_options, option) for option in options
    ):
        return None
    if program in ("mv", "cp"):
        return _moved_or_copied_files(program, names, folder, places)
    tool = "delete" if program == "rm" else "edit"
    found = [Operand(tool, name, path) for name in names for path in _paths(name, folder, places)]
    if program == "rm":
        found += [Operand(tool, name, _link_itself(name, folder, places)) for name in names if _is_link(name, folder)]
    return found


def _moved_or_copied_files(program: str, names: list[str], folder: Path, places: Places) -> list[Operand] | None:
    *sources, last = names
    if not sources or glob.has_magic(last):
        return None
    destination = places.resolve(last, folder)
    is_a_folder = os.path.isdir(destination) or last.endswith("/") or len(sources) > 1
    found = []
    for name in sources:
        for source in _paths(name, folder, places):
            # Copying a folder's contents over another folder could replace any file in that one.
            if source is None or _is_link(name, folder) or (name.endswith(("/.", "/")) and program == "cp"):
                return None
            target = places.resolve(source.name, destination) if is_a_folder else destination
            if os.path.isdir(source) and os.path.isdir(target):
                return None
            found += [Operand("delete" if program == "mv" else "read", name, source), Operand("edit", last, target)]
    return found


def _is_link(name: str, folder: Path) -> bool:
    return os.path.islink(folder / os.path.expanduser(name))


def _link_itself(name: str, folder: Path, places: Places) -> Path:
    """Return the path of a link, and not of the file that it leads to."""
    return places.resolve(os.path.dirname(name), folder) / os.path.basename(name)


def other_files(words: Sequence[str], expands: bool, folder: Path, places: Places) -> Iterator[Operand]:
    """Yield the files that a command uses in ways that the author of a rule for it may not have thought of.

    These are the files that a reader such as `cat` is given, and those that pytest's options overwrite. `git add
    -f` counts as an edit of an unknown file.
    """
    program, *arguments = words
    if program == "pytest":
        named = [(_PYTEST_OUTPUTS[option], value) for option, value in _option_values(_PYTEST_OUTPUTS, arguments)]
    elif program == "git" and arguments[:1] == ["add"]:
        forcing = [option for option in _split_options(arguments)[0] if re.fullmatch(r"-[a-zA-Z]*f\w*|--f\w*", option)]
        yield from (Operand("edit", option, None) for option in forcing)
        return
    else:
        named = [("read", name) for name in _names_read(program, arguments)]
    for tool, name in named:
        if expands and re.search(r"[$`{]", name):
            yield Operand(tool, name, None)
        elif name not in _STREAMS and not name.startswith("<("):
            yield from (Operand(tool, name, path) for path in _paths(name, folder, places))


def _option_values(options: Mapping[str, str], arguments: list[str]) -> Iterator[tuple[str, str]]:
    """Yield each of these options with its value, whether it is written `--name=value` or `--name value`."""
    for argument, following in zip(arguments, [*arguments[1:], ""], strict=False):
        option, equals, value = argument.partition("=")
        if option in options:
            yield option, value if equals else following


def _names_read(program: str, arguments: list[str]) -> list[str]:
    """Return the arguments that name files for the program to read. An unknown program has none."""
    if program == "find":
        starts = [word for word in arguments if word not in ("-H", "-L", "-P")]
        return list(takewhile(lambda word: not word.startswith(("-", "(", "!")), starts))
    if program == "git" and arguments[:1] in (["diff"], ["blame"], ["grep"]):
        # Given paths outside the repository, `git diff` compares them as `diff` would.
        return _names_read("grep" if arguments[0] == "grep" else "diff", arguments[1:])
    if program not in _READERS:
        return []
    names: list[str] = []
    from_options: list[str] = []
    # The first operand of `grep` or `sed` is its pattern and not a file, unless an option supplies the pattern.
    needs_a_pattern = program in _TAKE_A_PATTERN
    remaining = iter(arguments)
    for argument in remaining:
        option, _, value = argument.partition("=")
        short = re.fullmatch(rf"(?s)-[a-zA-Z]*?([f{_READERS[program]}])(.*)", argument)
        if argument == "--":
            names += remaining
        elif argument.startswith("--"):
            if option in ("--regexp", "--expression", "--file", "--files"):
                needs_a_pattern = False
            if value and option not in _PATTERN_OPTIONS:
                from_options.append(value)
        elif short and (short[1] in _READERS[program] or program in _TAKE_A_PATTERN):
            if short[1] in "ef":
                needs_a_pattern = False
            value = short[2] or next(remaining, "")
            if short[1] not in _READERS[program]:
                from_options.append(value)
        elif not argument.startswith("-"):
            names.append(argument)
    return [*from_options, *(names[1:] if needs_a_pattern else names)]


def _split_options(arguments: Sequence[str]) -> tuple[list[str], list[str]]:
    """Return the options and the operands. Everything after `--` is an operand."""
    end = arguments.index("--") if "--" in arguments else len(arguments)
    options = [word for word in arguments[:end] if word.startswith("-")]
    operands = [word for word in arguments[:end] if not word.startswith("-")]
    return options, [*operands, *arguments[end + 1 :]]


def _paths(name: str, folder: Path, places: Places) -> list[Path | None]:
    """Return the paths that an argument may name, with None for paths that bide cannot list.

    The argument's quotes are no longer known, so one with wildcards is tried as a pattern. If it matches nothing,
    it is taken as written.
    """
    written = places.resolve(name, folder)
    if not glob.has_magic(name) or places.relative(written) is None:
        return [written]
    if ".." in name.split("/") or "\0" in name or any(step.startswith((".*", ".?")) for step in name.split("/")):
        return [None]
    matches = list(islice(glob.iglob(os.path.expanduser(name), root_dir=folder), _MOST_MATCHES + 1))
    if len(matches) > _MOST_MATCHES:
        return [None]
    return [places.resolve(match, folder) for match in matches] or [written]
