"""What a worktree's work changes: the facts for the Evaluator, and the diffs for a person."""

import os
import re

import anyio

from orchestrator.git_folders import git_folder_of, unfinished_operation
from orchestrator.lifecycle.state import Landing
from orchestrator.workspace.generated import unsaved_work
from orchestrator.workspace.git import encrypted, submodules
from orchestrator.workspace.git.commands import Git
from orchestrator.workspace.git.merges import apply_change_plainly, merge, only_keeps_both_sides
from orchestrator.workspace.location import Location
from orchestrator.workspace.worktree import Worktree
from schemas import sizes
from schemas.diffs import cut_to_fit
from schemas.text.cutting import beginning
from schemas.work import Changes, Diff

_PLAIN = (
    *("--no-color", "--no-ext-diff", "--no-textconv", "--src-prefix=a/", "--dst-prefix=b/"),
    *("--submodule=short", "--ignore-submodules=none"),
)
"""These override the user's settings, some of which would hide a change from its review."""
_MOST_IGNORED = 20


async def changes_of(worktree: Worktree, snapshot: str, landing: Landing | None) -> tuple[Changes, Diff]:
    """Describe the work in a snapshot that has just been taken. Call it only while nothing runs in the worktree.

    `landing` is the ticket's place in the merge queue, if the work was accepted before and has been sent back.
    """
    git, base = worktree.git, await base_of(worktree, snapshot)
    checked = (await git.attempt("diff", *_PLAIN, "--check", base, snapshot)).stdout.decode(errors="replace")
    marked = set(re.findall(r"(?m)^(.+):\d+: leftover conflict marker$", checked))
    if not await git.commit_of("MERGE_HEAD"):
        marked &= set(worktree.state.conflicts)
    diff, as_approved = await diff_of(worktree, base, snapshot), False
    if landing and landing.approved.base:
        merged = await apply_change_plainly(worktree.repository, landing.approved.base, landing.approved.snapshot, base)
        as_approved = await only_keeps_both_sides(worktree.repository, merged, snapshot)
        # What only a rule accepted is new to a person, who is shown the whole of it.
        since = await diff_text(worktree, merged.files, snapshot) if landing.approval else None
        diff = diff.model_copy(update={"since_review": since})
    facts = {
        "conflicts": tuple(sorted(marked)),
        "cannot_land": tuple(await _what_cannot_land(worktree, snapshot, base)),
        "ignored": tuple(await unsaved_work(worktree.location, git, _MOST_IGNORED, with_builds=False)),
        "left_aside": tuple(await left_aside(worktree, snapshot)),
        "was_not_committed": await git.commit_of("HEAD") != snapshot,
        "as_approved": as_approved,
    }
    return (await size_of_change(worktree, base, snapshot)).model_copy(update=facts), diff


async def size_of_change(worktree: Worktree, base: str, snapshot: str) -> Changes:
    listed = await worktree.repository.names("diff", *_PLAIN, "--numstat", "--no-renames", base, snapshot)
    rows = [row.split("\t", 2) for row in listed]
    is_binary = any(added == "-" for added, _, _ in rows)
    return Changes(
        snapshot=snapshot,
        base=base,
        paths=tuple(os.path.relpath(f"/{path}", f"/{worktree.location.subfolder}") for _, _, path in rows),
        lines=None if is_binary else sum(int(added) + int(removed) for added, removed, _ in rows),
    )


def paths_from_the_top(changes: Changes, location: Location) -> set[str]:
    return {os.path.normpath(location.subfolder / path) for path in changes.paths}


async def _what_cannot_land(worktree: Worktree, snapshot: str, base: str) -> list[str]:
    found = [it async for it in submodules.work_in_submodules(worktree.git, snapshot, base, worktree.location.checkout)]
    if found:
        found.append(
            "Only the commit that a submodule is at can be merged, and only one that its own repository has. "
            "Undo the changes there, or ask a person to take them to that repository."
        )
    if copies := await encrypted.plain_copies(worktree.git, worktree.location.checkout, worktree.state.base):
        found.append(
            f"These have the text of an encrypted file, and are left out: {', '.join(copies)}. Remove them, or have "
            ".gitattributes encrypt them too."
        )
    command = unfinished_operation(
        worktree.sandbox_folder / "git" if worktree.sandboxed else git_folder_of(worktree.path)
    )
    if command in ("rebase", "am"):
        found.append(f"A `git {command}` is unfinished, so some commits are not applied. Continue it, or abort it.")
    return found


