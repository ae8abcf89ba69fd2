"""Decides whether a rule matches a part of a signal.

Doubt always counts against letting something through. Where a fact is missing or can be read in two ways, a rule
that holds or refuses matches, and a rule that allows does not. The `in_doubt` argument of the functions here is the
answer to give in such a case.
"""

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
from evaluator.rules import EVIDENCE, Comparison, Conditions, Rule
from schemas.signals import Signal

_MOST_FILES = 10_000
"""How many files of one folder are compared with a rule's path. A larger folder is taken to match."""


def matches(rule: Rule, signal: Signal, part: Part) -> bool:
    """Say whether the part meets a rule's conditions and is not exempted by its `unless`."""
    holds = not rule.gives.lets_through
    if (part.hidden and not holds) or not _meets(rule, signal, part, in_doubt=holds):
        return False
    if rule.unless is None:
        return True
    if rule.unless.command and part.expands and not holds:
        return False
    return not _meets(rule.unless, signal, part, in_doubt=not holds)


def names_file(rule: Rule, command: Part, file: Part) -> bool:
    """Say whether a rule that matches a command also covers this file of it, as `cat /var/log/*` does."""
    if rule.command is None:
        return True
    word, text = file.word or "", command.command or ""
    for pattern in rule.command:
        if not fnmatchcase(text, pattern):
            continue
        if pattern == "*" or pattern == escape_text(text):
            return True
        spelled_out = [piece for piece in pattern.split()[1:] if not piece.startswith(("*", "?", "[", "'", '"'))]
        if ".." not in word.split("/") and any(fnmatchcase(word, piece) for piece in spelled_out):
            return True
    return False


def _meets(conditions: Conditions, signal: Signal, part: Part, in_doubt: bool) -> bool:
    """Say whether every one of the conditions holds for the part."""
    commands = [part.command, " ".join(part.words)] if in_doubt and part.words else [part.command]
    return (
        _any_name_matches(conditions.executor, [signal.executor])
        and _any_name_matches(conditions.label, signal.labels)
        and _any_name_matches(conditions.repo, [signal.repo])
        and conditions.workspace in (None, signal.workspace_kind)
        and conditions.sandboxed in (None, signal.sandboxed)
        and conditions.as_approved in (None, signal.as_approved)
        and all(_fact_matches(getattr(conditions, name), getattr(signal, name), in_doubt) for name in EVIDENCE)
        and _any_name_matches(conditions.tool, [part.tool])
        and (conditions.host is None or _host_matches(conditions.host, part, in_doubt))
        and (conditions.command is None or _any_glob_matches(conditions.command, commands))
        and (conditions.path is None or any(_path_matches(pattern, part, in_doubt) for pattern in conditions.path))
        and all(
            any(_value_matches(expected, part.args.get(name), in_doubt) for expected in options)
            for name, options in (conditions.args or {}).items()
        )
        and _lines_match(conditions, signal.lines, in_doubt and part.tool in ("edit", "delete"))
    )


def _fact_matches(wanted: bool | None, fact: bool | None, in_doubt: bool) -> bool:
    return wanted is None or (in_doubt if fact is None else fact == wanted)


def _host_matches(patterns: tuple[str, ...], part: Part, in_doubt: bool) -> bool:
    if part.host:
        return _any_name_matches(patterns, [part.host])
    return in_doubt and part.tool == "fetch"


def _any_glob_matches(patterns: Iterable[str], texts: Iterable[str | None]) -> bool:
    return any(text is not None and fnmatchcase(text, pattern) for text in texts for pattern in patterns)


def _any_name_matches(patterns: tuple[str, ...] | None, names: Iterable[str | None]) -> bool:
    """Say whether any name matches any pattern, in any letter case. A condition that is None always holds."""
    if patterns is None:
        return True
    return _any_glob_matches([pattern.casefold() for pattern in patterns], [name.casefold() for name in names if name])


def _path_matches(pattern: str, part: Part, in_doubt: bool) -> bool:
    if pattern.startswith(("/", "~")):
        pattern = _resolve_pattern(pattern)
        path = str(part.path) if part.path else None
    else:
        pattern = pattern.removeprefix("./")
        path = part.relative
    if path is None:
        return False
    if not in_doubt:
        return _path_glob(pattern).match(path)
    # Letter case is ignored because macOS ignores it. The path may also be a folder, and deleting `secrets`
    # deletes everything that `secrets/**` matches.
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


def _resolve_pattern(pattern: str) -> str:
    """Resolve the links in a pattern, up to its first wildcard.

    The paths that it is compared with are resolved, so the pattern must be too. On macOS, for example, /etc is a
    link.
    """
    steps = Path(os.path.expanduser(pattern)).parts
    fixed = next((index for index, step in enumerate(steps) if glob.is_magic(step)), len(steps))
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
    # `math.isfinite` is not used, because it raises for an integer that is too large for a float.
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
