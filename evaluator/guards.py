"""The guards: cases in which a signal waits for a person even if the rules would let it through."""

import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import PurePath

from evaluator.parts import Part
from evaluator.places import Places
from schemas.errors import BideError
from schemas.forms import forms
from schemas.signals import Signal, Verdict

UNATTENDED = 3
"""How many times in a row a ticket may go on after being blocked or failing, before a person must look."""
POLICY_ERROR = "guard:policy-error"
"""The rule name on the verdict that is given when a Python policy fails, or a signal cannot be judged."""
_READERS = {
    *("cat", "head", "tail", "less", "wc", "ls", "stat", "file", "du", "diff", "grep", "egrep", "rg"),
    *("echo", "printf", "test", "tree", "cut", "nl"),
}
_GIT_READERS = {"add", "blame", "commit", "diff", "grep", "log", "ls-files", "show", "status"}


def guard(name: str, reason: str) -> Verdict:
    """Return the `hard` verdict of the guard with this name."""
    return Verdict(strength="hard", rule=f"guard:{name}", reason=reason)


def guards(signal: Signal, parts: Sequence[Part], places: Places, verdict: Verdict) -> Iterator[Verdict]:
    """Yield the verdict of each guard that applies. `verdict` is what the rules and the defaults decided."""
    if signal.on == "question" and verdict.lets_through:
        try:
            forms.fill(signal.form, {})
        except BideError as error:
            yield guard("no-default", f"The form's defaults do not answer it: {error}")
    if failing := [check.name for check in signal.checks if not check.passed]:
        already = [check.name for check in signal.checks if check.base_output is not None]
        on_the_base = f" These fail without this work too: {', '.join(already)}." if already else ""
        yield guard("failing-checks", f"Checks are failing: {', '.join(failing)}.{on_the_base}")
    if signal.leaves_work_aside:
        yield guard("left-aside", "Some of what it did is in a stash or on another branch, and is not in this work.")
    if signal.on == "limit":
        yield guard("limit", "Only a person can grant more.")
    if signal.on in ("blocked", "failed"):
        if signal.cause:
            yield guard(signal.cause.replace("_", "-"), "Only a person can let it go on.")
        allowed = max(UNATTENDED, signal.retries if signal.transient else 0)
        if signal.attempt > allowed and verdict.lets_through:
            yield guard("in-a-row", f"It has been blocked or failed {signal.attempt} times in a row.")
    if signal.on == "action" and signal.cause == "cut_off" and not _is_safe_to_repeat(signal, parts):
        yield guard("cut-off", "This was cut off midway, and may have taken effect. Approve to run it again.")
    if signal.cause == "leaves_sandbox":
        yield guard("leaves-sandbox", "It takes on work that was done in a sandbox, and its own executor has none.")
    # In a sandbox it does not matter that bide cannot see what a shell line will touch.
    is_confined = signal.sandboxed and signal.tool == "shell"
    for part in parts:
        if part.unclear and not is_confined:
            yield guard("unclear", part.unclear)
        if part.words[:1] == ("bide",):
            yield guard("runs-bide", "It runs bide itself.")
        protected = None if is_confined else _protected_file(part, places)
        if protected:
            yield guard("protected-file", f"It may write {protected}, which belongs to bide or to git.")


def _is_safe_to_repeat(signal: Signal, parts: Sequence[Part]) -> bool:
    return signal.tool in ("read", "edit") and all(part.relative is not None for part in parts)


def _protected_file(part: Part, places: Places) -> str | None:
    """Return the name of a file of bide's or git's that the part may write, or None if there is none."""
    if part.path and part.tool != "read":
        deletes_the_project = part.tool == "delete" and places.holds_the_project(part.path)
        if deletes_the_project or places.is_protected(part.path):
            return part.relative or str(part.path)
        return None
    if not part.words or _only_reads(part.words):
        return None
    if part.words[:2] == ("git", "config"):
        return ".git/config"
    removes = part.words[0] in ("rm", "mv")
    for word in [*part.words[1:], *_copy_targets(part.words)]:
        name = re.sub(r"^[\w-]+=", "", word)
        if not name or len(name) > 1024 or word.startswith(("--exclude", "--ignore")):
            continue
        for folder in part.folders:
            path = places.resolve(name, folder)
            if places.is_protected(path) or (removes and places.holds_the_project(path)):
                return name
            # The argument may be a pattern, such as `*.toml`, that the shell expands to a protected name.
            if path.parent == places.project and any(fnmatchcase(own, path.name) for own in places.protected_names()):
                return name
    return None


def _copy_targets(words: tuple[str, ...]) -> list[str]:
    """Return the paths that a command such as `cp FILE... FOLDER` would create in that folder."""
    if words[0] not in ("cp", "mv", "ln", "install", "rsync"):
        return []
    return [f"{words[-1]}/{PurePath(source).name}" for source in words[1:-1]]


def _only_reads(words: tuple[str, ...]) -> bool:
    """Say whether a command is known not to write the files that its arguments name."""
    program, *arguments = words
    if any(word.startswith("--output") for word in arguments):
        return False
    match program:
        case "git" if arguments[:1] == ["config"]:
            operands = [word for word in arguments[1:] if word not in ("--global", "--local", "--system")]
            return bool(operands) and re.fullmatch(r"(--)?(get.*|list)|-l", operands[0]) is not None
        case "git":
            return bool(_GIT_READERS.intersection(arguments[:1]))
        case "find":
            return not any(word.startswith(("-delete", "-exec", "-ok", "-fprint", "-fls")) for word in arguments)
        case "sed":
            return not any(re.match(r"-[a-zA-Z]*i|--in-place", word) for word in arguments)
        case _:
            return program in _READERS and not (program == "tree" and "-o" in arguments)
