"""The other spellings of a command: what it comes to without its paths and wrappers."""

import re
from collections.abc import Iterator, Sequence
from posixpath import basename

_SHELLS = {"sh", "bash", "zsh", "dash", "ksh", "fish", "su"}
_WRAPPERS = {
    *("sudo", "doas", "env", "command", "builtin", "exec", "nice", "ionice", "nohup", "setsid", "stdbuf"),
    *("time", "timeout", "watch", "xargs", "flock", "chronic", "caffeinate", "busybox", "npx", "uvx", "bunx"),
    "coproc",
}
_RUNNERS = {"uv", "poetry", "pdm", "pipenv", "pipx", "hatch", "conda", "npm", "pnpm", "yarn", "bundle"}
_GIT_OPTIONS_WITH_A_VALUE = {"-C", "-c", "--git-dir", "--work-tree", "--namespace", "--config-env"}
_FURTHEST = 16


def spellings(words: Sequence[str]) -> Iterator[list[str]]:
    """Each command that `words` may run, its program named without a path."""
    starts = {0} if words else set()
    for start in range(len(words)):
        if start not in starts:
            continue
        command = [basename(words[start]) or words[start], *words[start + 1 :]]
        yield command
        if command[0] == "git":
            yield _without_git_options(command)
        starts.update(start + offset for offset in _wrapped_at(command))


def is_a_wrapper(program: str) -> bool:
    """Whether its arguments are another command, or a line for a shell."""
    return program in _WRAPPERS or program in _SHELLS


def _wrapped_at(command: list[str]) -> Iterator[int]:
    """Where the command inside a wrapper may begin. An option may take a value, so both are tried."""
    program = command[0]
    if program == "find":
        yield from (at + 1 for at, word in enumerate(command) if word in ("-exec", "-execdir", "-ok"))
    elif re.fullmatch(r"python[\d.]*", program) and "-m" in command:
        yield command.index("-m") + 1
    elif program in _WRAPPERS or (program in _RUNNERS and command[1:2] in (["run"], ["exec"])):
        first = 1 if program in _WRAPPERS else 2
        operands = 1 if program in ("timeout", "flock") else 0
        for at in range(first, min(len(command), _FURTHEST)):
            if command[at].startswith("-") or re.match(r"\w+=", command[at]):
                continue
            yield at
            if not command[at - 1].startswith("-") and (operands := operands - 1) < 0:
                return


def _without_git_options(command: list[str]) -> list[str]:
    at = 1
    while at < len(command) and command[at].startswith("-"):
        at += 2 if command[at] in _GIT_OPTIONS_WITH_A_VALUE else 1
    return ["git", *command[at:]]


def scripts(command: list[str], fed: Sequence[str]) -> list[str]:
    """The shell lines that a command is given to run."""
    program, *arguments = command
    if program in ("eval", "watch"):
        return [" ".join(arguments)]
    if program == "trap":
        return arguments[:1]
    if program in _SHELLS or program in ("env", "flock"):
        for at, word in enumerate(arguments):
            if re.fullmatch("-S" if program == "env" else r"-[a-zA-Z]*c[a-zA-Z]*", word):
                return [script for script in arguments[at + 1 :] if not script.startswith("-")][:1]
    return list(fed) if program in _SHELLS else []
