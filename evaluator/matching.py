"""Whether a rule matches a part. Doubt always counts against letting something through."""

import math
import os
from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import Path
from typing import Any

from wcmatch import glob

from evaluator.parts import Part
from evaluator.rules import Comparison, Conditions, Rule
from schemas.signals import Signal


def matches(rule: Rule, signal: Signal, part: Part) -> bool:
    holds = not rule.gives.lets_through
    if (part.hidden and not holds) or not _meets(rule, signal, part, in_doubt=holds):
        return False
    if rule.unless is None:
        return True
    if rule.unless.command and part.expands and not holds:
        return False
    return not _meets(rule.unless, signal, part, in_doubt=not holds)


def _meets(conditions: Conditions, signal: Signal, part: Part, in_doubt: bool) -> bool:
    """`in_doubt` is the answer for whatever is missing or can be read two ways."""
    c = conditions
    commands = [part.command, " ".join(part.words)] if in_doubt and part.words else [part.command]
    return (
        _any_name(c.executor, [signal.executor])
        and _any_name(c.label, signal.labels)
        and c.workspace in (None, signal.workspace_kind)
        and _any_name(c.tool, [part.tool])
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
    # It may be a folder, and to delete `secrets` is to delete `secrets/**`.
    return _path_glob(pattern).match(path) or (in_doubt and _path_glob(pattern).match(f"{path}/"))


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