async def base_of(worktree: Worktree, commit: str) -> str:
    """Return the commit at which the ticket's own work begins.

    That is where it started, unless it has since merged its target or been rebased. The user may have rewritten the
    target meanwhile, so the commit that the two share can lie before the ticket's start.
    """
    git, state = worktree.repository, worktree.state
    shared = state.into and await git.maybe("merge-base", f"refs/heads/{state.into}", commit)
    if shared == state.base:
        return state.base
    if await git.is_ancestor(state.base, commit):
        return shared if shared and await git.is_ancestor(state.base, shared) else state.base
    return shared or await git.maybe("merge-base", state.base, commit) or state.base


async def diff_of(worktree: Worktree, base: str, work: str) -> Diff:
    state, whole = worktree.state, await diff_text(worktree, base, work)
    generated = await _marked_as_generated(worktree, await worktree.repository.names("diff", "--name-only", base, work))
    # On another base the same files are another change, such as one that undoes what the user has committed since.
    if state.reviewed is None or state.reviewed_base != base:
        return Diff(whole=whole, generated=generated)
    return Diff(whole=whole, since_review=await diff_text(worktree, state.reviewed, work), generated=generated)


async def _marked_as_generated(worktree: Worktree, paths: list[str]) -> tuple[str, ...]:
    """The marks are those of the user's own checkout, so that the work cannot have its own files folded away."""
    listed = "".join(f"{path}\0" for path in paths).encode()
    found = (await worktree.repository("check-attr", "-z", "--stdin", "linguist-generated", stdin=listed)).split("\0")
    return tuple(path for path, value in zip(found[::3], found[2::3], strict=False) if value in ("set", "true"))


async def diff_text(worktree: Worktree, start: str, end: str) -> str:
    diff = await worktree.repository("diff", *_PLAIN, "--find-renames", start, end, "--")
    if len(diff) <= sizes.TEXT:
        return diff
    return await anyio.to_thread.run_sync(cut_to_fit, diff, sizes.TEXT, f"git diff {start[:12]} {end[:12]}")


_MOST_DESCRIBED, _MOST_FILES = 10, 5


async def left_aside(worktree: Worktree, snapshot: str) -> list[str]:
    git, found = worktree.repository, []
    if worktree.sandboxed:
        commits = worktree.side_commits.read_text().split() if worktree.side_commits.exists() else []
    else:
        commits = await _made_in_the_shared_repository(worktree)
    for commit in list(dict.fromkeys(commits))[:_MOST_DESCRIBED]:
        if paths := await _not_in_the_work(git, commit, snapshot):
            await git("update-ref", worktree.ref(commit), commit)
            subject = await git("log", "-1", "--no-show-signature", "--format=%s", commit)
            files = ", ".join(paths[:_MOST_FILES]) + (", ..." if len(paths) > _MOST_FILES else "")
            found.append(f'"{beginning(subject, 100)}" ({files}), kept at {worktree.ref(commit)}')
    return found


async def _made_in_the_shared_repository(worktree: Worktree) -> list[str]:
    """Branches and stashes are shared with the user there, so the worktree's own reflog says which are its own."""
    git, state = worktree.git, worktree.state
    walk = ("log", "--walk-reflogs", "--no-show-signature", "--format=%H %gs")
    steps = await git.maybe(*walk, "HEAD", "--") or ""
    branches = {state.branch, *re.findall(r"(?m)^\w+ checkout: moving from .+ to (.+)$", steps)}
    made = set(re.findall(r"(?m)^(\w+) (?:commit|cherry-pick|rebase|revert|am)\b", steps))
    tips = re.findall(r"(?m)^\w+ checkout: moving from ([0-9a-f]{40,}) to", steps)
    if made and len(branches) > 1:
        listed = await git("for-each-ref", "--format=%(objectname) %(refname:lstrip=2)", "refs/heads")
        tips += [tip for tip, _, name in (row.partition(" ") for row in listed.split("\n")) if name in branches]
    stashes = re.findall(r"(?m)^(\w+) (?:WIP on|On) ([^:]+):", await git.maybe(*walk, "refs/stash", "--") or "")
    stashed = [commit for commit, branch in stashes if branch in branches - {state.into}]
    return [*(tip for tip in tips if tip in made), *stashed]


async def _not_in_the_work(git: Git, commit: str, snapshot: str) -> list[str]:
    """Return the files in which the commit has changes that the snapshot lacks."""
    if await git.maybe("merge-base", commit, snapshot) is None:
        return await git.names("ls-tree", "-r", "--name-only", commit)
    merged = await merge(git, snapshot, commit)
    paths = [*merged.conflicts, *await git.names("diff-tree", "-r", "--name-only", snapshot, merged.files)]
    # A stash has its untracked files in a third parent.
    if untracked := await git.commit_of(f"{commit}^3"):
        paths += await git.names("diff-tree", "-r", "--name-only", "--diff-filter=AM", snapshot, untracked)
    return list(dict.fromkeys(paths))
