"""Finds what a command really runs, behind a program's path or a wrapper such as `sudo` or `sh -c`."""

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
_MOST_WORDS_SEARCHED = 16


def spellings(words: Sequence[str]) -> Iterator[list[str]]:
    """Yield each command that `words` may run, with its program named without a path."""
    starts = {0} if words else set()
    for start in range(len(words)):
        if start not in starts:
            continue
        command = [basename(words[start]) or words[start], *words[start + 1 :]]
        yield command
        if command[0] == "git":
            yield _without_git_options(command)
        starts.update(start + offset for offset in _inner_command_starts(command))


def is_a_wrapper(program: str) -> bool:
    """Say whether the program's arguments are another command, or a line for a shell."""
    return program in _WRAPPERS or program in _SHELLS


def _inner_command_starts(command: list[str]) -> Iterator[int]:
    """Yield each position at which the command inside a wrapper may begin.

    The word after an option may be that option's value or the start of the command, so both readings are tried.
    """
    program = command[0]
    if program == "find":
        yield from (index + 1 for index, word in enumerate(command) if word in ("-exec", "-execdir", "-ok"))
    elif re.fullmatch(r"python[\d.]*", program) and "-m" in command:
        yield command.index("-m") + 1
    elif program in _WRAPPERS or (program in _RUNNERS and command[1:2] in (["run"], ["exec"])):
        first = 1 if program in _WRAPPERS else 2
        own_operands = 1 if program in ("timeout", "flock") else 0
        for index in range(first, min(len(command), _MOST_WORDS_SEARCHED)):
            if command[index].startswith("-") or re.match(r"\w+=", command[index]):
                continue
            yield index
            if not command[index - 1].startswith("-"):
                if own_operands == 0:
                    return
                own_operands -= 1


def _without_git_options(command: list[str]) -> list[str]:
    index = 1
    while index < len(command) and command[index].startswith("-"):
        index += 2 if command[index] in _GIT_OPTIONS_WITH_A_VALUE else 1
    return ["git", *command[index:]]


def scripts(command: list[str], here_documents: Sequence[str]) -> list[str]:
    """Return the shell lines that a command is given to run, in its arguments or its here-documents."""
    program, *arguments = command
    if program in ("eval", "watch"):
        return [" ".join(arguments)]
    if program == "trap":
        return arguments[:1]
    if program in _SHELLS or program in ("env", "flock"):
        for index, word in enumerate(arguments):
            if re.fullmatch("-S" if program == "env" else r"-[a-zA-Z]*c[a-zA-Z]*", word):
                return [script for script in arguments[index + 1 :] if not script.startswith("-")][:1]
    return list(here_documents) if program in _SHELLS else []
