"""Whether a rule matches a part. Doubt always counts against letting something through."""

import math
import os
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from functools import lru_cache
from glob import escape as escape_text
from itertools import islice
from pathlib import Path
from typing import Any

from wcmatch import glob

from evaluator.parts import Part
from evaluator.rules import Comparison, Conditions, Rule
from schemas.signals import Signal

_MOST_FILES = 10_000
"""How many files of one folder are compared with a rule's path. A larger folder is taken to match."""


def matches(rule: Rule, signal: Signal, part: Part) -> bool:
    holds = not rule.gives.lets_through
    if (part.hidden and not holds) or not _meets(rule, signal, part, in_doubt=holds):
        return False
    if rule.unless is None:
        return True
    if rule.unless.command and part.expands and not holds:
        return False
    return not _meets(rule.unless, signal, part, in_doubt=not holds)


def names_file(rule: Rule, command: Part, file: Part) -> bool:
    """Whether a rule that matches the command means this file of it too, as `cat /var/log/*` does."""
    if rule.command is None:
        return True
    word, text = file.word or "", command.command or ""
    for pattern in (pattern for pattern in rule.command if fnmatchcase(text, pattern)):
        if pattern == "*" or pattern == escape_text(text):
            return True
        spelled_out = [piece for piece in pattern.split()[1:] if not piece.startswith(("*", "?", "[", "'", '"'))]
        if ".." not in word.split("/") and any(fnmatchcase(word, piece) for piece in spelled_out):
            return True
    return False


def _meets(conditions: Conditions, signal: Signal, part: Part, in_doubt: bool) -> bool:
    """`in_doubt` is the answer for whatever is missing or can be read two ways."""
    c = conditions
    commands = [part.command, " ".join(part.words)] if in_doubt and part.words else [part.command]
    return (
        _any_name(c.executor, [signal.executor])
        and _any_name(c.label, signal.labels)
        and c.workspace in (None, signal.workspace_kind)
        and c.sandboxed in (None, signal.sandboxed)
        and _any_name(c.tool, [part.tool])
        and (c.host is None or (_any_name(c.host, [part.host]) if part.host else in_doubt and part.tool == "fetch"))
        and (c.command is None or _any_glob(c.command, commands))
        and (c.path is None or any(_path_matches(pattern, part, in_doubt) for pattern in c.path))
        and all(
            any(_value_matches(expected, part.args.get(name), in_doubt) for expected in options)
            for name, options in (c.args or {}).items()
        )
        and _lines_match(c, signal.lines, in_doubt and part.tool in ("edit", "delete"))
    )


def _any_glob(patterns: Iterable[str], texts: Iterable[str | None]) -> bool:
    return any(text is not None and fnmatchcase(text, pattern) for text in texts for pattern in patterns)


def _any_name(patterns: tuple[str, ...] | None, names: Iterable[str | None]) -> bool:
    if patterns is None:
        return True
    return _any_glob([pattern.casefold() for pattern in patterns], [name.casefold() for name in names if name])


def _path_matches(pattern: str, part: Part, in_doubt: bool) -> bool:
    if pattern.startswith(("/", "~")):
        pattern, path = _resolved(pattern), str(part.path) if part.path else None
    else:
        pattern, path = pattern.removeprefix("./"), part.relative
    if path is None:
        return False
    if not in_doubt:
        return _path_glob(pattern).match(path)
    # On macOS, SECRETS is secrets. It may also be a folder, and to delete `secrets` is to delete `secrets/**`.
    matcher, path = _path_glob(pattern.casefold()), path.casefold()
    if matcher.match(path) or matcher.match(f"{path}/"):
        return True
    if part.tool != "delete" or part.path is None or part.relative is None:
        return False
    inside = list(islice(_files_under(part.path), _MOST_FILES + 1))
    return len(inside) > _MOST_FILES or any(matcher.match(f"{path}/{name}".casefold()) for name in inside)


def _files_under(folder: Path) -> Iterator[str]:
    for parent, _, names in os.walk(folder):
        yield from (os.path.relpath(os.path.join(parent, name), folder) for name in names)


def _resolved(pattern: str) -> str:
    """Paths are resolved, so the fixed start of a pattern must be too: on macOS /etc is a link."""
    steps = Path(os.path.expanduser(pattern)).parts
    fixed = next((at for at, step in enumerate(steps) if glob.is_magic(step)), len(steps))
    resolved = Path(glob.escape(os.path.realpath(Path(*steps[:fixed]))), *steps[fixed:])
    return str(resolved / "**" if pattern.endswith("/") else resolved)


@lru_cache(maxsize=4096)
def _path_glob(pattern: str) -> "glob.WcMatcher[str]":
    return glob.compile(pattern + "**" if pattern.endswith("/") else pattern, flags=glob.GLOBSTAR | glob.DOTGLOB)


def _value_matches(expected: Any, value: Any, in_doubt: bool) -> bool:
    if isinstance(expected, str):
        return isinstance(value, str) and fnmatchcase(value, expected)
    if isinstance(expected, bool):
        return value is expected
    if isinstance(value, bool) or not isinstance(value, int | float) or value != value or abs(value) == math.inf:
        return in_doubt
    return expected.holds(value) if isinstance(expected, Comparison) else bool(value == expected)


def _lines_match(conditions: Conditions, lines: int | None, in_doubt: bool) -> bool:
    least, most = conditions.min_lines, conditions.max_lines
    if least is None and most is None:
        return True
    if lines is None:
        return in_doubt
    return (least or 0) <= lines and (most is None or lines <= most)
