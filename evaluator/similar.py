"""Decides which actions are similar: commands with the same program and subcommand, or fetches from one host."""

import os
import re
from collections.abc import Sequence
from posixpath import basename

from evaluator.parts import Part
from evaluator.shell import unwrap
from schemas.actions import Similar

_RUN_ANY_CODE = re.compile(
    r"(python|pypy|ipython|node|nodejs|deno|tsx|ts-node|ruby|irb|perl|php|lua|luajit|tclsh|r|rscript|julia|java"
    r"|jshell|groovy|scala|elixir|erl|runghc|ghci|osascript|pwsh|expect|[gmn]?awk|g?sed|ed|ex|vi|n?vim|emacs|gdb|lldb"
    r"|sqlite|psql|mysql|mongosh|redis-cli|duckdb|[acdkt]?sh|tcsh|eval|source|\.|trap|alias|ssh|tmux|screen|script"
    r"|find|fd|parallel|entr|strace|ltrace|valgrind|perf|hyperfine|chroot|nsenter|unshare|bwrap|runuser|pkexec|taskset"
    r"|xvfb-run|direnv|dotenv|cross-env|concurrently|nodemon|pnpx|nix-shell|at|crontab|systemd-run|open|xdg-open)"
    r"[\d.]*"
)
_ACT_ON_ANY_FILE = {"rm", "rmdir", "mv", "cp", "mkdir", "touch", "ln", "chmod", "chown", "dd", "tee", "install", "cd"}
"""The programs whose effect depends wholly on their arguments, so that no two of their commands are similar."""
_HAVE_SUBCOMMANDS = {
    *("git", "gh", "glab", "npm", "pnpm", "yarn", "bun", "pip", "pip3", "uv", "poetry", "pdm", "hatch", "conda"),
    *("cargo", "rustup", "go", "make", "just", "mise", "rake", "gem", "bundle", "mvn", "gradle", "gradlew", "dotnet"),
    *("docker", "podman", "kubectl", "helm", "terraform", "aws", "gcloud", "az", "brew", "apt", "apt-get", "ruff"),
    *("systemctl", "nix", "swift", "composer", "pipx", "pipenv"),
}
_HAVE_TWO_LEVELS = {
    *("gh", "glab", "aws", "gcloud", "az", "git remote", "git stash", "git worktree", "git submodule", "uv pip"),
    *("uv tool", "go mod", "docker compose", "docker image", "docker container", "docker volume", "git bisect"),
    *("npm run", "npm run-script", "pnpm run", "yarn run", "bun run", "mise run"),
}
"""The programs and subcommands after which a second word is needed to name the action, as in `gh pr view`."""
_SUBCOMMANDS_THAT_RUN_ANY_CODE = {"run", "exec", "x", "dlx", "eval", "shell", "repl", "foreach", "node", "config"}
OPTIONS_THAT_RUN_ANY_CODE = ("--exec", "--eval", "--upload-pack", "--receive-pack", "--extcmd", "-exec", "-toolexec")
_WORD = re.compile(r"[a-z][a-z0-9:_-]*")


def similar_to(part: Part) -> Similar | None:
    """Return the group of actions that are similar to this part.

    Return None if it has no such group, or if allowing the group would allow anything at all.
    """
    if part.host:
        return Similar(host=part.host)
    if not part.command or not part.words or part.unclear or _runs_any_code(part.words):
        return None
    start = _program_and_subcommand(part)
    # It must be written plainly: a variable in front, or a quote, could change what runs.
    if start is None or part.command.split()[: len(start)] != start or not re.fullmatch(r"[\w./+-]+", start[0]):
        return None
    return Similar(command=" ".join(start))


def _runs_any_code(words: Sequence[str]) -> bool:
    program = basename(words[0]).lower()
    if _RUN_ANY_CODE.fullmatch(program) or unwrap.is_a_wrapper(program) or program in _ACT_ON_ANY_FILE:
        return True
    if list(words[:2]) == ["git", "rebase"] and any(re.match(r"-[a-zA-Z]*x|--ex", word) for word in words):
        return True
    return any(word.startswith(OPTIONS_THAT_RUN_ANY_CODE) for word in words)


def _program_and_subcommand(part: Part) -> list[str] | None:
    """Return the first words of a command, which similar commands share, or None if they would allow too much."""
    program, *arguments = part.words
    name = basename(program)
    if name not in _HAVE_SUBCOMMANDS:
        is_a_file = bool(arguments) and any(os.path.exists(folder / arguments[0]) for folder in part.folders)
        if not arguments or not _WORD.fullmatch(arguments[0]) or is_a_file:
            return [program]
    depth = 2 if name in _HAVE_TWO_LEVELS or " ".join([name, *arguments[:1]]) in _HAVE_TWO_LEVELS else 1
    subcommand = arguments[:depth]
    if len(subcommand) < depth or not all(_WORD.fullmatch(word) for word in subcommand):
        return None
    # `npm run lint` names one of the project's scripts, but `bun run node` and `uv run` take any program.
    if subcommand[-1] in _SUBCOMMANDS_THAT_RUN_ANY_CODE or _RUN_ANY_CODE.fullmatch(subcommand[-1]):
        return None
    return [program, *subcommand]
