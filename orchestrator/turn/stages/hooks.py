"""Runs the repository's commit hooks on finished work, as checks.

The hooks are those of the user's own checkout, so the work cannot change them. They run in the ticket's workspace
and its sandbox, and see the whole of the work as one staged change.
"""

import os
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

from executors.sandbox import Needs
from orchestrator.files import locked
from orchestrator.turn.place.trials import run_check
from orchestrator.turn.place.workplace import Workplace
from orchestrator.workspace.git.commands import UsersGit
from orchestrator.workspace.staging import staged
from orchestrator.workspace.worktree import Worktree
from schemas.text.cutting import clean_text
from schemas.work import Changes, CheckResult

_NAMES = ("pre-commit", "commit-msg")
_TIME_LIMIT = timedelta(minutes=10)
_MOST_MESSAGES = 50
_LONGEST_MESSAGE = 20_000
_AS_IN_A_COMMIT = """\
hook=$1
shift
cd "$(git rev-parse --show-toplevel)" && own=$(git rev-parse --absolute-git-dir) || exit
export GIT_INDEX_FILE="$own/index" GIT_EDITOR=:
if [ $# = 0 ]; then "$hook"; exit; fi
for message in "$@"; do
    printf '%s\\n' "$message" > "$own/COMMIT_EDITMSG"
    "$hook" "$own/COMMIT_EDITMSG" || { printf 'It refused this message:\\n%s\\n' "$message"; exit 1; }
done
"""
"""Runs a hook. Any further arguments are messages, and the hook is run on each."""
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
    base, hooks = changes.base or worktree.state.base, await commit_hooks(worktree.location.checkout)
    # Such work goes back to its executor anyway, with its merge or its rebase as it left it.
    if not (hooks and changes.paths) or changes.conflicts or changes.cannot_land:
        return []
    messages = [squash_message] if squash_message else await _messages(worktree, base, changes.snapshot)
    words, results = [clean_text(message[:_LONGEST_MESSAGE]) for message in messages], []
    await place.end_processes()
    async with _one_at_a_time(place), staged(worktree, base, changes.snapshot) as detached:
        place = replace(place, worktree=lambda: detached)
        try:
            for hook in (hook for hook in hooks if words or hook.name != "commit-msg"):
                is_for_messages = hook.name == "commit-msg"
                command = ["/bin/sh", "-c", _AS_IN_A_COMMIT, "sh", str(hook), *(words if is_for_messages else ())]
                result = await run_check(
                    place,
                    hook.name,
                    command,
                    _TIME_LIMIT,
                    Needs(project=True, read=(hook.parent,), shown_as=f"the {hook.name} hook"),
                )
                if is_for_messages and not result.passed:
                    advice = _HOW_TO_MEND_A_MESSAGE[squash_message is not None]
                    result = result.model_copy(update={"output": f"{result.output}\n{advice}"})
                results.append(result)
        finally:
            await place.end_processes()
    return results


def _one_at_a_time(place: Workplace) -> AbstractAsyncContextManager[None]:
    """With no sandbox, all worktrees share one list of stashes, in which lint-staged keeps its backup."""
    if place.sandbox:
        return nullcontext()
    place.slot.give_up()
    return locked(place.location.folders.data / "hooks.lock")


async def _messages(worktree: Worktree, base: str, snapshot: str) -> list[str]:
    options = ("--no-merges", "--no-show-signature", f"--max-count={_MOST_MESSAGES}", "--format=%B")
    return await worktree.repository.names("log", *options, f"{base}..{snapshot}")
