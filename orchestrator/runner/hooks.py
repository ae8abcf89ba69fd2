"""Runs the repository's commit hooks on finished work, as checks.

The hooks are those of the user's own checkout, so the work cannot change them. They run in the ticket's workspace
and its sandbox, and see the whole of the work as one staged change.
"""

import os
from datetime import timedelta
from pathlib import Path

from executors.sandbox import Needs
from orchestrator.runner.check_commands import run_check
from orchestrator.runner.workplace import Workplace
from orchestrator.workspace.git import UsersGit
from orchestrator.workspace.worktree import Worktree
from schemas.text import clean_text
from schemas.work import Changes, CheckResult

_NAMES = ("pre-commit", "commit-msg")
_TIME_LIMIT = timedelta(minutes=10)
_MOST_MESSAGES = 50
_LONGEST_MESSAGE = 20_000
_AS_IN_A_COMMIT = """\
hook=$1 base=$2 snapshot=$3
shift 3
cd "$(git rev-parse --show-toplevel)" && common=$(cd "$(git rev-parse --git-common-dir)" && pwd) || exit
GIT_DIR=$(mktemp -d) || exit
trap 'rm -rf "$GIT_DIR"' EXIT
printf '%s\\n' "$common" > "$GIT_DIR/commondir"
printf '%s\\n' "$base" > "$GIT_DIR/HEAD"
export GIT_DIR GIT_INDEX_FILE="$GIT_DIR/index" GIT_EDITOR=:
git read-tree "$snapshot" || exit
git update-index -q --refresh > /dev/null
if [ $# = 0 ]; then "$hook"; exit; fi
for message in "$@"; do
    printf '%s\\n' "$message" > "$GIT_DIR/COMMIT_EDITMSG"
    "$hook" "$GIT_DIR/COMMIT_EDITMSG" || { printf 'It refused this message:\\n%s\\n' "$message"; exit 1; }
done
"""
"""Runs a hook in a git folder of its own, whose HEAD is the base and whose index is the snapshot.

Any further arguments are messages, and the hook is run on each.
"""
_HOW_TO_MEND_A_MESSAGE = {
    True: "The commit's message is the ticket's title, and then your summary.",
    False: "Reword your commits. What you leave uncommitted gets the ticket's title as its message, so commit it all.",
}


async def commit_hooks(checkout: Path) -> list[Path]:
    """Return the hooks that a commit in the user's checkout would run."""
    folder = checkout / await UsersGit(checkout)("rev-parse", "--git-path", "hooks")
    return [folder / name for name in _NAMES if os.path.isfile(folder / name) and os.access(folder / name, os.X_OK)]


async def run_hooks(
    place: Workplace, worktree: Worktree, changes: Changes, squash_message: str | None
) -> list[CheckResult]:
    """`squash_message` is that of the one commit that will land. If it is None, the ticket's own commits will."""
    results = []
    base = changes.base or worktree.state.base
    for hook in await commit_hooks(worktree.location.checkout) if changes.paths else ():
        messages = []
        if hook.name == "commit-msg":
            messages = [squash_message] if squash_message else await _messages(worktree, base, changes.snapshot)
            if not messages:
                continue
        words = [clean_text(message[:_LONGEST_MESSAGE]) for message in messages]
        command = ["/bin/sh", "-c", _AS_IN_A_COMMIT, "sh", str(hook), base, changes.snapshot, *words]
        result = await run_check(place, hook.name, command, _TIME_LIMIT, Needs(project=True, read=(hook.parent,)))
        if messages and not result.passed:
            advice = _HOW_TO_MEND_A_MESSAGE[squash_message is not None]
            result = result.model_copy(update={"output": f"{result.output}\n{advice}"})
        results.append(result)
    return results


async def _messages(worktree: Worktree, base: str, snapshot: str) -> list[str]:
    options = ("--no-merges", "--no-show-signature", f"--max-count={_MOST_MESSAGES}", "--format=%B")
    return await worktree.repository.names("log", *options, f"{base}..{snapshot}")
