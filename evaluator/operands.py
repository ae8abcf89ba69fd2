"""The files that a well-known command reads, writes or removes, found in its arguments."""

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
"""Commands that do nothing but change files, each with the options that leave that true."""
_LONG_OPTIONS = ("--parents", "--recursive", "--force", "--verbose", "--no-clobber", "--archive")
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
"""Commands that read their operands, each with its short options whose value is not a file."""
_TAKE_A_PATTERN = ("grep", "egrep", "fgrep", "rg", "sed")
_PATTERN_OPTIONS = ("--regexp", "--expression", "--glob", "--include", "--exclude", "--exclude-dir")
_PYTEST_OUTPUTS = {"--basetemp": "delete", "--junitxml": "edit", "--junit-xml": "edit", "--log-file": "edit"}
_STREAMS = ("-", "/dev/null", "/dev/stdin")


@dataclass(frozen=True)
class Operand:
    """One use of a file by a command."""

    tool: str
    """`read`, `edit` or `delete`."""
    word: str
    """The argument that names the file."""
    path: Path | None
    """None if bide cannot tell which file it is."""


def changed_files(words: Sequence[str], folder: Path, places: Places) -> list[Operand] | None:
    """All that `mkdir`, `touch`, `rm`, `mv` or `cp` does. None for another command, or one that bide cannot follow."""
    program, *arguments = words
    if program not in _FILE_COMMANDS:
        return None
    options, names = _split_options(arguments)
    if not names or not all(o in _LONG_OPTIONS or re.fullmatch(f"-[{_FILE_COMMANDS[program]}]+", o) for o in options):
        return None
    if program in ("mv", "cp"):
        return _moved_files(program, names, folder, places)
    tool = "delete" if program == "rm" else "edit"
    found = [Operand(tool, name, path) for name in names for path in _paths(name, folder, places)]
    if program == "rm":
        found += [Operand(tool, name, _link_itself(name, folder, places)) for name in names if _is_link(name, folder)]
    return found


def _moved_files(program: str, names: list[str], folder: Path, places: Places) -> list[Operand] | None:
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
    return places.resolve(os.path.dirname(name), folder) / os.path.basename(name)


def other_files(words: Sequence[str], expands: bool, folder: Path, places: Places) -> Iterator[Operand]:
    """The files that a command uses beside its main work, which a rule for that command would not make one think of."""
    program, *arguments = words
    if program == "pytest":
        named = [(_PYTEST_OUTPUTS[option], value) for option, value in _values_of(_PYTEST_OUTPUTS, arguments)]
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


def _values_of(options: Mapping[str, str], arguments: list[str]) -> Iterator[tuple[str, str]]:
    for argument, following in zip(arguments, [*arguments[1:], ""], strict=False):
        option, equals, value = argument.partition("=")
        if option in options:
            yield option, value if equals else following


def _names_read(program: str, arguments: list[str]) -> list[str]:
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
    needs_a_pattern, remaining = program in _TAKE_A_PATTERN, iter(arguments)
    for argument in remaining:
        option, _, value = argument.partition("=")
        short = re.fullmatch(rf"(?s)-[a-zA-Z]*?([f{_READERS[program]}])(.*)", argument)
        if argument == "--":
            names += remaining
        elif argument.startswith("--"):
            needs_a_pattern &= option not in ("--regexp", "--expression", "--file", "--files")
            if value and option not in _PATTERN_OPTIONS:
                from_options.append(value)
        elif short and (short[1] in _READERS[program] or program in _TAKE_A_PATTERN):
            needs_a_pattern &= short[1] not in "ef"
            value = short[2] or next(remaining, "")
            if short[1] not in _READERS[program]:
                from_options.append(value)
        elif not argument.startswith("-"):
            names.append(argument)
    return [*from_options, *(names[1:] if needs_a_pattern else names)]


def _split_options(arguments: Sequence[str]) -> tuple[list[str], list[str]]:
    end = arguments.index("--") if "--" in arguments else len(arguments)
    options = [word for word in arguments[:end] if word.startswith("-")]
    return options, [*(word for word in arguments[:end] if not word.startswith("-")), *arguments[end + 1 :]]


def _paths(name: str, folder: Path, places: Places) -> list[Path | None]:
    """The name as it is written, and whatever it matches as a pattern, since its quotes are no longer known."""
    written = places.resolve(name, folder)
    if not glob.has_magic(name) or places.relative(written) is None:
        return [written]
    if ".." in name.split("/") or "\0" in name or any(step.startswith((".*", ".?")) for step in name.split("/")):
        return [None]
    matches = list(islice(glob.iglob(os.path.expanduser(name), root_dir=folder), _MOST_MATCHES + 1))
    if len(matches) > _MOST_MATCHES:
        return [None]
    return [places.resolve(match, folder) for match in matches] or [written]
